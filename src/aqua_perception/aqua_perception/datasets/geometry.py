"""The conventions by which label files describe a box other than as an axis-aligned rectangle in pixels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aqua_perception.datasets.annotations import ImageAnnotations, ParseResult, RawBox
from aqua_perception.datasets.parsing import parse_number
from aqua_perception.errors import AquaError

COORDINATE_TOLERANCE = 0.05  # labelling tools let a normalised coordinate exceed [0, 1] by this much
_MAX_NORMALIZED_EXTENT = 2 * (1 + COORDINATE_TOLERANCE)  # of a normalised position plus a normalised size
_NONSTANDARD_ANGLE_FIELDS = ("rotation", "angle", "theta")


def is_normalized_coordinate(value: float) -> bool:
    """Return whether `value` can be a fraction of the image size."""
    return -COORDINATE_TOLERANCE <= value <= 1 + COORDINATE_TOLERANCE


def compute_polygon_bounds(coordinates: Sequence[float]) -> tuple[float, ...]:
    """Return the xyxy bounding box of a polygon given as x1, y1, x2, y2, ..."""
    x_values = coordinates[::2]
    y_values = coordinates[1::2]
    return min(x_values), min(y_values), max(x_values), max(y_values)


def convert_center_to_xyxy(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    """Return the xyxy box with the centre (`x`, `y`) and the given size."""
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def compute_rotated_bounds(boxes: np.ndarray, angles_radians: np.ndarray) -> np.ndarray:
    """Return the (N, 4) xyxy bounds of (N, 4) xyxy `boxes`, each rotated about its centre by one of (N,) angles.

    A box with the angle 0, or without area, is returned unchanged.
    """
    centers = (boxes[:, :2] + boxes[:, 2:]) / 2
    half_sizes = (boxes[:, 2:] - boxes[:, :2]) / 2
    angles = angles_radians[:, None]
    half_extents = half_sizes * np.abs(np.cos(angles)) + half_sizes[:, ::-1] * np.abs(np.sin(angles))
    is_rotated = (angles != 0) & (half_sizes > 0).all(axis=1, keepdims=True)
    return np.where(is_rotated, np.hstack((centers - half_extents, centers + half_extents)), boxes)


def reject_nonstandard_angle(get_field: Callable[[str], Any]) -> None:
    """Raise `AquaError` if a box has a non-zero angle in a field whose unit and pivot differ between tools.

    Args:
        get_field: Returns the value of one of the box's fields by name, or a false value if it is absent.
    """
    for name in _NONSTANDARD_ANGLE_FIELDS:
        value = get_field(name)
        if value and parse_number(value):
            raise AquaError(
                f"the box has {name} {value!s:.20}, whose unit and pivot are unknown; "
                "export polygons or axis-aligned boxes"
            )


def detect_normalized_boxes(images: Sequence[ImageAnnotations], result: ParseResult) -> None:
    """Set `is_normalized` on `images` if all their boxes are fractions of the image size.

    If only some boxes are, their unit is ambiguous, so they are dropped and reported in `result`.
    """
    affected_images = [image for image in images if any(map(_is_fractional_box, image.boxes))]
    if not affected_images:
        return
    if all(is_normalized_coordinate(value) for image in images for box in image.boxes for value in box.xyxy):
        for image in images:
            image.is_normalized = True
        return
    for image in affected_images:
        for box in filter(_is_fractional_box, image.boxes):
            result.errors.append(
                f"{box.location}: the box seems to be in fractions of the image size, but other boxes exceed "
                "the range 0 to 1; give all boxes in pixels"
            )
        image.boxes = [box for box in image.boxes if not _is_fractional_box(box)]
        image.has_errors = True


def _is_fractional_box(box: RawBox) -> bool:
    """Return whether `box`, in pixels, would be a speck in the top left corner of its image."""
    is_speck = all(-COORDINATE_TOLERANCE <= value <= _MAX_NORMALIZED_EXTENT for value in box.xyxy)
    return is_speck and not all(value.is_integer() for value in box.xyxy)
