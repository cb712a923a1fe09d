"""Tracks stationary objects seen from a moving camera."""

from functools import partial

import numpy as np

from aqua_perception.core.box_ops import find_nested_boxes, get_box_centers, get_box_sizes
from aqua_perception.core.detections import Detections
from aqua_perception.counting.association import (
    COMMON_TRACK_FIELDS,
    GRACE_FRAMES,
    MAX_TRACKS,
    TIME_TOLERANCE_SECONDS,
    create_tracks,
    get_confirmed_detections,
    get_unmatched_detections,
)
from aqua_perception.counting.motion_estimator import MotionEstimator, Warp
from aqua_perception.counting.moving_camera_matching import match_detections
from aqua_perception.counting.settings import CounterSettings, LocalizationSettings, TrackingSettings
from aqua_perception.counting.static_boxes import StaticBoxDetector
from aqua_perception.counting.tracker import FrameContext
from aqua_perception.mapping.animal_map import AnimalMap
from aqua_perception.mapping.camera_view import CameraView

_TRACK_DTYPE = np.dtype(
    [
        *COMMON_TRACK_FIELDS,  # `box` is the predicted box
        ("detected_box", float, 4),
        ("velocity", float, 2),  # pixels per second, excluding `camera_velocity`
        ("camera_velocity", float, 2),  # the part that the camera's known motion explains
        ("vote_margin", float),  # the summed score by which `class_id` leads the class vote
        ("evidence", float),  # the sum of frame interval times score odds
        ("creation_time", float),
        ("detection_time", float),
    ]
)
_GRACE_SECONDS = 0.3  # a track that was missed for no longer is still visible
_VELOCITY_TIME_CONSTANT = 0.15  # seconds
_EVIDENCE_SCORE_RANGE = (0.4, 0.99)
_MAX_EVIDENCE_INTERVAL_SECONDS = 1.0
_MAX_RESTORE_SECONDS = 30.0  # after a longer restart, the camera is assumed to have moved on
_ONE_SIDED_GROWTH = 0.2  # a fraction of the box's size


