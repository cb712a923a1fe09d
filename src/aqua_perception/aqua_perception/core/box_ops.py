"""Operations on boxes in xyxy format: left, top, right, bottom along the last axis."""

import numpy as np

from aqua_perception.core.image_ops import Size

_NESTED_MIN_INTERSECTION_FRACTION = 0.75
_NESTED_MAX_AREA_RATIO = 5
_MIN_UNION_AREA = 1e-9  # avoids division by zero for two empty boxes


def get_box_centers(boxes: np.ndarray) -> np.ndarray:
    """Return the x and y (..., 2) of the centres of xyxy `boxes` (..., 4)."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def get_box_sizes(boxes: np.ndarray) -> np.ndarray:
    """Return the width and height (..., 2) of xyxy `boxes` (..., 4)."""
    return boxes[..., 2:] - boxes[..., :2]


def get_box_areas(boxes: np.ndarray) -> np.ndarray:
    """Return the areas (...) of xyxy `boxes` (..., 4)."""
    return get_box_sizes(boxes).prod(axis=-1)


def xyxy_to_xywh(boxes: np.ndarray) -> np.ndarray:
    """Convert xyxy `boxes` (..., 4) to left, top, width, height: the format of COCO and OpenCV."""
    return np.concatenate((boxes[..., :2], get_box_sizes(boxes)), axis=-1)


def clip_boxes(boxes: np.ndarray, size: Size) -> np.ndarray:
    """Return xyxy `boxes` (N, 4) clipped to an image of `size` (width, height)."""
    width, height = size
    return boxes.clip(0, (width, height, width, height))


def compute_intersection_matrix(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the pairwise intersection areas (N, M) of xyxy boxes `first` (N, 4) and `second` (M, 4)."""
    widths = np.minimum.outer(first[:, 2], second[:, 2]) - np.maximum.outer(first[:, 0], second[:, 0])
    heights = np.minimum.outer(first[:, 3], second[:, 3]) - np.maximum.outer(first[:, 1], second[:, 1])
    return widths.clip(min=0) * heights.clip(min=0)


def compute_iou_matrix(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the pairwise intersection over union (N, M) of xyxy boxes `first` (N, 4) and `second` (M, 4)."""
    intersections = compute_intersection_matrix(first, second)
    unions = np.add.outer(get_box_areas(first), get_box_areas(second)) - intersections
    return intersections / unions.clip(min=_MIN_UNION_AREA)


def find_nested_boxes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Find the pairs of boxes in which one is likely to be a part of the other's object.

    Args:
        first: xyxy boxes (N, 4).
        second: xyxy boxes (M, 4).

    Returns:
        A bool mask (N, M), true where the intersection exceeds 75% of the smaller area and the area ratio is below 5.
    """
    first_areas = get_box_areas(first)[:, None]
    second_areas = get_box_areas(second)
    smaller_areas = np.minimum(first_areas, second_areas)
    larger_areas = np.maximum(first_areas, second_areas)
    is_contained = compute_intersection_matrix(first, second) > _NESTED_MIN_INTERSECTION_FRACTION * smaller_areas
    has_similar_area = larger_areas < _NESTED_MAX_AREA_RATIO * smaller_areas
    return is_contained & has_similar_area
