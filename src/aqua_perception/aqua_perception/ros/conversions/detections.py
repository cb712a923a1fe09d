"""Conversion of detections and tracks to and from `vision_msgs/Detection2DArray`."""

import math
import re
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np
from rclpy.serialization import deserialize_message
from std_msgs.msg import Header
from vision_msgs.msg import BoundingBox2D, Detection2D, Detection2DArray, LabelInfo, ObjectHypothesisWithPose

from aqua_perception.core.box_ops import get_box_centers, get_box_sizes
from aqua_perception.core.detections import MAX_DETECTIONS, Detections
from aqua_perception.errors import AquaError

MISSING_TRACK_ID = -1  # for a box without an id in an array whose other boxes have one

_UNKNOWN_CLASS_NAME = "unknown"
_MAX_CLASS_NAME_LENGTH = 200
_MAX_COORDINATE = 1e6  # pixels
_MAX_SCORE = 1e6
_MAX_MESSAGE_BYTES = 4 << 20
_INTEGER_ID_PATTERN = re.compile(r"-?[0-9]{1,18}")  # fits in int64
_HASHED_ID_COUNT = 1_000_000  # six digits, to keep an overlay label short


def build_detections_message(
    header: Header, detections: Detections, message_pool: list[Detection2D] | None = None
) -> Detection2DArray:
    """Return detections or tracks as a message.

    Args:
        header: The frame's header, which is set on the array and on each element.
        detections: The boxes. Without `track_ids`, each element's `id` is empty.
        message_pool: Elements to overwrite instead of allocating new ones. The list is extended as needed.
    """
    if message_pool is None:
        message_pool = []
    while len(message_pool) < len(detections):
        message_pool.append(Detection2D(results=[ObjectHypothesisWithPose()]))
    elements = message_pool[: len(detections)]

    boxes_cxcywh = np.hstack((get_box_centers(detections.boxes), get_box_sizes(detections.boxes)), dtype=float)
    track_ids = [""] * len(detections) if detections.track_ids is None else detections.track_ids.tolist()
    rows = zip(elements, boxes_cxcywh.tolist(), detections.names, detections.scores.tolist(), track_ids, strict=True)
    for element, (center_x, center_y, width, height), class_name, score, track_id in rows:
        element.header = header
        element.id = str(track_id)
        box = element.bbox
        box.center.position.x = center_x
        box.center.position.y = center_y
        box.size_x = width
        box.size_y = height
        hypothesis = element.results[0].hypothesis
        hypothesis.class_id = class_name
        hypothesis.score = score
    return Detection2DArray(header=header, detections=elements)


def create_detections_encoder() -> Callable[[Header, Detections], Detection2DArray]:
    """Return an encoder for one publisher. It reuses its elements, which cost far more to allocate than to fill."""
    return partial(build_detections_message, message_pool=[])


def deserialize_detections_message(content: bytes) -> Detection2DArray:
    """Deserialise an array after checking its size, since rclpy needs about 1 s and 50 MB per 4 MiB.

    Raises:
        AquaError: If `content` is larger than 4 MiB.
    """
    if len(content) > _MAX_MESSAGE_BYTES:
        raise AquaError(
            f"detection array has {len(content):,} bytes; "
            f"the limit is {MAX_DETECTIONS} detections in {_MAX_MESSAGE_BYTES >> 20} MiB"
        )
    return deserialize_message(content, Detection2DArray)


def parse_detections_message(message: Detection2DArray) -> Detections:
    """Return the detections or tracks in a message from any detector.

    Each box takes its highest-scoring hypothesis. A rotated box becomes its axis-aligned bounding box. A box that is
    not finite or has no area is dropped. An `id` that is not an integer is hashed to one, the same in every frame.

    Raises:
        AquaError: If the array has more than `MAX_DETECTIONS` elements, or has elements but no valid box.
    """
    if len(message.detections) > MAX_DETECTIONS:
        raise AquaError(f"detection array has {len(message.detections)} elements; the limit is {MAX_DETECTIONS}")
    class_indices: dict[str, int] = {}
    boxes = []
    scores = []
    class_ids = []
    id_strings = []
    for element in message.detections:
        box = _parse_box(element.bbox)
        if box is None:
            continue
        score, class_name = _select_best_hypothesis(element)
        boxes.append(box)
        scores.append(score)
        class_ids.append(class_indices.setdefault(normalize_class_name(class_name), len(class_indices)))
        id_strings.append(element.id)
    if message.detections and not boxes:
        raise AquaError("detection array has no finite box with a positive size")

    boxes_cxcywh = np.array(boxes).reshape(-1, 4)
    centers = boxes_cxcywh[:, :2]
    half_sizes = boxes_cxcywh[:, 2:] / 2
    boxes_xyxy = np.hstack((centers - half_sizes, centers + half_sizes))
    track_ids = np.array([_parse_track_id(id_string) for id_string in id_strings]) if any(id_strings) else None
    return Detections(boxes_xyxy, np.array(scores), np.array(class_ids, int), tuple(class_indices), track_ids)


def normalize_class_name(class_name: str) -> str:
    """Return a class name from another detector, truncated to 200 characters, or `unknown` if it is empty."""
    return class_name[:_MAX_CLASS_NAME_LENGTH] or _UNKNOWN_CLASS_NAME


def parse_label_info(message: LabelInfo) -> dict[str, str]:
    """Return each class's name, by its numeric id as text."""
    return {str(entry.class_id): normalize_class_name(entry.class_name) for entry in message.class_map}


def _parse_box(box: BoundingBox2D) -> tuple[float, float, float, float] | None:
    """Return the centre x, centre y, width and height of the axis-aligned bounding box, or None if it is invalid."""
    center = box.center.position
    width = box.size_x
    height = box.size_y
    is_in_range = all(abs(value) < _MAX_COORDINATE for value in (center.x, center.y, width, height))
    if not (is_in_range and width > 0 and height > 0):
        return None
    angle = box.center.theta
    if angle == 0 or not math.isfinite(angle):
        return center.x, center.y, width, height
    cosine = abs(math.cos(angle))
    sine = abs(math.sin(angle))
    return center.x, center.y, cosine * width + sine * height, sine * width + cosine * height


def _select_best_hypothesis(element: Detection2D) -> tuple[float, str]:
    """Return the highest score and its class name. An element without a hypothesis has score 1 and no name."""
    hypotheses = ((_clip_score(result.hypothesis.score), result.hypothesis.class_id) for result in element.results)
    return max(hypotheses, default=(1.0, ""))


def _clip_score(score: float) -> float:
    return min(score, _MAX_SCORE) if score > 0 else 0.0  # NaN also fails the comparison


def _parse_track_id(id_string: str) -> int:
    if not id_string:
        return MISSING_TRACK_ID
    if _INTEGER_ID_PATTERN.fullmatch(id_string):
        return int(id_string)
    return zlib.crc32(id_string.encode()) % _HASHED_ID_COUNT
