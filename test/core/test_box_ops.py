import numpy as np
import pytest

from aqua_perception.core.box_ops import (
    clip_boxes,
    compute_iou_matrix,
    find_nested_boxes,
    get_box_areas,
    get_box_centers,
    xyxy_to_xywh,
)

GRID_SIZE = 32


def make_random_boxes(rng, box_count):
    top_left = rng.integers(0, GRID_SIZE // 2, (box_count, 2))
    sizes = rng.integers(1, GRID_SIZE // 2, (box_count, 2))
    return np.hstack((top_left, top_left + sizes))


def rasterize_boxes(boxes):
    masks = np.zeros((len(boxes), GRID_SIZE, GRID_SIZE), bool)
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = True
    return masks


@pytest.mark.parametrize(
    ("function", "expected"),
    [(get_box_centers, [[25, 40]]), (get_box_areas, [1200]), (xyxy_to_xywh, [[10, 20, 30, 40]])],
)
def test_box_geometry_matches_known_values(function, expected):
    assert function(np.array([[10, 20, 40, 60]])).tolist() == expected


def test_clip_boxes_limits_x_to_width_and_y_to_height():
    assert clip_boxes(np.array([[-5, -5, 500, 500]]), (200, 100)).tolist() == [[0, 0, 200, 100]]


@pytest.mark.parametrize("seed", range(5))
def test_compute_iou_matrix_matches_rasterized_masks(seed):
    rng = np.random.default_rng(seed)
    first = make_random_boxes(rng, 12)
    second = make_random_boxes(rng, 7)
    first_masks = rasterize_boxes(first)[:, None]
    second_masks = rasterize_boxes(second)
    expected = (first_masks & second_masks).sum(axis=(2, 3)) / (first_masks | second_masks).sum(axis=(2, 3))
    np.testing.assert_allclose(compute_iou_matrix(first, second), expected)


def test_compute_iou_matrix_returns_zero_for_zero_area_boxes():
    assert compute_iou_matrix(np.zeros((1, 4)), np.zeros((1, 4))).tolist() == [[0]]


def test_compute_iou_matrix_accepts_empty_input():
    assert compute_iou_matrix(np.zeros((0, 4)), np.ones((3, 4))).shape == (0, 3)


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        pytest.param((0, 0, 100, 21), True, id="area_ratio_below_limit"),
        pytest.param((0, 0, 100, 20), False, id="area_ratio_at_limit"),
        pytest.param((24, 0, 124, 50), True, id="intersection_above_limit"),
        pytest.param((25, 0, 125, 50), False, id="intersection_at_limit"),
    ],
)
def test_find_nested_boxes_applies_thresholds_symmetrically(box, expected):
    boxes = np.array([(0, 0, 100, 100), box])
    assert find_nested_boxes(boxes, boxes).tolist() == [[True, expected], [expected, True]]
