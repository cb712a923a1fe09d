"""Tracks objects that float in place under a fixed camera."""

import numpy as np
from scipy.spatial.distance import cdist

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
    solve_gated_assignment,
)
from aqua_perception.counting.regions import Regions
from aqua_perception.counting.settings import CounterSettings
from aqua_perception.counting.tracker import FrameContext

# Distances in this module are in object lengths, and an object's length is the diagonal of its box.
_TRACK_DTYPE = np.dtype(
    [
        *COMMON_TRACK_FIELDS,  # `box` is the last detection
        ("position", float, 2),  # pixels; follows the box's centre no faster than `max_drift`
        ("origin", float, 2),  # the first position
        ("velocity", float, 2),  # lengths per second
        ("length", float),  # pixels
        ("log_aspect_ratio", float),
        ("parent_id", int),  # the confirmed track beside which this one appeared, or 0
        ("parent_distance", float),  # at that moment
        ("age_seconds", float),  # while the stream was live
        ("undetected_seconds", float),  # since the last detection, including camera outages
        ("absent_seconds", float),  # with a valid image and at most sporadic detections
        ("presence", float),  # the moving average of being detected, starting from 0
    ]
)
_MIN_CONFIRM_PRESENCE = 0.6
_SPORADIC_PRESENCE = 0.15
_MIN_STEPS_PER_DWELL = 3  # however sparse the frames are
_GRACE_SECONDS = 3.0  # a track that was missed for no longer is still visible

_MATCH_RADIUS = 0.3
_CONFIRMED_MATCH_RADIUS = 0.5
_MAX_PARENT_DISTANCE = 1.0
_UNCONFIRMED_PENALTY = 0.2
_MAX_LOG_GROWTH = np.log(2)
_MAX_LOG_GROWTH_IF_LOST = np.log(1.35)
_MAX_ASPECT_CHANGE = 1.0
_MAX_ASPECT_CHANGE_IF_LOST = 0.7
_COURSE_ERROR = 0.5  # a fraction of the distance that a lost object is predicted to have drifted
_OUTAGE_DRIFT_SPEED = 0.2  # in any direction, while the camera shows nothing
_MAX_OUTAGE_DRIFT = 2.2  # an object farther away is reported as new: a repeated alert is safer than a missed one

_POSITION_TIME_CONSTANT = 0.25  # seconds
_SHAPE_TIME_CONSTANT = 3.0
_VELOCITY_TIME_CONSTANT = 15.0


