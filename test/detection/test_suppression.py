import numpy as np
import pytest

from aqua_perception.core.box_ops import compute_iou_matrix
from aqua_perception.core.detections import Detections
from aqua_perception.detection.suppression import apply_nms, merge_tile_detections
from helpers.fixtures import CLASSES, compute_recall, make_detections

# The second box is the left 40% of the first, so NMS at an IoU of 0.5 retains both.
NESTED_PAIR = Detections(np.array([[0.0, 0, 100, 50], [0, 0, 40, 50]]), np.array([0.9, 0.6]), np.zeros(2, int), CLASSES)


def make_random_detections(seed, box_count=80):
    rng = np.random.default_rng(seed)
    centers = rng.uniform(0, 150, (box_count, 2))
    return make_detections(centers, 40, rng.integers(0, 2, box_count), rng.uniform(0.1, 1, box_count))


@pytest.mark.parametrize("seed", range(10))
def test_nms_leaves_no_pair_of_one_class_above_the_iou_threshold(seed):
    retained = apply_nms(make_random_detections(seed), 0.5)
    is_same_class = retained.class_ids[:, None] == retained.class_ids
    ious = np.where(is_same_class, compute_iou_matrix(retained.boxes, retained.boxes), 0)
    assert np.triu(ious, k=1).max() <= 0.5


@pytest.mark.parametrize("seed", range(10))
def test_nms_removes_only_boxes_that_a_retained_box_covers(seed):
    detections = make_random_detections(seed)
    assert compute_recall(detections, apply_nms(detections, 0.5)) == 1


def test_merge_tile_detections_removes_a_nested_box_from_another_tile():
    merged = merge_tile_detections([NESTED_PAIR[np.array([1])], NESTED_PAIR[np.array([0])]], 0.5)
    assert merged.scores.tolist() == [0.9]


def test_merge_tile_detections_retains_a_nested_box_from_the_same_tile():
    merged = merge_tile_detections([NESTED_PAIR, make_detections([])], 0.5)
    assert merged.scores.tolist() == [0.9, 0.6]
