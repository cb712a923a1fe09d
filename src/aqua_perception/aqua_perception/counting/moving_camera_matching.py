"""Matches a moving camera's detections to its tracks."""

import numpy as np
from scipy.spatial.distance import cdist

from aqua_perception.core.box_ops import compute_iou_matrix, get_box_centers, get_box_sizes
from aqua_perception.core.detections import Detections
from aqua_perception.counting.association import solve_gated_assignment

# Costs are distances in box lengths.
_MAX_COST = 1.2
_UNMATCHED_COST = _MAX_COST + 0.4
_SUDDEN_STOP_COST = 0.5
_SIZE_CHANGE_WEIGHT = 0.5
_CLASS_CHANGE_COST = 0.3
_CLASS_CHANGE_MIN_IOU = 0.5
_UNCONFIRMED_PENALTY = 0.15
_PENALTY_PER_MISS = 0.02
_MAX_PENALIZED_MISSES = 10

_MAX_VOTING_BOXES = 12
_MIN_VOTES = 3
_VOTE_MAX_LOG_SIZE_RATIO = 0.25
_VOTE_RADIUS = 0.3  # box lengths


def match_detections(tracks: np.ndarray, detections: Detections) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the matched tracks and of their detections.

    If most boxes stay unmatched, the camera may have moved abruptly, so a common translation is tried as well.
    """
    matching = _match_with_offset(tracks, detections, np.zeros(2))
    was_detected = tracks["miss_count"] == 0
    if 2 * len(matching[0]) > min(was_detected.sum(), len(detections)):
        return matching
    offset = _vote_for_translation(tracks[was_detected], detections)
    if offset is None:
        return matching
    translated_matching = _match_with_offset(tracks, detections, offset)
    return translated_matching if len(translated_matching[0]) > len(matching[0]) else matching


def _match_with_offset(tracks: np.ndarray, detections: Detections, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    predicted_boxes = tracks["box"] + np.tile(offset, 2)
    track_lengths = _get_mean_sides(predicted_boxes)[:, None]
    detection_lengths = _get_mean_sides(detections.boxes)
    lengths = np.maximum(track_lengths, detection_lengths)
    detection_centers = get_box_centers(detections.boxes)

    # A vehicle can stop as abruptly as it starts, so a track may also be where it was last detected.
    moving_costs = cdist(get_box_centers(predicted_boxes), detection_centers) / lengths
    stopped_costs = cdist(get_box_centers(tracks["detected_box"]), detection_centers) / lengths + _SUDDEN_STOP_COST
    costs = np.minimum(moving_costs, stopped_costs)
    costs += _SIZE_CHANGE_WEIGHT * np.abs(np.log(track_lengths / detection_lengths))

    is_overlapping = compute_iou_matrix(predicted_boxes, detections.boxes) >= _CLASS_CHANGE_MIN_IOU
    class_change_costs = np.where(is_overlapping, _CLASS_CHANGE_COST, _MAX_COST)
    costs += np.where(tracks["class_id"][:, None] != detections.class_ids, class_change_costs, 0)

    # The penalties break ties in favour of confirmed and recently detected tracks.
    penalties = np.where(tracks["id"] == 0, _UNCONFIRMED_PENALTY, 0)
    penalties += _PENALTY_PER_MISS * tracks["miss_count"].clip(max=_MAX_PENALIZED_MISSES)
    return solve_gated_assignment(costs + penalties[:, None], costs < _MAX_COST, _UNMATCHED_COST)


def _vote_for_translation(tracks: np.ndarray, detections: Detections) -> np.ndarray | None:
    """Return the translation (2,) that moves most tracks onto a box of their class and size, if enough agree."""
    tracks = tracks[np.argsort(-tracks["score"])[:_MAX_VOTING_BOXES]]
    detections = detections[np.argsort(-detections.scores)[:_MAX_VOTING_BOXES]]
    lengths = _get_mean_sides(tracks["box"])
    has_same_size = np.abs(np.log(lengths[:, None] / _get_mean_sides(detections.boxes))) < _VOTE_MAX_LOG_SIZE_RATIO
    has_same_class = tracks["class_id"][:, None] == detections.class_ids
    rows, columns = np.nonzero(has_same_size & has_same_class)

    translations = get_box_centers(detections.boxes)[columns] - get_box_centers(tracks["box"])[rows]
    is_agreeing = np.linalg.norm(translations[:, None] - translations, axis=2) < _VOTE_RADIUS * lengths[rows]
    vote_counts = is_agreeing.sum(1)
    if vote_counts.max(initial=0) < max(_MIN_VOTES, min(len(tracks), len(detections)) / 2):
        return None
    return translations[is_agreeing[vote_counts.argmax()]].mean(0)


def _get_mean_sides(boxes: np.ndarray) -> np.ndarray:
    return get_box_sizes(boxes).mean(1).clip(min=1e-3)
