"""Records the camera's condition over a recording, and decides whether too much of it is unusable."""

from collections import Counter

from aqua_perception.counting.camera_monitor import CameraMonitor
from aqua_perception.counting.image_quality import CameraCondition
from aqua_perception.survey.formatting import format_intervals

Interval = tuple[float, float]  # start and end, in seconds

_MAX_TITLE_SECONDS = 10.0  # an unusable interval this short at either end is a title card or credits
_MAX_FADE_SECONDS = 2.5  # an unusable interval this short is a fade between scenes
_MAX_UNUSABLE_FRACTION = 0.1
_MAX_UNUSABLE_SECONDS = 30.0
_MAX_FRACTION_WITH_TITLES = 0.5


class QualityLog:
    """Collects the samples of a `CameraMonitor`.

    Args:
        monitor: The monitor that the counting pipeline updates.
        low_quality_intervals: The list in which the intervals with any condition other than OK are recorded.
        frame_interval: Seconds from one frame to the next. It is 1 for photos, whose times are their indices.
        is_photo_set: Whether the frames are separate photos, which have no titles or fades.
    """

    def __init__(
        self, monitor: CameraMonitor, low_quality_intervals: list[Interval], frame_interval: float, is_photo_set: bool
    ) -> None:
        self._monitor = monitor
        self._frame_interval = frame_interval
        self._sample_interval = max(monitor.period_seconds, frame_interval)
        self._is_photo_set = is_photo_set
        self._low_quality_intervals = low_quality_intervals
        self._unusable_intervals: list[Interval] = []
        self._gaps: list[Interval] = []
        self._unusable_descriptions: dict[str, None] = {}  # an ordered set
        self._has_failed = False  # in another way than by showing one image from the start
        self._sample_counts = Counter[CameraCondition]()
        self._sample_time = monitor.sample_time
        self._previous_condition = CameraCondition.OK

    def record_sample(self, time: float) -> None:
        """Record the monitor's sample, if it took one for the frame at `time` seconds of the recording."""
        monitor = self._monitor
        if monitor.sample_time == self._sample_time:
            return
        condition = monitor.condition
        interval = (max(0, time - monitor.unchanged_seconds), time + self._sample_interval)
        if condition is not CameraCondition.OK:
            _add_interval(self._low_quality_intervals, interval, self._previous_condition is not CameraCondition.OK)
        if not condition.is_usable:
            _add_interval(self._unusable_intervals, interval, not self._previous_condition.is_usable)
            self._unusable_descriptions[monitor.description] = None
            self._has_failed |= condition is not CameraCondition.FROZEN or monitor.is_stalled
        self._sample_counts[condition] += 1
        self._sample_time = monitor.sample_time
        self._previous_condition = condition

    def record_gaps(self, gaps: list[Interval]) -> None:
        """Record the intervals that have no frames as unusable. Call this once, after the last sample."""
        if not gaps:
            return
        self._gaps = gaps
        self._has_failed = True
        self._unusable_descriptions["frames are missing"] = None
        for intervals in (self._low_quality_intervals, self._unusable_intervals):
            unmerged_intervals = sorted(intervals + gaps)
            intervals.clear()
            for interval in unmerged_intervals:
                _add_interval(intervals, interval, is_continuation=False)

    def format_notes(self) -> list[str]:
        """Return a note for each condition that occurred, and one for the gaps."""
        notes = [
            f"in {count} of {self._sample_counts.total()} samples the image is {condition.value}"
            for condition, count in self._sample_counts.items()
            if condition is not CameraCondition.OK
        ]
        if self._gaps:
            notes.append(f"frames are missing in {format_intervals(self._gaps, self._is_photo_set)}")
        return notes

    def format_errors(self, last_frame_time: float) -> list[str]:
        """Return an error if a substantial part of the recording is unusable, or if no sample is of good quality."""
        end_time = max(last_frame_time + self._frame_interval, self._sample_interval)
        intervals = [(start, min(end, end_time)) for start, end in self._unusable_intervals]
        is_one_photo = end_time <= _MAX_TITLE_SECONDS and not self._has_failed
        if is_one_photo and intervals:
            return []
        if _is_substantial(intervals, end_time, has_titles=not self._is_photo_set):
            listed_intervals = format_intervals(intervals, self._is_photo_set)
            return [f"nothing can be counted in {listed_intervals}: {'; '.join(self._unusable_descriptions)}"]
        if self._sample_counts and CameraCondition.OK not in self._sample_counts:
            main_condition, _ = self._sample_counts.most_common(1)[0]
            return [f"the recording has no usable view: the image is {main_condition.value}"]
        return []


def _add_interval(intervals: list[Interval], interval: Interval, is_continuation: bool) -> None:
    start, end = interval
    while intervals and (is_continuation or intervals[-1][1] > start):
        previous_start, previous_end = intervals.pop()
        start = min(start, previous_start)
        end = max(end, previous_end)
        is_continuation = False
    intervals.append((start, end))


def _is_substantial(intervals: list[Interval], end_time: float, has_titles: bool) -> bool:
    if sum(end - start for start, end in intervals) > _MAX_FRACTION_WITH_TITLES * end_time:
        return True
    outage_seconds = 0.0
    for start, end in intervals:
        is_title = end <= _MAX_TITLE_SECONDS or start >= end_time - _MAX_TITLE_SECONDS
        is_at_edge = start <= _MAX_FADE_SECONDS or end >= end_time - _MAX_FADE_SECONDS
        is_edit = end - start <= _MAX_FADE_SECONDS or (is_title and is_at_edge)
        if not (has_titles and is_edit):
            outage_seconds += end - start
    return outage_seconds > min(_MAX_UNUSABLE_FRACTION * end_time, _MAX_UNUSABLE_SECONDS)
