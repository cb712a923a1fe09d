"""Interprets the numbers of a YOLO row.

After its class, a row has a box (centre and size) with optional keypoints, or a polygon. An oriented box is a polygon
of four points. A score, a track id or both may follow. Nothing in a row declares which of these it has, so the layout
is inferred from all rows of the data set.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from aqua_perception.datasets.geometry import (
    COORDINATE_TOLERANCE,
    compute_polygon_bounds,
    convert_center_to_xyxy,
    is_normalized_coordinate,
)
from aqua_perception.errors import AquaError

BOX_VALUE_COUNT = 4
_MIN_POLYGON_VALUE_COUNT = 6
_VISIBILITY_COLUMNS = slice(BOX_VALUE_COUNT + 2, None, 3)  # of a box with (x, y, visibility) keypoints
_VISIBLE_FLAG = 2
_VISIBILITY_FLAGS = {0, 1, _VISIBLE_FLAG}
_KEYPOINT_MARGIN_RATIO = 1.2  # keypoints lie within their box, enlarged by this ratio
_MIN_AGREEMENT = 0.9  # the fraction of rows that must support a layout, which allows for mistakes in the labels
_MAX_SAMPLE_ROW_COUNT = 1000

Row = Sequence[float]  # the values after the class


@dataclass(frozen=True)
class RowLayout:
    """What the rows of a data set contain besides a box or a polygon."""

    has_keypoints: bool = False
    has_trailing_values: bool = False  # every row ends with a score, a track id or both
    has_angles: bool = False  # a box is followed by an angle instead of a score


def infer_row_layout(rows: Sequence[Row], has_keypoints: bool | None) -> RowLayout:
    """Return the layout of a data set's rows.

    Args:
        rows: All rows.
        has_keypoints: Whether long rows are boxes with keypoints instead of polygons, or `None` if it is not declared.

    Raises:
        AquaError: If the rows can be either polygons or boxes with keypoints.
    """
    rows = [row for row in rows if len(row) >= BOX_VALUE_COUNT]
    layout = RowLayout(
        has_trailing_values=all(len(row) % 2 or _ends_with_score_and_track_id(row) for row in rows),
        has_angles=any(len(row) == BOX_VALUE_COUNT + 1 and _is_angle(row[-1]) for row in rows),
    )
    if has_keypoints is None:
        has_keypoints = _infer_keypoints(rows, layout)
    return replace(layout, has_keypoints=has_keypoints)


def convert_row_to_xyxy(row: Row, layout: RowLayout) -> tuple[float, ...]:
    """Return the normalised xyxy box of a row, or raise `AquaError` if the row is invalid."""
    coordinates = _select_coordinates(row, layout)
    if len(coordinates) == BOX_VALUE_COUNT:
        xyxy = convert_center_to_xyxy(*coordinates)
    elif len(coordinates) >= _MIN_POLYGON_VALUE_COUNT and len(coordinates) % 2 == 0:
        xyxy = compute_polygon_bounds(coordinates)
    else:
        raise AquaError(f"expected 4 numbers or a polygon's x y pairs after the class, but the line has {len(row)}")
    for value in coordinates:
        if not is_normalized_coordinate(value):
            raise AquaError(f"coordinates must be fractions of the image size, from 0 to 1, not {value:g}")
    return xyxy


def _select_coordinates(row: Row, layout: RowLayout) -> Row:
    """Return the values of a row's box or polygon."""
    if layout.has_keypoints or _has_visible_keypoint(row):
        return row[:BOX_VALUE_COUNT]
    if len(row) == BOX_VALUE_COUNT + 1:
        has_leading_track_id = row[0].is_integer() and not row[-1].is_integer()  # as in JDE and FairMOT
        if has_leading_track_id:
            return row[1:]
        if layout.has_angles and row[-1]:
            raise AquaError(
                "the value after the box seems to be an angle, whose unit is unknown; "
                "export oriented boxes as four corners"
            )
        return row[:BOX_VALUE_COUNT]
    if len(row) < _MIN_POLYGON_VALUE_COUNT:
        return row
    if len(row) % 2:
        return row[:-1] if layout.has_trailing_values else row
    is_tracked = layout.has_trailing_values or not is_normalized_coordinate(row[-1])
    return row[:-2] if is_tracked and _ends_with_score_and_track_id(row) else row


def _ends_with_score_and_track_id(row: Row) -> bool:
    if len(row) < _MIN_POLYGON_VALUE_COUNT:
        return False
    score, track_id = row[-2:]
    if len(row) == _MIN_POLYGON_VALUE_COUNT and not track_id.is_integer():
        track_id, score = row[-2:]  # some trackers write a box's id first
    is_corner_of_image = len(row) > _MIN_POLYGON_VALUE_COUNT and score == 1 and track_id in (0, 1)
    return 0 < score <= 1 and track_id.is_integer() and not is_corner_of_image


