"""Counting a live stream: everything that the `counter` node decides."""

import logging
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from aqua_perception.core.detections import Detections
from aqua_perception.core.frame import Frame
from aqua_perception.counting.alerts import Alert
from aqua_perception.counting.counter import Counter, CountResult
from aqua_perception.counting.settings import CAMERA_RULES, CalibrationSettings, CounterSettings, SensorTopicSettings
from aqua_perception.errors import AquaError
from aqua_perception.mapping.animal_map import FULL_MAP_MESSAGE
from aqua_perception.mapping.camera_view import CameraView
from aqua_perception.pipeline.counting_pipeline import CountingPipeline
from aqua_perception.pipeline.label_map import LabelMap
from aqua_perception.sensors.headers import Message, get_stamp_seconds
from aqua_perception.sensors.images import LazyFrame
from aqua_perception.sensors.localization_error import LocalizationError
from aqua_perception.sensors.localizer import Localizer
from aqua_perception.sensors.pending_frames import PendingFrame, PendingFrameQueue
from aqua_perception.sensors.seabed_diagnosis import diagnose_missing_seabed
from aqua_perception.storage.recorder import CounterRecorder

_log = logging.getLogger(__name__)
_MAP_INPUT_SETTINGS = (*SensorTopicSettings.model_fields, *CalibrationSettings.model_fields, "camera_mount")


class ImageLookup(NamedTuple):
    """Access to the camera's recent images."""

    find_match: Callable[[Message], LazyFrame | None]  # by header
    get_latest: Callable[[], LazyFrame | None]


class StampedDetections(NamedTuple):
    """One frame's detections and their header."""

    header: Message
    detections: Detections


