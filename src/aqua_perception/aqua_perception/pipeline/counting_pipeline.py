"""The per-frame counting logic that the `counter` node and surveys share."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from aqua_perception.core.clock import StreamClock
from aqua_perception.core.detections import Detections
from aqua_perception.core.frame import Frame
from aqua_perception.counting.alerts import Alert, create_built_in_alert
from aqua_perception.counting.camera_monitor import CameraMonitor
from aqua_perception.counting.counter import Counter, CountResult
from aqua_perception.counting.image_quality import CameraCondition
from aqua_perception.counting.settings import BUILT_IN_RULES, STALE_RULE
from aqua_perception.mapping.camera_view import CameraView
from aqua_perception.storage.recorder import CounterRecorder

FrameGetter = Callable[[], Frame | None]


class CountingPipeline:
    """Runs `Counter` and `CameraMonitor` on each frame, and returns tracks, counts and alert transitions.

    Not thread-safe.

    Args:
        counter: The counter to run.
        recorder: Persists the counter and its alerts. Default: nothing is written.
    """

    def __init__(self, counter: Counter, recorder: CounterRecorder | None = None) -> None:
        self.counter = counter
        self.camera_monitor = CameraMonitor(not counter.settings.fixed_camera, counter.regions)
        self._recorder = recorder
        self._clock = StreamClock()

    @property
    def active_alerts(self) -> Mapping[str, Alert]:
        """The active alerts, by rule."""
        return self.counter.alert_manager.active

    @property
    def is_stale(self) -> bool:
        """Whether the counts are only the last known values, because the input has stopped or is unusable."""
        if any(rule in self.active_alerts for rule in BUILT_IN_RULES):
            return True
        # A dark or blinded camera is as good as no input. A repeated image may be a photo, so it waits for its alert.
        is_frozen = self.camera_monitor.condition is CameraCondition.FROZEN
        return not is_frozen and self.camera_monitor.unusable_seconds >= self.counter.settings.stale_after

    def update(
        self,
        detections: Detections,
        stamp: float,
        arrival_time: float,
        view: CameraView | None = None,
        get_frame: FrameGetter = lambda: None,
        get_latest_frame: FrameGetter | None = None,
    ) -> CountResult:
        """Count one frame.

        Args:
            detections: The frame's detections.
            stamp: Its header stamp, or its time in a recording, in seconds.
            arrival_time: A monotonic time in seconds, which is used if stamps are zero, repeat or jump.
            view: The camera's pose and calibration, if known.
            get_frame: Returns the frame of `detections`, if available. It is called only if pixels are needed.
            get_latest_frame: Returns the camera's newest frame, for monitoring and snapshots. Default: `get_frame`.
        """
        counter = self.counter
        get_latest_frame = get_latest_frame or get_frame
        stream_time = self._clock.update(stamp, arrival_time)
        if stream_time.is_rewound:
            counter.rewind()

        transitions = self._monitor_camera(stream_time.time, get_latest_frame, view)
        if STALE_RULE in self.active_alerts:
            transitions.insert(0, create_built_in_alert(STALE_RULE, False, "detections are arriving"))
        counter.alert_manager.apply_transitions(transitions)

        previous_total = counter.total
        needs_image_motion = view is None and not counter.settings.fixed_camera
        result = counter.update(
            detections,
            stream_time.time,
            frame=get_frame() if needs_image_motion else None,
            view=view,
            is_image_valid=self.camera_monitor.condition.is_usable,
            is_stream_live=not self.camera_monitor.is_stalled,
        )
        transitions = self._record_alerts(transitions + result.alerts, get_latest_frame)
        if self._recorder and counter.total != previous_total:
            self._recorder.save_changes()  # before the total is published, so that a crash cannot lower it
        return replace(result, alerts=transitions)

    def handle_input_timeout(self) -> list[Alert]:
        """Raise the `stale` alert. Returns its transition, unless it is already active."""
        if STALE_RULE in self.active_alerts:
            return []
        self.counter.reset_holds()
        message = f"no detections for {self.counter.settings.stale_after:g} s"
        transitions = [create_built_in_alert(STALE_RULE, True, message)]
        self.counter.alert_manager.apply_transitions(transitions)
        return self._record_alerts(transitions, lambda: None)

    def _monitor_camera(self, time: float, get_frame: FrameGetter, view: CameraView | None) -> list[Alert]:
        frame = get_frame() if self.camera_monitor.is_sample_due(time) else None
        if frame is None:
            return []
        if self.counter.settings.fixed_camera:
            self.counter.set_image_size(frame.size)
        else:  # the tracks of a moving camera are rescaled with the frame or view of each detection array
            self.counter.regions.set_image_size(frame.size)
        self.camera_monitor.update(frame.decoded_image, time, view is not None and view.is_seabed_in_range)
        return self.camera_monitor.evaluate_alerts(self.active_alerts, self.counter.settings.camera_hold)

    def _record_alerts(self, transitions: list[Alert], get_frame: FrameGetter) -> list[Alert]:
        def get_image() -> np.ndarray | None:
            frame = get_frame()
            return frame.raw if frame else None

        return self._recorder.record_alerts(transitions, get_image) if self._recorder and transitions else transitions
