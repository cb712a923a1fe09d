from pathlib import Path

import numpy as np
import pytest

from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.evaluation.thresholds import count_images_with_box, find_false_alarm_threshold, select_thresholds
from helpers.fixtures import CLASSES, make_detections


def make_labelled_image(ground_truth):
    return LabelledImage(Path(), ground_truth.boxes, ground_truth.class_ids)


def make_single_detections(class_id, scores):
    return [make_detections([(50, 50)], class_id=class_id, score=score) for score in scores]


def make_validation_set(scores_by_class):
    """Return images and predictions from the scores of the true and the false positives of each class ID."""
    images = []
    predictions = []
    for class_id, (true_scores, false_scores) in scores_by_class.items():
        true_positives = make_single_detections(class_id, true_scores)
        images += [make_labelled_image(detections) for detections in true_positives]
        images += [make_labelled_image(make_detections([]))] * len(false_scores)
        predictions += true_positives + make_single_detections(class_id, false_scores)
    return images, predictions


SEPARABLE_SET = make_validation_set({0: ([0.9] * 20, [0.5] * 20), 1: ([0.4] * 20, [0.2] * 20)})


def test_select_thresholds_separates_each_class_at_its_own_score():
    thresholds = select_thresholds(len(CLASSES), *SEPARABLE_SET)
    assert thresholds.image[:2] == pytest.approx([0.7, 0.3], abs=0.011)


def test_select_thresholds_gives_shared_threshold_to_class_with_few_labels():
    thresholds = select_thresholds(len(CLASSES), *make_validation_set({0: ([0.6] * 20, [0.4] * 20), 1: ([0.94], [])}))
    assert thresholds.shared == pytest.approx(0.5, abs=0.011)
    assert thresholds.image[1:].tolist() == [thresholds.shared] * 3


def test_select_thresholds_raises_only_class_that_detects_negatives():
    negatives = make_single_detections(0, [0.01] * 90 + [0.75] * 8 + [0.85] * 2)
    thresholds = select_thresholds(len(CLASSES), *SEPARABLE_SET, negatives)
    assert thresholds.image[:2] == pytest.approx([0.76, 0.31])
    assert count_images_with_box(negatives, thresholds.image) == 2


def test_select_thresholds_raises_class_that_loses_less_f1():
    validation_set = make_validation_set({0: ([0.9] * 20, []), 1: ([0.55] * 3 + [0.9] * 17, [])})
    negatives = make_single_detections(1, [0.6]) + make_single_detections(0, [0.8])
    thresholds = select_thresholds(len(CLASSES), *validation_set, negatives)
    assert thresholds.image[0] == 0.81
    assert thresholds.image[1] < 0.55


def test_select_thresholds_keeps_recall_if_negatives_contain_objects():
    negatives = make_single_detections(0, [0.92] * 5 + [0.99] * 5)
    assert select_thresholds(len(CLASSES), *SEPARABLE_SET, negatives).image[0] < 0.9


def test_select_thresholds_favours_precision_for_video():
    thresholds = select_thresholds(len(CLASSES), *make_validation_set({0: ([0.3] * 10 + [0.8] * 10, [0.35] * 10)}))
    assert thresholds.image[0] <= 0.3
    assert 0.35 < thresholds.video[0] <= 0.8


def test_select_thresholds_limits_false_alarms_of_surface_model():
    validation_set = make_validation_set({0: ([0.3] * 20, [0.495] * 4)})
    assert select_thresholds(len(CLASSES), *validation_set).image[0] <= 0.3
    thresholds = select_thresholds(len(CLASSES), *validation_set, is_surface=True)
    assert thresholds.image[0] == thresholds.video[0] == thresholds.shared == 0.5


@pytest.mark.parametrize("seed", range(5))
def test_select_thresholds_never_lowers_threshold_for_negatives_or_video(seed):
    rng = np.random.default_rng(seed)
    validation_set = make_validation_set({class_id: (rng.beta(5, 2, 30), rng.beta(2, 5, 30)) for class_id in range(3)})
    centers = [(50, 50), (150, 50)]
    negatives = [
        make_detections(centers, class_id=rng.integers(4, size=2), score=rng.beta(1, 5, 2)) for _ in range(200)
    ]
    thresholds = select_thresholds(len(CLASSES), *validation_set, negatives)
    assert (thresholds.image >= select_thresholds(len(CLASSES), *validation_set).image).all()
    assert (thresholds.video >= thresholds.image).all()
    assert count_images_with_box(negatives, thresholds.image) <= 4


def test_false_alarm_threshold_lets_15_percent_of_empty_images_have_a_detection():
    empty_images = [make_labelled_image(make_detections([]))] * 100
    false_alarms = [make_detections([(50, 50)], score=index / 200) for index in range(100)]
    true_positive = make_detections([(50, 50)])
    images = [*empty_images, make_labelled_image(true_positive)]
    assert find_false_alarm_threshold(images, [*false_alarms, true_positive]) == 0.43


def test_false_alarm_threshold_is_zero_without_empty_images():
    detections = make_detections([(50, 50)], score=0.5)
    assert find_false_alarm_threshold([make_labelled_image(detections)], [detections]) == 0
