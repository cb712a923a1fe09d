"""Measurement of a function's latency."""

import itertools
import statistics
import time
from collections.abc import Callable

_WARM_UP_CALL_COUNT = 2
_MIN_TIMED_CALL_COUNT = 5


def measure_median_ms(function: Callable[[int], object], seconds: float = 1.0) -> float:
    """Return the median duration of a call to `function` in milliseconds, excluding warm-up calls.

    Args:
        function: Receives the index of the call, starting at 0.
        seconds: The minimum duration of the measurement.
    """
    for call_index in range(_WARM_UP_CALL_COUNT):
        function(call_index)
    call_indices = itertools.count(_WARM_UP_CALL_COUNT)
    timestamps = [time.perf_counter()]
    while len(timestamps) <= _MIN_TIMED_CALL_COUNT or timestamps[-1] - timestamps[0] < seconds:
        function(next(call_indices))
        timestamps.append(time.perf_counter())
    return 1000 * statistics.median(end - start for start, end in itertools.pairwise(timestamps))
