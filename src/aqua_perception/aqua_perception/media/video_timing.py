"""Conversion of a video's timestamps to times that start at 0 and never decrease."""

import math

import av

_DECODE_ORDER_FORMATS = ("avi", "asf")  # these store no presentation timestamps
_MAX_REORDERED_FRAME_COUNT = 16  # the limit of H.264 and H.265
_MIN_STEP_FRACTION = 0.1  # of the frame interval
_MAX_CONTINUOUS_GAP_SECONDS = 10.0  # as in the ffmpeg program


def has_discontinuous_timestamps(container: av.container.InputContainer) -> bool:
    """Return whether the format, like MPEG-TS, may start between keyframes and consist of concatenated recordings."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


def get_max_gap_seconds(container: av.container.InputContainer) -> float:
    """Return the largest step between timestamps that is elapsed time, and not the start of another recording."""
    return _MAX_CONTINUOUS_GAP_SECONDS if has_discontinuous_timestamps(container) else math.inf


class FrameTimeline:
    """Assigns times to the decoded frames, or to the packets, of one video stream.

    Args:
        container: The container of the stream.
        time_base: The unit of the stream's timestamps, in seconds.
        frame_interval: The nominal time between frames, in seconds.
    """

    def __init__(self, container: av.container.InputContainer, time_base: float, frame_interval: float) -> None:
        self._should_use_dts = container.format.name in _DECODE_ORDER_FORMATS
        self._time_base = time_base
        self._frame_interval = frame_interval
        self._max_reorder_seconds = _MAX_REORDERED_FRAME_COUNT * frame_interval
        self._max_gap_seconds = max(get_max_gap_seconds(container), self._max_reorder_seconds)
        self._origin_seconds: float | None = None
        self._previous_timestamp: int | None = None
        self._time = -frame_interval

    def update(self, frame: av.VideoFrame | av.Packet) -> float:
        """Return the time of the next frame or packet, in seconds since the first."""
        timestamp = frame.dts if self._should_use_dts or isinstance(frame, av.Packet) else frame.pts
        if timestamp is None:
            self._time += self._frame_interval
        elif timestamp != self._previous_timestamp:
            self._time = self._compute_time(timestamp * self._time_base)
        self._previous_timestamp = timestamp
        return self._time

    def _compute_time(self, timestamp_seconds: float) -> float:
        nominal_time = self._time + self._frame_interval
        if self._origin_seconds is not None:
            time = timestamp_seconds - self._origin_seconds
            step = time - self._time
            if _MIN_STEP_FRACTION * self._frame_interval < step <= self._max_gap_seconds:
                return time
            # A stream that was remuxed from AVI has its timestamps in decoding order.
            if abs(step) <= self._max_reorder_seconds:
                return nominal_time
        self._origin_seconds = timestamp_seconds - nominal_time
        return nominal_time