class MovingCameraTracker:
    """Matches detections to predicted positions by distance, so that fast pans need no overlap between frames.

    Seabed animals barely move, so the motion that matched tracks have in common is the camera's, or the residual of
    its estimate. New tracks start with that motion, and lost tracks are propagated by it. When the camera's pose is
    known, confirmed tracks are added to `animal_map`, which re-identifies animals from earlier passes.
    """

    def __init__(self, animal_map: AnimalMap) -> None:
        self.next_id = 1
        self._animal_map = animal_map
        self._motion_estimator = MotionEstimator()
        self._static_box_detector = StaticBoxDetector()
        self._tracks = np.zeros(0, _TRACK_DTYPE)
        self._time = 0.0
        self._previous_view: CameraView | None = None
        self._had_warp = False

    def update(self, detections: Detections, context: FrameContext, settings: CounterSettings) -> dict[int, int]:
        """Process one frame, and return the class index of each animal that it counted, by track id."""
        elapsed_seconds = min(context.time - self._time, settings.max_gap)
        self._time = context.time
        warp = self._estimate_warp(context)
        self._predict_tracks(warp, elapsed_seconds)
        track_indices, detection_indices = match_detections(self._tracks, detections)
        is_static = self._find_static_detections(
            detections, detection_indices[self._tracks["id"][track_indices] > 0], warp
        )
        if is_static.any():
            detections = detections[~is_static]
            track_indices, detection_indices = match_detections(self._tracks, detections)
        _correct_tracks(self._tracks, track_indices, detections[detection_indices], elapsed_seconds, self._time)

        new_tracks = _create_tracks(get_unmatched_detections(detections, detection_indices), self._time)
        if len(track_indices) and len(new_tracks):
            for field in ("velocity", "camera_velocity"):
                new_tracks[field] = np.median(self._tracks[field][track_indices], 0)
        self._replace_expired_tracks(new_tracks, settings.max_gap)

        confirmed = self._confirm_tracks(elapsed_seconds, settings, has_pose=context.view is not None)
        if context.view:
            for track_id in self._update_map(context.view, context.is_image_valid, detections.classes, settings):
                confirmed.pop(track_id, None)
        return confirmed

    def get_visible_tracks(self, classes: tuple[str, ...]) -> Detections:
        """Return the confirmed tracks that were detected recently."""
        return get_confirmed_detections(self._tracks[self._was_detected_within(_GRACE_SECONDS)], classes)

    def get_retained_tracks(self, classes: tuple[str, ...]) -> Detections:
        """Return the visible tracks, which must not be counted again after a restart."""
        return self.get_visible_tracks(classes)

    def restore_tracks(self, tracks: Detections, elapsed_seconds: float) -> None:
        """Resume from saved tracks. Those on the map are skipped, since the map re-identifies them more reliably."""
        if tracks.track_ids is None or elapsed_seconds >= _MAX_RESTORE_SECONDS:
            return
        mapped_ids = self._animal_map.find_animals(tracks.track_ids.tolist())["id"]
        restored = _create_tracks(tracks, self._time)
        restored["id"] = tracks.track_ids
        self._tracks = restored[~np.isin(tracks.track_ids, mapped_ids)]

    def rescale_tracks(self, factors: np.ndarray) -> None:
        """Adapt the tracks to images whose (width, height) has been multiplied by `factors`."""
        for field in ("box", "detected_box"):
            self._tracks[field] *= np.tile(factors, 2)
        for field in ("velocity", "camera_velocity"):
            self._tracks[field] *= factors
        self._static_box_detector.reset()
        self._previous_view = None

    def rewind(self) -> None:
        """Drop all tracks."""
        self._tracks = self._tracks[:0]
        self._previous_view = None
        self._motion_estimator.reset()
        self._static_box_detector.reset()

    def _estimate_warp(self, context: FrameContext) -> Warp | None:
        """Return the camera's motion since the previous frame: from poses if there are any, else from images."""
        previous_view = self._previous_view
        self._previous_view = context.view
        if context.view is None and context.frame is not None:
            return self._motion_estimator.estimate(context.frame)
        self._motion_estimator.reset()
        if context.view and previous_view:
            return partial(context.view.reproject_pixels, previous_view)
        return None

    def _predict_tracks(self, warp: Warp | None, elapsed_seconds: float) -> None:
        tracks = self._tracks
        if warp is None:
            tracks["velocity"] += tracks["camera_velocity"]
            tracks["camera_velocity"] = 0
        else:
            if not self._had_warp:  # the velocity was the camera's, which the warp now explains
                tracks["velocity"] = 0
            centers = get_box_centers(tracks["detected_box"])
            displacements = warp(centers) - centers
            tracks["camera_velocity"] = displacements / max(elapsed_seconds, 1e-3)
            for field in ("box", "detected_box"):
                tracks[field] += np.tile(displacements, 2)
        tracks["box"] += np.tile(tracks["velocity"] * elapsed_seconds, 2)
        self._had_warp = warp is not None

    def _find_static_detections(
        self, detections: Detections, counted_indices: np.ndarray, warp: Warp | None
    ) -> np.ndarray:
        """Return a mask of the boxes that are attached to the camera.

        Boxes of counted animals are exempt, so that drifting odometry cannot hide them from a hovering vehicle.
        """
        is_candidate = np.ones(len(detections), bool)
        is_candidate[counted_indices] = False
        is_static = np.zeros(len(detections), bool)
        is_static[is_candidate] = self._static_box_detector.update(detections.boxes[is_candidate], warp, self._time)
        return is_static

    def _was_detected_within(self, seconds: float | np.ndarray) -> np.ndarray:
        return (self._tracks["miss_count"] <= GRACE_FRAMES) | (self._time - self._tracks["detection_time"] <= seconds)

    def _replace_expired_tracks(self, new_tracks: np.ndarray, max_gap_seconds: float) -> None:
        timeouts = np.where(self._tracks["id"] > 0, max_gap_seconds, _GRACE_SECONDS)
        tracks = np.concatenate((self._tracks[self._was_detected_within(timeouts)], new_tracks))
        if len(tracks) > MAX_TRACKS:
            order = np.lexsort((tracks["id"] == 0, tracks["miss_count"]))
            tracks = tracks[order[:MAX_TRACKS]]
        self._tracks = tracks[~_find_duplicate_tracks(tracks)]

    def _confirm_tracks(self, elapsed_seconds: float, settings: TrackingSettings, has_pose: bool) -> dict[int, int]:
        tracks = self._tracks
        scores = np.where(tracks["score"] != 0, tracks["score"], 1)  # some detectors publish no scores
        scores = scores.clip(*_EVIDENCE_SCORE_RANGE)
        evidence = scores / (1 - scores) * min(elapsed_seconds, _MAX_EVIDENCE_INTERVAL_SECONDS)
        tracks["evidence"] += np.where(tracks["miss_count"] == 0, evidence, 0)

        # The map does not count a fragmented track twice, so it needs less evidence.
        min_evidence = settings.confirm_evidence / 2 if has_pose else settings.confirm_evidence
        durations = tracks["detection_time"] - tracks["creation_time"]
        indices = np.flatnonzero(
            (tracks["id"] == 0)
            & (tracks["hit_count"] >= settings.confirm_frames)
            & (durations >= settings.confirm_time - TIME_TOLERANCE_SECONDS)
            & (tracks["evidence"] >= min_evidence)
        )
        tracks["id"][indices] = self.next_id + np.arange(len(indices))
        self.next_id += len(indices)
        return dict(zip(tracks["id"][indices].tolist(), tracks["class_id"][indices].tolist(), strict=True))

    def _update_map(
        self, view: CameraView, is_image_valid: bool, classes: tuple[str, ...], settings: LocalizationSettings
    ) -> list[int]:
        """Add the detected tracks to the map. Returns the former ids of those that it re-identified."""
        detected = get_confirmed_detections(self._tracks[self._tracks["miss_count"] == 0], classes)
        reidentified = self._animal_map.update(view, detected, settings.drift, is_image_valid)
        for track_id, (animal_id, class_id) in reidentified.items():
            self._tracks = self._tracks[self._tracks["id"] != animal_id]  # a lost track may still have that id
            is_reidentified = self._tracks["id"] == track_id
            self._tracks["id"][is_reidentified] = animal_id
            self._tracks["class_id"][is_reidentified] = class_id
        return list(reidentified)


