"""Non-maximum suppression (NMS), within one image and across the tiles of a frame."""

from collections.abc import Sequence

import cv2
import numpy as np

from aqua_perception.core.box_ops import find_nested_boxes, xyxy_to_xywh
from aqua_perception.core.detections import MAX_DETECTIONS, Detections


def apply_nms(detections: Detections, iou_threshold: float) -> Detections:
    """Remove each box whose IoU with a retained, higher-scoring box of its class exceeds `iou_threshold`.

    Returns:
        At most `MAX_DETECTIONS` detections, in descending order of score.
    """
    return detections[_find_nms_indices(detections, iou_threshold)]


def merge_tile_detections(tile_detections: Sequence[Detections], iou_threshold: float) -> Detections:
    """Merge the detections of overlapping tiles.

    After NMS, a box is also removed if it is nested with a higher-scoring box of its class from another tile: one of
    the two then covers only a part of the object.

    Args:
        tile_detections: The detections of the whole frame and of each tile, after NMS and in frame pixels.
        iou_threshold: The NMS threshold.

    Returns:
        The remaining detections, in descending order of score.
    """
    if len(tile_detections) == 1:
        return tile_detections[0]
    merged = Detections(
        boxes=np.concatenate([detections.boxes for detections in tile_detections]),
        scores=np.concatenate([detections.scores for detections in tile_detections]),
        class_ids=np.concatenate([detections.class_ids for detections in tile_detections]),
        classes=tile_detections[0].classes,
    )
    box_counts = [len(detections) for detections in tile_detections]
    tile_indices = np.repeat(np.arange(len(tile_detections)), box_counts)

    retained_indices = _find_nms_indices(merged, iou_threshold)
    merged = merged[retained_indices]
    tile_indices = tile_indices[retained_indices]

    is_other_tile = tile_indices[:, None] != tile_indices
    is_same_class = merged.class_ids[:, None] == merged.class_ids
    is_same_object = is_other_tile & is_same_class & find_nested_boxes(merged.boxes, merged.boxes)
    # The rows are sorted by score, so the lower triangle compares each box with the higher-scoring ones.
    is_duplicate = np.tril(is_same_object, k=-1).any(axis=1)
    return merged[~is_duplicate]


def _find_nms_indices(detections: Detections, iou_threshold: float) -> np.ndarray:
    indices = cv2.dnn.NMSBoxesBatched(
        xyxy_to_xywh(detections.boxes),
        detections.scores,
        detections.class_ids,
        score_threshold=0,
        nms_threshold=iou_threshold,
    )
    return np.array(indices, int)[:MAX_DETECTIONS]