def _is_angle(value: float) -> bool:
    """Return whether `value` is neither a score nor a track id, which is -1 for an untracked object."""
    return not (0 <= value <= 1 or (value.is_integer() and value >= -1))


def _has_visibility_flags(row: Row) -> bool:
    flags = row[_VISIBILITY_COLUMNS]
    return len(flags) > 0 and _VISIBILITY_FLAGS.issuperset(flags)


def _has_visible_keypoint(row: Row) -> bool:
    """Return whether `row` has the one visibility flag that cannot be a coordinate of a polygon."""
    return _VISIBLE_FLAG in row[_VISIBILITY_COLUMNS] and _has_visibility_flags(row)


def _infer_keypoints(rows: Sequence[Row], layout: RowLayout) -> bool:
    """Return whether the rows that could be polygons are boxes with keypoints."""
    if any(map(_has_visible_keypoint, rows)):
        long_rows = [row for row in rows if len(row) >= _MIN_POLYGON_VALUE_COUNT]
        return _has_agreement(map(_has_visibility_flags, long_rows))
    long_rows = [row for row in rows if _count_polygon_values(row, layout) >= _MIN_POLYGON_VALUE_COUNT]
    lengths = {len(row) for row in long_rows}
    has_constant_length = bool(lengths) and max(lengths) - min(lengths) <= 1  # apart from an omitted track id
    if not has_constant_length:
        return False

    sample_rows = long_rows[:: len(long_rows) // _MAX_SAMPLE_ROW_COUNT + 1]
    polygons = [np.reshape(row[: _count_polygon_values(row, layout)], (-1, 2)) for row in sample_rows]
    if not _has_agreement(_is_box_in_image(polygon[:2]) for polygon in polygons):
        return False
    if all(_has_visibility_flags(row) and (len(row) - BOX_VALUE_COUNT) % 3 == 0 for row in sample_rows):
        return True
    has_enclosed_pairs = _has_agreement(_encloses_points(polygon[:2], polygon[2:]) for polygon in polygons)
    if not has_enclosed_pairs and not _has_agreement(map(_encloses_keypoint_triples, sample_rows)):
        return False

    # The first two points of a small polygon also make a box that encloses its other points. That box encloses the
    # second point too, whereas the size of a real box, read as a point, is mostly elsewhere and breaks the outline.
    is_size_enclosed = np.mean([_encloses_points(polygon[:2], polygon[1:2]) for polygon in polygons]) > 0.5
    is_convex = _has_agreement(cv2.isContourConvex(polygon.astype(np.float32)) for polygon in polygons)
    if is_size_enclosed != is_convex:
        raise AquaError(
            f"rows of {min(lengths)} numbers after the class can be polygons or boxes with keypoints; "
            "add `task: segment` or `task: pose` to data.yaml"
        )
    return not is_convex


def _count_polygon_values(row: Row, layout: RowLayout) -> int:
    """Return the length of `row` without its score and track id, if it were a polygon."""
    if len(row) % 2:
        return len(row) - 1
    return len(row) - 2 if layout.has_trailing_values else len(row)


def _has_agreement(votes: Iterable[bool]) -> bool:
    return bool(np.mean(list(votes)) >= _MIN_AGREEMENT)


def _is_box_in_image(center_and_size: np.ndarray) -> bool:
    center, size = center_and_size
    return bool((size > 0).all() and (np.abs(center - 0.5) + size / 2 <= 0.5 + COORDINATE_TOLERANCE).all())


def _encloses_points(center_and_size: np.ndarray, points: np.ndarray) -> bool:
    """Return whether a box encloses the (N, 2) `points`. An unlabelled keypoint is (0, 0), and is ignored."""
    center, size = center_and_size
    labelled_points = points[points.any(axis=1)]
    return bool((np.abs(labelled_points - center) <= _KEYPOINT_MARGIN_RATIO * size / 2).all())


def _encloses_keypoint_triples(row: Row) -> bool:
    """Return whether `row` can be a box with (x, y, confidence) keypoints."""
    keypoint_count = (len(row) - BOX_VALUE_COUNT) // 3
    center_and_size = np.reshape(row[:BOX_VALUE_COUNT], (2, 2))
    keypoints = np.reshape(row[BOX_VALUE_COUNT:][: 3 * keypoint_count], (-1, 3))
    return keypoint_count > 0 and _encloses_points(center_and_size, keypoints[:, :2])
