"""Operations on track tables that both trackers use.

A track table is a structured array with at least the fields of `COMMON_TRACK_FIELDS`.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from aqua_perception.core.detections import MAX_DETECTIONS, Detections

MAX_TRACKS = 2 * MAX_DETECTIONS
GRACE_FRAMES = 3  # a track that was missed in no more frames is still visible
TIME_TOLERANCE_SECONDS = 1e-6
COMMON_TRACK_FIELDS: list[tuple] = [
    ("box", float, 4),  # xyxy
    ("score", float),
    ("class_id", int),
    ("id", int),  # 0 until the track is confirmed
    ("hit_count", int),
    ("miss_count", int),  # consecutive frames without a detection
]


def create_tracks(detections: Detections, dtype: np.dtype) -> np.ndarray:
    """Return a track table with one unconfirmed track per detection. Fields other than the common ones are zero."""
    tracks = np.zeros(len(detections), dtype)
    tracks["box"] = detections.boxes
    tracks["score"] = detections.scores
    tracks["class_id"] = detections.class_ids
    tracks["hit_count"] = 1
    return tracks


def get_confirmed_detections(tracks: np.ndarray, classes: tuple[str, ...]) -> Detections:
    """Return the confirmed tracks of a table as detections with `track_ids`."""
    confirmed = tracks[tracks["id"] > 0]
    return Detections(confirmed["box"], confirmed["score"], confirmed["class_id"], classes, confirmed["id"])


def get_unmatched_detections(detections: Detections, matched_indices: np.ndarray) -> Detections:
    """Return the detections whose index is not in `matched_indices`."""
    is_unmatched = np.ones(len(detections), bool)
    is_unmatched[matched_indices] = False
    return detections[is_unmatched]


def solve_gated_assignment(
    costs: np.ndarray, is_allowed: np.ndarray, unmatched_cost: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and column indices of the minimum-cost matching that uses allowed pairs only.

    Args:
        costs: The cost (N, M) of each pair.
        is_allowed: The gate (N, M).
        unmatched_cost: The cost of leaving a pair unmatched. Default: just above the highest allowed cost.
    """
    if unmatched_cost is None:
        unmatched_cost = costs[is_allowed].max(initial=0) + 0.1
    rows, columns = linear_sum_assignment(np.where(is_allowed, costs, unmatched_cost))
    is_matched = is_allowed[rows, columns]
    return rows[is_matched], columns[is_matched]