def _create_tracks(detections: Detections, time: float) -> np.ndarray:
    tracks = create_tracks(detections, _TRACK_DTYPE)
    tracks["detected_box"] = detections.boxes
    tracks["vote_margin"] = detections.scores
    tracks["creation_time"] = time
    tracks["detection_time"] = time
    return tracks


def _find_duplicate_tracks(tracks: np.ndarray) -> np.ndarray:
    """Return a mask of the unconfirmed tracks that are nested with a stronger track of the same class."""
    is_unconfirmed = tracks["id"] == 0
    is_duplicate = np.zeros(len(tracks), bool)
    if is_unconfirmed.any():
        candidates = tracks[is_unconfirmed]
        others = tracks[tracks["miss_count"] <= GRACE_FRAMES]
        is_nested = find_nested_boxes(candidates["box"], others["box"])
        has_same_class = candidates["class_id"][:, None] == others["class_id"]
        is_stronger = (others["id"] > 0) | (others["vote_margin"] > candidates["vote_margin"][:, None])
        is_duplicate[is_unconfirmed] = (is_nested & has_same_class & is_stronger).any(1)
    return is_duplicate


def _correct_tracks(
    tracks: np.ndarray, indices: np.ndarray, detections: Detections, elapsed_seconds: float, time: float
) -> None:
    """Move the tracks at `indices` onto their `detections`, and all other tracks by the median correction."""
    tracks["miss_count"] += 1
    if not len(indices):
        tracks["velocity"] *= np.exp(-elapsed_seconds)  # no detection supports the motion, so it decays
        return
    matched = tracks[indices]
    residuals = _measure_residuals(matched["box"], detections.boxes)
    intervals = (time - matched["detection_time"]).clip(min=1e-3)
    gains = np.maximum(1 / matched["hit_count"], -np.expm1(-intervals / _VELOCITY_TIME_CONSTANT))
    velocity_changes = residuals * (gains / intervals)[:, None]

    is_continuous = matched["miss_count"] == 1
    if is_continuous.any():
        tracks["box"] += np.tile(np.median(residuals[is_continuous], 0), 2)
        tracks["velocity"] += np.median(velocity_changes[is_continuous], 0)
        common_velocity = np.median((matched["velocity"] + velocity_changes)[is_continuous], 0)
        tracks["velocity"] += (common_velocity - tracks["velocity"]) * -np.expm1(-elapsed_seconds / _GRACE_SECONDS)

    matched["box"] = detections.boxes
    matched["detected_box"] = detections.boxes
    matched["score"] = detections.scores
    matched["detection_time"] = time
    matched["miss_count"] = 0
    matched["hit_count"] += 1
    matched["velocity"] += velocity_changes
    _vote_for_classes(matched, detections)
    tracks[indices] = matched


def _measure_residuals(predicted_boxes: np.ndarray, detected_boxes: np.ndarray) -> np.ndarray:
    """Return the translation (N, 2) from each predicted box to its detection.

    A box that is truncated or partly occluded grows on one side only. The side that moved less then gives the motion.
    """
    top_left = detected_boxes[:, :2] - predicted_boxes[:, :2]
    bottom_right = detected_boxes[:, 2:] - predicted_boxes[:, 2:]
    is_one_sided = np.abs(top_left - bottom_right) > _ONE_SIDED_GROWTH * get_box_sizes(predicted_boxes)
    smaller = np.where(np.abs(top_left) < np.abs(bottom_right), top_left, bottom_right)
    return np.where(is_one_sided, smaller, (top_left + bottom_right) / 2)


def _vote_for_classes(tracks: np.ndarray, detections: Detections) -> None:
    """Run a score-weighted majority vote. A confirmed track keeps its class, so that totals never decrease."""
    has_same_class = tracks["class_id"] == detections.class_ids
    tracks["vote_margin"] += np.where(has_same_class, detections.scores, -detections.scores)
    is_outvoted = (tracks["vote_margin"] < 0) & (tracks["id"] == 0)
    tracks["class_id"][is_outvoted] = detections.class_ids[is_outvoted]
    tracks["vote_margin"][is_outvoted] *= -1
