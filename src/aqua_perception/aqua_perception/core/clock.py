"""A monotonic time base for a stream whose stamps may be zero, repeat or jump."""

from typing import NamedTuple

_MAX_REORDER_SECONDS = 0.5  # a smaller step back is a message out of order
_MAX_STEP_SECONDS = 3600.0  # a larger step forward, beyond the time between arrivals, is a clock being set
_MIN_STEP_SECONDS = 1e-4  # a smaller step is a repeated stamp or a frame number


class StreamTime(NamedTuple):
    """A frame's time within its stream."""

    time: float  # seconds since the first frame; never decreases
    is_rewound: bool  # the stream restarted, as when a bag loops


class StreamClock:
    """Uses header stamps while they advance, and arrival times while they are zero, repeat or jump."""

    def __init__(self) -> None:
        self._time = 0.0
        self._previous_times: tuple[float, float] | None = None  # stamp and arrival time
        self._stamp_before_jump: float | None = None

    def update(self, stamp: float, arrival_time: float) -> StreamTime:
        """Return the time of the next frame.

        Args:
            stamp: The frame's header stamp, in seconds.
            arrival_time: A monotonic clock's value when the frame arrived, in seconds.
        """
        previous_stamp, previous_arrival_time = self._previous_times or (stamp, arrival_time)
        arrival_interval = arrival_time - previous_arrival_time
        stamp_before_jump = self._stamp_before_jump
        if not stamp and previous_stamp > _MAX_STEP_SECONDS:  # one unstamped frame among stamped ones
            stamp = previous_stamp
        elif stamp_before_jump is not None and abs(stamp - stamp_before_jump) < _MAX_STEP_SECONDS:
            previous_stamp = stamp  # the jump was a single wrong stamp

        step = stamp - previous_stamp
        is_rewound = step < -_MAX_REORDER_SECONDS
        is_jump = step > _MAX_STEP_SECONDS + arrival_interval
        if abs(step) < _MIN_STEP_SECONDS or is_rewound or is_jump:
            self._time += arrival_interval
        else:
            self._time += max(step, 0)
        self._previous_times = (stamp if is_rewound else max(stamp, previous_stamp), arrival_time)
        self._stamp_before_jump = previous_stamp if is_jump else None
        return StreamTime(self._time, is_rewound)
