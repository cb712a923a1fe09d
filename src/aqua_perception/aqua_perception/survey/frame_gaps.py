"""Finds the intervals in which a recording has no frames although its frame rate requires some."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import median_filter

_MIN_GAP_SECONDS = 2.5
_MIN_GAP_RATIO = 5  # of a gap to the local frame interval
_MEDIAN_WINDOW_LENGTH = 9  # frame intervals; a longer run of large intervals is a lower frame rate
_MIN_BURST_GAP_COUNT = 3
_MAX_BURST_PERIOD_SPREAD = 0.1  # a fraction of the period


def find_frame_gaps(times: Sequence[float], arrival_times: Sequence[float]) -> list[tuple[float, float]]:
    """Return the start and end of each gap, in seconds. A time-lapse of single frames or of bursts has none.

    Args:
        times: The time of each frame in the recording, in seconds.
        arrival_times: When each frame was recorded, in seconds. A step in `times` alone is a clock adjustment.
    """
    intervals = np.diff(times)
    local_intervals = median_filter(intervals, _MEDIAN_WINDOW_LENGTH, mode="mirror")
    elapsed_seconds = np.minimum(intervals, np.diff(arrival_times))
    indices = np.flatnonzero(elapsed_seconds > np.maximum(_MIN_GAP_SECONDS, _MIN_GAP_RATIO * local_intervals))
    gaps = [(float(times[index] + local_intervals[index]), float(times[index + 1])) for index in indices.tolist()]
    return [] if _is_periodic(gaps) else gaps


def _is_periodic(gaps: list[tuple[float, float]]) -> bool:
    if len(gaps) < _MIN_BURST_GAP_COUNT:
        return False
    periods = np.diff(gaps, axis=0)
    return bool(np.ptp(periods) <= _MAX_BURST_PERIOD_SPREAD * periods.min())