class LiveCounter:
    """Queues detections until they are localized, counts and records them, and detects missing input.

    Not thread-safe.

    Args:
        settings: The counter's parameters.
        namespace: The camera's ROS namespace.
        restart_directory: Where the state survives a crash if there is no `state_folder`.
        localizer: The sensor buffers, which the caller fills. None for a fixed camera.
        images: The camera's recent images.
        is_respawn: Whether this process replaces one that crashed.
        export_directory: Where results are exported if there is no `state_folder`. Empty for the default directory.

    Attributes:
        localization_error: Why the last frame had no pose, or None if it had one.
    """

    def __init__(
        self,
        settings: CounterSettings,
        namespace: str,
        restart_directory: Path | None,
        localizer: Localizer | None,
        images: ImageLookup,
        is_respawn: bool = False,
        export_directory: str = "",
    ) -> None:
        self.counter = Counter(settings)
        self.recorder = CounterRecorder(self.counter, namespace, restart_directory, export_directory)
        self.pipeline = CountingPipeline(self.counter, self.recorder)
        self.localization_error: LocalizationError | None = None
        self.has_counted_frames = False
        self._has_localized_frames = False
        self._latest_view: CameraView | None = None
        if localizer and not self.counter.get_map_snapshot().is_empty:  # a resumed map keeps its frame
            localizer.fixed_frame = self.counter.fixed_frame
        self._images = images
        self._has_localizer = localizer is not None
        self._queue = PendingFrameQueue[StampedDetections](localizer)
        self._label_map = LabelMap({})
        self._is_starting = not is_respawn
        self._input_time = time.monotonic()

    @property
    def has_timed_out(self) -> bool:
        """Whether no frame has been counted for `stale_after` seconds."""
        return time.monotonic() - self._input_time > self.counter.settings.stale_after

    @property
    def needs_positions(self) -> bool:
        """Whether a missing pose is a problem: a map input is configured, a rule uses the map, or there were poses."""
        settings = self.counter.settings
        has_map_rule = any(rule.uses_map for rule in settings.alerts.values())
        has_map_input = any(getattr(settings, name) for name in _MAP_INPUT_SETTINGS)
        return self._has_localized_frames or has_map_rule or has_map_input

    @property
    def has_position(self) -> bool:
        """Whether the last frame had a pose."""
        return self._has_localizer and self.has_counted_frames and self.localization_error is None

    def reset_timeout(self) -> None:
        """Restart the input timeout."""
        self._input_time = time.monotonic()

    def update_settings(self, settings: CounterSettings) -> None:
        """Apply new parameters. Raises `AquaError` if a changed `wanted` names a class that the detector lacks."""
        if settings.wanted != self.counter.settings.wanted:
            self._label_map.validate_target_classes(settings)
        self.counter.update_settings(settings)

    def set_labels(self, label_map: LabelMap) -> None:
        """Apply the detector's class list. Raises `AquaError` if a run starts without a class of `wanted`."""
        try:
            self.counter.add_classes(label_map.class_names)
        except AquaError as error:
            _log.warning("ignoring label_info: %s", error)
            return
        self._label_map = label_map
        for message in label_map.describe_unmatched_rules(self.counter.settings, include_bundled=True):
            _log.warning("%s", message)
        if self._is_starting:  # a later model swap must not end a dive, so it only causes a warning
            self._is_starting = False
            label_map.validate_target_classes(self.counter.settings)

    def add_detections(self, header: Message, detections: Detections, arrival_time: float) -> None:
        """Queue one frame's detections, which arrived at the `time.monotonic` value `arrival_time`."""
        image = self._find_image(header) or self._images.get_latest()
        frame = PendingFrame(
            payload=StampedDetections(header, self._label_map.rename_classes(detections)),
            frame_id=header.frame_id,
            stamp=get_stamp_seconds(header),
            arrival_time=arrival_time,
            image_size=image.read_size() if image and self._has_localizer else None,
        )
        self._queue.add_frame(frame)

    def pop_ready_frames(self) -> Iterator[PendingFrame[StampedDetections]]:
        """Yield the queued frames that are ready for `count_frame`."""
        return self._queue.pop_ready_frames(time.monotonic(), self.counter.settings)

    def count_frame(self, frame: PendingFrame[StampedDetections]) -> CountResult:
        """Count a frame from `pop_ready_frames`."""
        header, detections = frame.payload
        self.localization_error = frame.error
        self._latest_view = frame.view
        result = self.pipeline.update(
            detections,
            frame.stamp,
            frame.arrival_time,
            frame.view,
            get_frame=partial(_decode_frame, self._find_image(header)),
            get_latest_frame=partial(_decode_frame, self._images.get_latest()),
        )
        self.reset_timeout()
        self.has_counted_frames = True
        self._has_localized_frames |= frame.view is not None
        return result

    def run_maintenance(self) -> list[Alert]:
        """Check the input timeout and save changes. Call this periodically, and publish the returned transitions."""
        transitions = self.pipeline.handle_input_timeout() if self.has_timed_out else []
        self.recorder.save_changes()
        return transitions

    def reset_totals(self) -> Path | None:
        """Export the results, then reset the counter. Returns the path of the map's CSV, or else of the totals.

        Raises:
            AquaError: If the results cannot be written. The counter is then unchanged.
        """
        paths = self.recorder.export_results()
        self.counter.reset()
        self.recorder.flush()
        return paths[-1] if paths else None

    def get_warnings(self) -> list[str]:
        """Return the current problems of the camera, the map, the parameters and the storage."""
        settings = self.counter.settings
        warnings = [alert.message for rule, alert in self.pipeline.active_alerts.items() if rule in CAMERA_RULES]
        if not self.pipeline.camera_monitor.persistent_condition.is_usable:
            warnings.append(self.pipeline.camera_monitor.description)
        if self.counter.animal_map.is_full:
            warnings.append(FULL_MAP_MESSAGE)
        if self._latest_view and (reason := diagnose_missing_seabed(self._latest_view)):
            warnings.append(reason)
        warnings += self._label_map.describe_unmatched_rules(settings, include_bundled=False)
        try:
            self._label_map.validate_target_classes(settings)
        except AquaError as error:
            warnings.append(str(error))
        return warnings + self.recorder.get_warnings()

    def _find_image(self, header: Message) -> LazyFrame | None:
        return self._images.find_match(header) if get_stamp_seconds(header) else None


def _decode_frame(image: LazyFrame | None) -> Frame | None:
    try:
        return image.get_frame() if image else None
    except AquaError:  # the detector reports invalid images, and counting continues without them
        return None
