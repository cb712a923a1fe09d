from pathlib import Path

import numpy as np
import pytest

from aqua_perception.core.detections import Detections
from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.evaluation.metrics import compute_scores
from helpers.fixtures import CLASSES, make_detections


def make_labelled_image(ground_truth, **fields):
    return LabelledImage(Path(), ground_truth.boxes, ground_truth.class_ids, **fields)


@pytest.mark.parametrize(("unlabelled_class_ids", "expected_percent"), [((), 50), ((3,), 100)])
def test_compute_scores_ignores_a_class_only_where_it_is_unlabelled(unlabelled_class_ids, expected_percent):
    predictions = [make_detections([(50, 50)], class_id=3, score=score) for score in (0.5, 0.9)]
    images = [
        make_labelled_image(predictions[0]),
        make_labelled_image(make_detections([]), non_exhaustive_class_ids=unlabelled_class_ids),
    ]
    scores = compute_scores(CLASSES, images, predictions, 0.3)
    assert list(scores.classes) == ["starfish"]
    assert scores.map50 == pytest.approx(expected_percent)
    assert scores.classes["starfish"].precision == pytest.approx(expected_percent)


def test_best_confidence_is_midway_between_true_and_false_positives():
    centers = [(50, 50), (150, 50), (250, 50)]
    image = make_labelled_image(make_detections(centers[:2]))
    scores = compute_scores(CLASSES, [image], [make_detections(centers, score=(0.9, 0.8, 0.2))])
    assert scores.best_confidence == pytest.approx(0.5, abs=0.011)
    assert scores.classes["holothurian"].precision == 100
    assert scores.classes["holothurian"].recall == 100


def test_compute_scores_counts_a_duplicate_as_false_and_ignores_a_box_in_a_crowd():
    boxes = np.array([[30.0, 30, 70, 70], [100, 0, 300, 200]])
    image = make_labelled_image(Detections(boxes, np.ones(2), np.zeros(2, int), CLASSES), crowd_indices=(1,))
    detections = make_detections([(50, 50), (52, 50), (200, 100)], score=(0.8, 0.7, 0.9))
    (metrics,) = compute_scores(CLASSES, [image], [detections], 0.5).classes.values()
    assert (metrics.boxes, metrics.ap50, metrics.precision, metrics.recall) == pytest.approx((1, 100, 50, 100))


def test_compute_scores_is_zero_without_detections():
    image = make_labelled_image(make_detections([(50, 50)]))
    scores = compute_scores(CLASSES, [image], [make_detections([])], 0)
    assert scores.map50 == 0
    assert scores.classes["holothurian"].recall == 0
