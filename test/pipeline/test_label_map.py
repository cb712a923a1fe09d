from dataclasses import replace

import pytest

from aqua_perception.counting.settings import CounterSettings
from aqua_perception.errors import AquaError
from aqua_perception.pipeline.label_map import LabelMap
from helpers.fixtures import make_detections

LABELS = LabelMap({"0": "crab", "1": "Eel"})


def test_rename_classes_merges_classes_with_one_name():
    detections = replace(make_detections([(10, 10)] * 3, class_id=(2, 1, 0)), classes=("0", "8", "crab"))
    renamed = LABELS.rename_classes(detections)
    assert renamed.names == ["crab", "8", "crab"]
    assert renamed.classes == ("crab", "8")


def test_unknown_wanted_class_is_rejected():
    LABELS.validate_target_classes(CounterSettings(wanted="eel, crab"))
    with pytest.raises(AquaError, match="'wanted' names 'sea cucumber', but the detector's classes are crab, Eel"):
        LABELS.validate_target_classes(CounterSettings(wanted="crab, sea cucumber"))


def test_only_the_users_unmatched_rules_are_reported():
    rules = {"sea_cucumber": {"class_id": "holothurian", "threshold": 1}, "own": {"class_id": "crabs", "threshold": 1}}
    messages = LABELS.describe_unmatched_rules(CounterSettings(alerts=rules), include_bundled=False)
    assert messages == ["alert 'own' has class_id 'crabs', but the detector's classes are crab, Eel"]
