"""Finds detections that stay fixed in the image while the scene moves: lens specks, laser dots and overlays."""

import numpy as np

from aqua_perception.core.box_ops import compute_iou_matrix, get_box_centers, get_box_sizes
from aqua_perception.counting.motion_estimator import Warp

_ANCHOR_DTYPE = np.dtype(
    [
        ("box", float, 4),  # of the first detection at this image position
        ("scene_offset", float, 2),  # how far the scene has moved there since, in pixels
        ("detection_time", float),
        ("frame_count", int),  # since the first detection
        ("hit_count", int),
        ("is_static", bool),
    ]
)
_MIN_IOU = 0.5
_MAX_ANCHORS = 64  # only a few boxes can be attached to the camera, so this bounds the time per frame
_MIN_SUSPECT_OFFSET = 0.2  # box lengths of scene motion, from which a box that does not follow it gives no evidence
_MIN_SUSPECT_HITS = 2
_MIN_HIT_FRACTION = 0.6  # in a dense field, different animals pass through one image position now and then
_MIN_STATIC_OFFSET = 1.5  # box lengths, from which its position is remembered
_MIN_STATIC_HITS = 5
_MAX_FOLLOWED_FRACTION = 0.3  # of the scene's motion
_ANCHOR_TIMEOUT_SECONDS = 0.5
_STATIC_ANCHOR_TIMEOUT_SECONDS = 30.0


class StaticBoxDetector:
    """Anchors each box at its first image position, and accumulates the scene's motion at that position.

    While the camera is still, a speck cannot be told from an animal, unless its position is known from earlier motion.
    """

    def __init__(self) -> None:
        self._anchors = np.zeros(0, _ANCHOR_DTYPE)

    def reset(self) -> None:
        """Discard all anchors."""
        self._anchors = self._anchors[:0]

    def update(self, boxes: np.ndarray, warp: Warp | None, time: float) -> np.ndarray:
        """Return a bool mask of the xyxy `boxes` (N, 4) that do not move with the scene.

        Args:
            boxes: The frame's detections that belong to no confirmed track, by descending score.
            warp: The scene's motion since the previous frame, if known.
            time: The frame's time in seconds.
        """
        timeouts = np.where(self._anchors["is_static"], _STATIC_ANCHOR_TIMEOUT_SECONDS, _ANCHOR_TIMEOUT_SECONDS)
        anchors = self._anchors[time - self._anchors["detection_time"] <= timeouts]
        anchors["frame_count"] += 1
        is_static = np.zeros(len(boxes), bool)
        is_anchored = np.zeros(len(boxes), bool)
        if len(anchors) and warp is not None:
            centers = get_box_centers(anchors["box"])
            anchors["scene_offset"] += warp(centers) - centers
        if len(anchors) and len(boxes):
            ious = compute_iou_matrix(boxes, anchors["box"])
            is_anchored = ious.max(1) >= _MIN_IOU
            is_static[is_anchored] = _update_anchors(anchors, ious.argmax(1)[is_anchored], boxes[is_anchored], time)

        new_boxes = boxes[~is_anchored][: _MAX_ANCHORS - len(anchors)]
        new_anchors = np.zeros(len(new_boxes), _ANCHOR_DTYPE)
        new_anchors["box"] = new_boxes
        new_anchors["detection_time"] = time
        self._anchors = np.concatenate((anchors, new_anchors))
        return is_static


def _update_anchors(anchors: np.ndarray, indices: np.ndarray, boxes: np.ndarray, time: float) -> np.ndarray:
    """Record `boxes` at the anchors with `indices`, and return a mask of the boxes that are static."""
    matched = anchors[indices]
    lengths = get_box_sizes(matched["box"]).mean(1)
    scene_distances = np.linalg.norm(matched["scene_offset"], axis=1)
    box_distances = np.linalg.norm(get_box_centers(boxes) - get_box_centers(matched["box"]), axis=1)
    matched["hit_count"] += 1
    matched["detection_time"] = time
    is_suspect = (
        (scene_distances >= _MIN_SUSPECT_OFFSET * lengths)
        & (box_distances <= _MAX_FOLLOWED_FRACTION * scene_distances)
        & (matched["hit_count"] >= np.maximum(_MIN_SUSPECT_HITS, _MIN_HIT_FRACTION * matched["frame_count"]))
    )
    has_proof = (scene_distances >= _MIN_STATIC_OFFSET * lengths) & (matched["hit_count"] >= _MIN_STATIC_HITS)
    matched["is_static"] |= is_suspect & has_proof
    anchors[indices] = matched
    return is_suspect | matched["is_static"]
