"""Counts the animals in one recording and fills in its result."""

import collections
from array import array
from fractions import Fraction
from typing import Any, TextIO

from aqua_perception.core.detections import Detections
from aqua_perception.counting.camera_monitor import CameraMonitor
from aqua_perception.counting.counter import Counter, CountResult
from aqua_perception.counting.settings import CounterSettings
from aqua_perception.mapping.animal_map import FULL_MAP_MESSAGE
from aqua_perception.models.appearance import AppearanceProfile
from aqua_perception.pipeline.counting_pipeline import CountingPipeline
from aqua_perception.pipeline.domain_monitor import DomainMonitor
from aqua_perception.sensors.seabed_diagnosis import diagnose_missing_seabed
from aqua_perception.survey.frame_gaps import find_frame_gaps
from aqua_perception.survey.map_builder import add_map_to_result
from aqua_perception.survey.quality_log import QualityLog
from aqua_perception.survey.readers import FrameRecord, RecordingReader
from aqua_perception.survey.results import RecordingResult
from aqua_perception.survey.track_recorder import TrackRecorder
from aqua_perception.survey.trajectory import CameraTrajectory

# An animal may appear in a single photo, so every detection is confirmed at once.
_PHOTO_SETTINGS = {"confirm_frames": 1, "confirm_time": 0, "confirm_evidence": 0, "fixed_camera": False}


class RecordingCounter:
    """Runs the counting pipeline on each frame, and records tracks, image quality and the camera trajectory.

    Args:
        settings: From `adapt_counter_settings`.
        result: Updated after each frame, so that it keeps the counts so far if processing fails.
        tracks_file: Receives the tracks as VIAME CSV.
        frame_rate: Nominal frames per second.
        is_surface: Whether the model is for a camera above water.
        raw_profile: The appearance of the model's raw training images, if it is known.
    """

    def __init__(
        self,
        settings: CounterSettings,
        result: RecordingResult,
        tracks_file: TextIO,
        frame_rate: Fraction,
        is_surface: bool,
        raw_profile: AppearanceProfile | None = None,
    ) -> None:
        self._result = result
        self._counter = Counter(settings)
        self._pipeline = CountingPipeline(self._counter)
        if is_surface:  # its photos are not counted as those of a fixed camera, but calm water is still not turbid
            self._pipeline.camera_monitor = CameraMonitor(is_underwater=False, regions=self._counter.regions)
        self._quality_log = QualityLog(
            self._pipeline.camera_monitor, result.low_quality_intervals, float(1 / frame_rate), result.is_photo_set
        )
        self._track_recorder = TrackRecorder(result.animals, tracks_file, frame_rate)
        self._trajectory = CameraTrajectory()
        self._domain_monitor = DomainMonitor(raw_profile)
        self._missing_seabed_counts = collections.Counter[str]()  # by reason
        self._frame_times = array("d")
        self._arrival_times = array("d")
        if settings.fixed_camera:
            result.notes.append(f"only objects that stay for {settings.dwell:.3g} s are counted")

    def count_frame(self, record: FrameRecord, detections: Detections) -> CountResult:
        """Process the next frame, and return the tracks in view and the counts so far."""
        if record.is_discontinuous:
            self._counter.rewind()
        count_result = self._pipeline.update(detections, record.time, record.time, record.view, lambda: record.frame)
        self._result.frame_count += 1
        self._result.duration_seconds = record.time
        self._frame_times.append(record.time)
        self._arrival_times.append(record.bag_time or record.time)
        self._quality_log.record_sample(record.time)
        self._track_recorder.add_frame(record, detections, count_result.tracks)
        self._trajectory.add_frame(record)
        if record.view and (reason := diagnose_missing_seabed(record.view)):
            self._missing_seabed_counts[reason] += 1
        self._domain_monitor.update(record.frame.decoded_image, record.time)
        return count_result

    def record_frame_gaps(self, trailing_seconds: float) -> None:
        """Record the intervals without frames, of which the last may be the `trailing_seconds` after the last frame."""
        if not self._frame_times:
            return
        for times in (self._frame_times, self._arrival_times):
            times.append(times[-1] + trailing_seconds)
        gaps = find_frame_gaps(self._frame_times, self._arrival_times)
        self._quality_log.record_gaps(gaps)
        if gaps:
            self._result.duration_seconds = max(self._result.duration_seconds, gaps[-1][1])

    def finalize_result(self) -> None:
        """Add the map and the image quality findings to the result, after the last frame."""
        add_map_to_result(self._result, self._counter.animal_map, self._trajectory.waypoints, self._counter.fixed_frame)
        if self._counter.animal_map.is_full:
            self._result.notes.append(FULL_MAP_MESSAGE)
        for reason, count in self._missing_seabed_counts.most_common():
            self._result.notes.append(f"in {count} of {self._result.frame_count} frames, {reason}")
        self._result.notes += self._quality_log.format_notes()
        domain_shift_note = self._domain_monitor.describe_shift()
        if domain_shift_note:
            self._result.notes.append(domain_shift_note)
        self._result.errors += self._quality_log.format_errors(self._result.duration_seconds)


def adapt_counter_settings(settings: CounterSettings, reader: RecordingReader, is_surface: bool) -> CounterSettings:
    """Return the counter settings for one recording.

    Unless the user has set them, `fixed_camera` is `is_surface`, and `dwell` is at most half of the recording's
    duration. For separate photos, the confirmation settings and `fixed_camera` are always overridden.
    """
    if reader.is_photo_set:
        return settings.model_copy(update=_PHOTO_SETTINGS)
    updates: dict[str, Any] = {}
    if "fixed_camera" not in settings.model_fields_set:
        updates["fixed_camera"] = is_surface
    if "dwell" not in settings.model_fields_set and updates.get("fixed_camera", settings.fixed_camera):
        updates["dwell"] = reader.measure_duration(max_seconds=2 * settings.dwell) / 2
    return settings.model_copy(update=updates)
