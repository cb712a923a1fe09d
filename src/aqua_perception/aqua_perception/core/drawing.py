"""Drawing of boxes, track ids and counts on an image. Colours are BGR."""

import math
import zlib
from collections.abc import Mapping

import cv2
import numpy as np

from aqua_perception.core.box_ops import clip_boxes
from aqua_perception.core.counts import Count
from aqua_perception.core.detections import Detections
from aqua_perception.core.image_ops import Size, get_image_size

_Color = tuple[int, int, int]

_DARK_GRAY = (25, 25, 25)
_WHITE = (255, 255, 255)
_RED = (40, 40, 220)
_PALETTE = ((0, 215, 255), (255, 130, 255), (255, 255, 90), (70, 140, 255), (120, 255, 120), (255, 190, 150))
_COLORS_BY_CLASS = dict(zip(("holothurian", "echinus", "scallop", "starfish"), _PALETTE, strict=False))

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_MIN_SCALE = 0.36
_UNIT_SCALE_IMAGE_LENGTH = 2100  # the longer image side, in pixels, at which the scale is 1

# Dimensions in pixels at a scale of 1.
_BOX_THICKNESS = 3
_TEXT_THICKNESS = 1.6
_LABEL_HEIGHT = 38
_LABEL_MARGIN = 9

_STALE_WARNING = "STALE: these counts are only the last known"
_WIDEST_COUNT = Count(visible=999, total=99_999)  # determines the width of a panel cell
_MAX_PANEL_HEIGHT_RATIO = 0.5  # of the image height; further classes are omitted


def draw_overlay(
    image: np.ndarray, detections: Detections | None, counts: Mapping[str, Count], is_stale: bool = False
) -> np.ndarray:
    """Return a copy of `image` with labelled boxes, and a panel of counts below it.

    The panel adds rows, so it hides no burnt-in telemetry and pixel coordinates stay valid. There is none if `counts`
    is empty and not stale.

    Args:
        image: A BGR uint8 image (H, W, 3).
        detections: The boxes to draw, if any. Labels include the track id of tracked detections.
        counts: The counts by class name, one panel cell each.
        is_stale: Whether to add a warning to the panel that the counts are out of date.
    """
    canvas = image.copy()
    scale = max(_MIN_SCALE, max(get_image_size(image)) / _UNIT_SCALE_IMAGE_LENGTH)
    if detections is not None:
        _draw_detections(canvas, detections, scale)
    if not (counts or is_stale):
        return canvas
    return np.vstack((canvas, _render_count_panel(counts, is_stale, get_image_size(image), scale)))


def get_class_color(class_name: str) -> _Color:
    """Return the BGR colour of a class, which is the same in every process."""
    if class_name in _COLORS_BY_CLASS:
        return _COLORS_BY_CLASS[class_name]
    return _PALETTE[zlib.crc32(class_name.encode()) % len(_PALETTE)]


def _draw_detections(canvas: np.ndarray, detections: Detections, scale: float) -> None:
    width, height = get_image_size(canvas)
    boxes = clip_boxes(detections.boxes, (width - 1, height - 1)).round().astype(int).tolist()
    thickness = max(1, round(_BOX_THICKNESS * scale))
    for index, class_name in enumerate(detections.names):
        left, top, right, bottom = boxes[index]
        if left >= right or top >= bottom:
            continue
        color = get_class_color(class_name)
        text = class_name if detections.track_ids is None else f"{class_name} {detections.track_ids[index]}"
        cv2.rectangle(canvas, (left, top), (right, bottom), color, thickness)
        _draw_label(canvas, text.rstrip(), (left, top), scale, _DARK_GRAY, color)


def _render_count_panel(counts: Mapping[str, Count], is_stale: bool, image_size: Size, scale: float) -> np.ndarray:
    """Return a grid with a cell per class, and a last one for the stale warning.

    Its size depends only on the class names and `image_size`, and its height is even, as video encoders require.
    """
    width, height = image_size
    widest_texts = [_STALE_WARNING, *(_format_count(class_name, _WIDEST_COUNT) for class_name in counts)]
    column_count = max(1, width // max(_measure_label_width(text, scale) for text in widest_texts))
    row_height = _get_label_height(scale)
    max_row_count = max(1, int(_MAX_PANEL_HEIGHT_RATIO * height / row_height))
    row_count = min(math.ceil((len(counts) + 1) / column_count), max_row_count)

    cells = [(_format_count(name, count), get_class_color(name), _DARK_GRAY) for name, count in counts.items()]
    if is_stale:
        cells = [*cells[: row_count * column_count - 1], (_STALE_WARNING, _WHITE, _RED)]
    panel_height = 2 * math.ceil(row_count * row_height / 2)
    panel = np.full((panel_height, width, 3), _DARK_GRAY, np.uint8)
    for index, (text, text_color, background_color) in enumerate(cells[: row_count * column_count]):
        row, column = divmod(index, column_count)
        bottom_left = (column * width // column_count, (row + 1) * row_height)
        _draw_label(panel, text, bottom_left, scale, text_color, background_color)
    return panel


def _format_count(class_name: str, count: Count) -> str:
    return f"{class_name}: {count.visible} in view, {count.total} total"


def _get_text_thickness(scale: float) -> int:
    return max(1, round(_TEXT_THICKNESS * scale))


def _measure_label_width(text: str, scale: float) -> int:
    (text_width, _), _ = cv2.getTextSize(text, _FONT, scale, _get_text_thickness(scale))
    return text_width + 2 * round(_LABEL_MARGIN * scale)


def _get_label_height(scale: float) -> int:
    return round(_LABEL_HEIGHT * scale)


def _draw_label(
    canvas: np.ndarray,
    text: str,
    bottom_left: tuple[int, int],
    scale: float,
    text_color: _Color,
    background_color: _Color,
) -> None:
    """Draw `text` on a filled rectangle at `bottom_left`, moved as needed to stay inside the image."""
    thickness = _get_text_thickness(scale)
    margin = round(_LABEL_MARGIN * scale)
    label_width = _measure_label_width(text, scale)
    label_height = _get_label_height(scale)
    left = max(0, min(bottom_left[0], canvas.shape[1] - label_width))
    bottom = max(bottom_left[1], label_height)
    cv2.rectangle(canvas, (left, bottom - label_height), (left + label_width, bottom), background_color, cv2.FILLED)
    cv2.putText(canvas, text, (left + margin, bottom - margin), _FONT, scale, text_color, thickness, cv2.LINE_AA)
