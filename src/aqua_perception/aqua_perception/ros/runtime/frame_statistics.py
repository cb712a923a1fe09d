"""A node's frame rate, latency and errors over a sliding window."""

import math
import statistics
import time
from collections import deque
from typing import NamedTuple

_WINDOW_SECONDS = 5.0
_MAX_SAMPLE_COUNT = 2000
_MIN_SPAN_SECONDS = 1e-9  # avoids a division by zero

# The stream counts as stopped once both of these have passed since the last frame.
_STOPPED_AFTER_SECONDS = 2.0
_STOPPED_AFTER_INTERVALS = 3


class Throughput(NamedTuple):
    """Recent performance. Both values are 0 if frames have stopped."""

    rate_hz: float = 0.0
    latency_ms: float = 0.0  # median time from a frame's arrival to the end of its processing


class _LatencySample(NamedTuple):
    end_time: float
    latency_seconds: float


class FrameStatistics:
    """Counts processed and failed frames. One thread may record while another reads."""

    def __init__(self) -> None:
        self.processed_count = 0
        self.failed_count = 0
        self._last_error = ""
        self._last_error_time = -math.inf
        self._samples: deque[_LatencySample] = deque(maxlen=_MAX_SAMPLE_COUNT)

    @property
    def recent_error(self) -> str | None:
        """The latest error message, if it was recorded within the window."""
        return self._last_error if time.monotonic() - self._last_error_time < _WINDOW_SECONDS else None

    def record_success(self, arrival_time: float) -> None:
        """Record the completion of a frame that arrived at `arrival_time`, a `time.monotonic` value."""
        now = time.monotonic()
        self.processed_count += 1
        self._samples.append(_LatencySample(now, now - arrival_time))

    def record_failure(self, error_message: str) -> None:
        """Record a frame that was dropped because of an error."""
        self.failed_count += 1
        self._last_error = error_message
        self._last_error_time = time.monotonic()

    def compute_throughput(self) -> Throughput:
        """Return the frame rate and latency within the window."""
        now = time.monotonic()
        samples = [sample for sample in self._samples.copy() if now - sample.end_time < _WINDOW_SECONDS]
        if not samples:
            return Throughput()
        if len(samples) == 1:
            rate_hz = 1 / _WINDOW_SECONDS
        else:
            span_seconds = samples[-1].end_time - samples[0].end_time
            rate_hz = (len(samples) - 1) / max(span_seconds, _MIN_SPAN_SECONDS)
        if now - samples[-1].end_time > max(_STOPPED_AFTER_SECONDS, _STOPPED_AFTER_INTERVALS / rate_hz):
            return Throughput()
        return Throughput(rate_hz, 1000 * statistics.median(sample.latency_seconds for sample in samples))