class FixedCameraTracker:
    """Confirms objects that are detected in most frames for `dwell` seconds and move no faster than `max_drift`.

    Glints and splashes do not last, and swimming animals are too fast. A confirmed track is retained until it has been
    absent for `clear_after` seconds. Until then its id passes to a new track of the same shape on its predicted course,
    or to one that split from it and outlasted it, since a swimmer that crosses a fish can capture the fish's track.
    """

    def __init__(self, regions: Regions) -> None:
        self.next_id = 1
        self._regions = regions
        self._tracks = np.zeros(0, _TRACK_DTYPE)
        self._time: float | None = None

    def update(self, detections: Detections, context: FrameContext, settings: CounterSettings) -> dict[int, int]:
        """Process one frame, and return the class index of each track that it confirmed, by track id."""
        elapsed_seconds = 0 if self._time is None else context.time - self._time
        self._time = context.time
        step_seconds = min(elapsed_seconds, settings.dwell / _MIN_STEPS_PER_DWELL) if context.is_stream_live else 0

        tracks = self._tracks
        tracks["undetected_seconds"] += elapsed_seconds
        horizons = tracks["undetected_seconds"].clip(max=max(step_seconds, _GRACE_SECONDS))
        rows, columns = _match_detections(tracks, detections, horizons, step_seconds, settings.max_drift)
        rows, columns = self._drop_matches_across_ponds(rows, columns, detections, settings.dwell)
        tracks["miss_count"] += 1
        tracks[rows] = _correct_tracks(tracks[rows], detections[columns], settings.max_drift * horizons[rows])
        _advance_timers(tracks, step_seconds, settings.dwell, context.is_image_valid)
        self._replace_expired_tracks(get_unmatched_detections(detections, columns), settings.clear_after)

        tracks = self._tracks
        min_presence = _MIN_CONFIRM_PRESENCE * -np.expm1(-2 * tracks["age_seconds"] / settings.dwell)
        is_stable = (
            (tracks["id"] == 0)
            & (tracks["miss_count"] == 0)
            & (tracks["hit_count"] >= settings.confirm_frames)
            & (tracks["presence"] >= min_presence)
        )
        is_candidate = is_stable & (tracks["age_seconds"] >= settings.dwell / _MIN_STEPS_PER_DWELL)
        replaced_indices = self._reidentify_lost_tracks(np.flatnonzero(is_candidate))
        has_dwelt = tracks["age_seconds"] >= settings.dwell - TIME_TOLERANCE_SECONDS
        confirmed = self._confirm_tracks(np.flatnonzero(is_stable & has_dwelt & (tracks["id"] == 0)))
        self._tracks = np.delete(tracks, replaced_indices)
        return confirmed

    def get_visible_tracks(self, classes: tuple[str, ...]) -> Detections:
        """Return the confirmed tracks that were detected recently."""
        return get_confirmed_detections(self._tracks[_is_visible(self._tracks)], classes)

    def get_retained_tracks(self, classes: tuple[str, ...]) -> Detections:
        """Return all confirmed tracks, including those that are temporarily lost."""
        return get_confirmed_detections(self._tracks, classes)

    def restore_tracks(self, tracks: Detections, elapsed_seconds: float) -> None:
        """Resume from what `get_retained_tracks` returned `elapsed_seconds` ago."""
        self._tracks = _create_tracks(tracks)
        self._tracks["id"] = tracks.track_ids
        self._tracks["undetected_seconds"] = elapsed_seconds
        self._tracks["age_seconds"] = np.inf

    def rescale_tracks(self, factors: np.ndarray) -> None:
        """Adapt the tracks to images whose (width, height) has been multiplied by `factors`."""
        tracks = self._tracks
        previous_diagonals = _get_diagonals(tracks["box"])
        tracks["box"] *= np.tile(factors, 2)
        tracks["position"] *= factors
        tracks["origin"] *= factors
        tracks["length"] *= _get_diagonals(tracks["box"]) / previous_diagonals
        tracks["log_aspect_ratio"] += np.log(factors[0] / factors[1])

    def rewind(self) -> None:
        """Drop the unconfirmed tracks. Confirmed objects have not moved, whatever the stamps say."""
        self._tracks = self._tracks[self._tracks["id"] > 0]

    def _drop_matches_across_ponds(
        self, rows: np.ndarray, columns: np.ndarray, detections: Detections, min_gap_seconds: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Only an object that is tracked without a long gap may cross from one pond's polygon into another's."""
        matched = self._tracks[rows]
        has_gap = matched["undetected_seconds"] > min_gap_seconds
        is_valid = np.ones(len(rows), bool)
        previous_ponds = self._find_ponds(matched["box"][has_gap])
        is_valid[has_gap] = previous_ponds == self._find_ponds(detections.boxes[columns[has_gap]])
        return rows[is_valid], columns[is_valid]

    def _replace_expired_tracks(self, unmatched_detections: Detections, clear_after_seconds: float) -> None:
        tracks = self._tracks
        is_confirmed = tracks["id"] > 0
        is_alive = np.where(is_confirmed, tracks["absent_seconds"] < clear_after_seconds, _is_visible(tracks))
        new_tracks = _create_tracks(unmatched_detections)
        _assign_parents(new_tracks, tracks[is_confirmed & (tracks["miss_count"] == 0)])
        tracks = np.concatenate((tracks[is_alive], new_tracks))
        if len(tracks) > MAX_TRACKS:
            order = np.lexsort((-tracks["presence"], tracks["id"] == 0))
            tracks = tracks[order[:MAX_TRACKS]]
        self._tracks = tracks

    def _reidentify_lost_tracks(self, candidate_indices: np.ndarray) -> list[int]:
        """Pass the ids of lost tracks to matching candidates. Returns the indices of the tracks that they replace."""
        tracks = self._tracks
        lost_indices = np.flatnonzero((tracks["id"] > 0) & ~_is_visible(tracks))
        if not len(lost_indices) or not len(candidate_indices):
            return []
        lost = tracks[lost_indices]
        candidates = tracks[candidate_indices]
        distances, is_allowed = _compare_lost_tracks(lost, candidates)
        is_allowed &= self._find_ponds(lost["box"])[:, None] == self._find_ponds(candidates["box"])
        rows, columns = solve_gated_assignment(distances, is_allowed)
        tracks["id"][candidate_indices[columns]] = lost["id"][rows]
        return lost_indices[rows].tolist()

    def _find_ponds(self, boxes: np.ndarray) -> np.ndarray:
        return np.array([self._regions.find_pond(center) for center in get_box_centers(boxes)], object)

    def _confirm_tracks(self, indices: np.ndarray) -> dict[int, int]:
        tracks = self._tracks
        confirmed = {}
        for index in indices:
            confirmed_boxes = tracks["box"][(tracks["id"] > 0) & _is_visible(tracks)]
            is_part_of_another = find_nested_boxes(tracks["box"][index : index + 1], confirmed_boxes).any()
            if not is_part_of_another:
                tracks["id"][index] = self.next_id
                confirmed[self.next_id] = int(tracks["class_id"][index])
                self.next_id += 1
        return confirmed


def _create_tracks(detections: Detections) -> np.ndarray:
    tracks = create_tracks(detections, _TRACK_DTYPE)
    tracks["position"] = get_box_centers(detections.boxes)
    tracks["origin"] = tracks["position"]
    tracks["length"] = _get_diagonals(detections.boxes)
    tracks["log_aspect_ratio"] = _get_log_aspect_ratios(detections.boxes)
    return tracks


def _assign_parents(new_tracks: np.ndarray, confirmed_tracks: np.ndarray) -> None:
    if not len(confirmed_tracks):
        return
    distances = cdist(new_tracks["position"], confirmed_tracks["position"]) / confirmed_tracks["length"]
    nearest_ids = confirmed_tracks["id"][distances.argmin(1)]
    new_tracks["parent_distance"] = distances.min(1)
    new_tracks["parent_id"] = np.where(new_tracks["parent_distance"] <= _MAX_PARENT_DISTANCE, nearest_ids, 0)


def _match_detections(
    tracks: np.ndarray, detections: Detections, horizons: np.ndarray, step_seconds: float, max_speed: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of matched tracks and detections. Each track is predicted `horizons` (N,) seconds ahead."""
    lengths = tracks["length"][:, None]
    predicted_positions = tracks["position"] + tracks["velocity"] * horizons[:, None] * lengths
    distances = cdist(predicted_positions, get_box_centers(detections.boxes)) / lengths
    growths = np.abs(np.log(_get_diagonals(detections.boxes) / lengths))
    aspect_changes = np.abs(_get_log_aspect_ratios(detections.boxes) - tracks["log_aspect_ratio"][:, None])

    # An unconfirmed track's radius shrinks with each hit, or it would jump from glint to glint.
    is_confirmed = tracks["id"] > 0
    is_visible = _is_visible(tracks)
    radii = _MATCH_RADIUS + max_speed * horizons / tracks["hit_count"]
    radii[is_confirmed] = _CONFIRMED_MATCH_RADIUS + max_speed * step_seconds
    radii[~is_visible] = _MATCH_RADIUS
    is_allowed = (
        (distances <= radii[:, None])
        & (growths <= np.where(is_visible[:, None], _MAX_LOG_GROWTH, _MAX_LOG_GROWTH_IF_LOST))
        & (aspect_changes <= np.where(is_visible[:, None], _MAX_ASPECT_CHANGE, _MAX_ASPECT_CHANGE_IF_LOST))
        & (tracks["class_id"][:, None] == detections.class_ids)
    )

    # A recently detected track keeps its box, or the track of a removed neighbour would take it over.
    penalties = np.where(is_confirmed, 0, _UNCONFIRMED_PENALTY)
    penalties += tracks["undetected_seconds"].clip(max=_GRACE_SECONDS) / _GRACE_SECONDS
    return solve_gated_assignment(distances + (growths + aspect_changes) / 2 + penalties[:, None], is_allowed)


def _correct_tracks(tracks: np.ndarray, detections: Detections, max_distances: np.ndarray) -> np.ndarray:
    """Return `tracks` updated with their matched `detections`, each moved by at most `max_distances` (N,)."""
    intervals = tracks["undetected_seconds"][:, None].clip(min=1e-3)
    lengths = tracks["length"][:, None]
    residuals = (get_box_centers(detections.boxes) - tracks["position"]) / lengths
    displacements = residuals * -np.expm1(-intervals / _POSITION_TIME_CONSTANT)
    displacements *= (max_distances / np.linalg.norm(displacements, axis=1).clip(min=1e-9)).clip(max=1)[:, None]
    tracks["position"] += displacements * lengths

    min_gains = 1 / tracks["hit_count"][:, None]
    velocity_gains = np.maximum(-np.expm1(-intervals / _VELOCITY_TIME_CONSTANT), min_gains)
    shape_gains = np.maximum(-np.expm1(-intervals / _SHAPE_TIME_CONSTANT), min_gains)[:, 0].clip(max=0.5)
    tracks["velocity"] += (displacements / intervals - tracks["velocity"]) * velocity_gains
    tracks["length"] += (_get_diagonals(detections.boxes) - tracks["length"]) * shape_gains
    tracks["log_aspect_ratio"] += (_get_log_aspect_ratios(detections.boxes) - tracks["log_aspect_ratio"]) * shape_gains

    tracks["box"] = detections.boxes
    tracks["score"] = detections.scores
    tracks["undetected_seconds"] = 0
    tracks["miss_count"] = 0
    tracks["hit_count"] += 1
    return tracks


def _advance_timers(tracks: np.ndarray, step_seconds: float, dwell_seconds: float, is_image_valid: bool) -> None:
    is_detected = tracks["miss_count"] == 0
    tracks["age_seconds"] += step_seconds
    tracks["presence"] += (is_detected - tracks["presence"]) * -np.expm1(-2 * step_seconds / dwell_seconds)
    if is_image_valid:
        tracks["absent_seconds"][~is_detected] += step_seconds
    tracks["absent_seconds"][is_detected & (tracks["presence"] > _SPORADIC_PRESENCE)] = 0


def _compare_lost_tracks(lost: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each candidate's distance (N, M) from each lost track's course, and whether they can be one object."""
    lengths = lost["length"][:, None]
    gap_seconds = lost["undetected_seconds"][:, None] - candidates["age_seconds"]
    outage_seconds = (lost["undetected_seconds"] - lost["absent_seconds"]).clip(min=0)[:, None]
    predicted_drifts = lost["velocity"][:, None] * (gap_seconds - outage_seconds).clip(min=0)[..., None]
    offsets = (candidates["origin"] - lost["position"][:, None]) / lengths[..., None]
    distances = np.linalg.norm(offsets - predicted_drifts, axis=2)

    outage_drifts = (_OUTAGE_DRIFT_SPEED * outage_seconds).clip(max=_MAX_OUTAGE_DRIFT)
    radii = _MATCH_RADIUS + _COURSE_ERROR * np.linalg.norm(predicted_drifts, axis=2) + outage_drifts
    aspect_changes = np.abs(candidates["log_aspect_ratio"] - lost["log_aspect_ratio"][:, None])
    is_on_course = (
        (gap_seconds > -1) & (distances <= radii) & (aspect_changes <= _MAX_ASPECT_CHANGE_IF_LOST + outage_drifts)
    )

    separations = cdist(lost["position"], candidates["position"]) / lengths
    is_child = lost["id"][:, None] == candidates["parent_id"]
    was_captured = is_child & (separations > candidates["parent_distance"] + _MATCH_RADIUS)

    has_same_length = np.abs(np.log(candidates["length"] / lengths)) <= _MAX_LOG_GROWTH_IF_LOST
    has_same_class = lost["class_id"][:, None] == candidates["class_id"]
    return distances, has_same_length & has_same_class & (is_on_course | was_captured)


def _is_visible(tracks: np.ndarray) -> np.ndarray:
    return (tracks["miss_count"] <= GRACE_FRAMES) | (tracks["undetected_seconds"] <= _GRACE_SECONDS)


def _get_diagonals(boxes: np.ndarray) -> np.ndarray:
    return np.linalg.norm(get_box_sizes(boxes), axis=1).clip(min=1e-3)


def _get_log_aspect_ratios(boxes: np.ndarray) -> np.ndarray:
    log_widths, log_heights = np.log(get_box_sizes(boxes).clip(min=1e-3)).T
    return log_widths - log_heights
