"""Tracks the condition of a camera over time, for diagnostics, alerts, the `stale` flag and survey reports."""

import math
from collections.abc import Container

import cv2
import numpy as np

from aqua_perception.counting.alerts import Alert, create_built_in_alert
from aqua_perception.counting.image_quality import CameraCondition, classify_exposure, classify_underwater_visibility
from aqua_perception.counting.regions import Regions
from aqua_perception.counting.settings import CAMERA_RULES

_FIXED_CAMERA_PERIOD_SECONDS = 0.5
_UNDERWATER_PERIOD_SECONDS = 1.0
_SAMPLE_SIZE = (384, 216)  # pixels taken from each image, without interpolation
_GRID_SIZE = (96, 54)  # each cell is the mean of 4x4 samples
_ROWS_WITHOUT_CLOCK = slice(26, -26)  # cameras burn the time into the top or bottom eighth
_PERSISTENCE_SECONDS = 2.0 - 0.1  # with a tolerance for sampling jitter
_MIN_LIVE_CHANGES = 3
_MAX_KEYFRAME_DIFFERENCE = 32  # levels by which a lossy encoder's keyframe changes a sample
_MAX_KEYFRAME_SECONDS = 3.0  # until the encoder repeats one image again


class FreezeDetector:
    """Detects a stream that repeats one image. Sensor noise prevents that in a live camera.

    A lossy encoder changes a repeated image slightly at each keyframe, so a small, brief change does not end a freeze.
    """

    def __init__(self) -> None:
        self.change_count = 0
        self._change_time = 0.0
        self._repeat_time = -math.inf
        self._samples: np.ndarray | None = None

    def update(self, samples: np.ndarray, time: float) -> float:
        """Return the seconds for which `samples` have not changed."""
        difference = math.inf if self._samples is None else cv2.norm(samples, self._samples, cv2.NORM_INF)
        self._samples = samples
        if difference == 0:
            self._repeat_time = time
        elif not self._is_keyframe(difference, time):
            self._change_time = time
            self.change_count += 1
        return time - self._change_time

    def _is_keyframe(self, difference: float, time: float) -> bool:
        was_frozen = self._repeat_time - self._change_time >= _PERSISTENCE_SECONDS
        is_brief = time - self._repeat_time <= _MAX_KEYFRAME_SECONDS
        return was_frozen and is_brief and difference <= _MAX_KEYFRAME_DIFFERENCE


class CameraMonitor:
    """Samples a stream's images and classifies them. One thread may update it while another reads its properties.

    Args:
        is_underwater: Also check for dim, turbid and blurred images. A calm pond has no detail either, so those
            checks do not apply to a fixed camera.
        regions: The part of the image whose exposure is checked. Default: the whole image.
    """

    def __init__(self, is_underwater: bool, regions: Regions | None = None) -> None:
        self.condition = CameraCondition.OK  # of the latest sample
        self.description = ""  # of `condition`, for messages
        self.sample_time = -math.inf
        self.unchanged_seconds = 0.0  # before the latest sample
        self._is_underwater = is_underwater
        self.period_seconds = _UNDERWATER_PERIOD_SECONDS if is_underwater else _FIXED_CAMERA_PERIOD_SECONDS
        self._regions = regions or Regions({}, {})
        self._freeze_detector = FreezeDetector()
        self._cell_mask: np.ndarray | None = None
        self._degraded_start_time = math.inf
        self._unusable_start_time = math.inf
        self._recovery_times: dict[str, float] = {}  # by rule: when the condition of an active alert ended

    @property
    def is_stalled(self) -> bool:
        """Whether a stream that was live is frozen. A photo that is played repeatedly never was live."""
        return self.condition is CameraCondition.FROZEN and self._freeze_detector.change_count >= _MIN_LIVE_CHANGES

    @property
    def persistent_condition(self) -> CameraCondition:
        """The current condition if the images have been degraded for two seconds, otherwise OK."""
        is_persistent = self.sample_time - self._degraded_start_time >= _PERSISTENCE_SECONDS
        return self.condition if is_persistent or self.condition is CameraCondition.FROZEN else CameraCondition.OK

    @property
    def unusable_seconds(self) -> float:
        """The duration of the current run of unusable samples, or 0."""
        return max(0, self.sample_time - self._unusable_start_time)

    def is_sample_due(self, time: float) -> bool:
        """Return whether `update` should be called at `time` seconds."""
        return time - self.sample_time >= self.period_seconds

    def update(self, image: np.ndarray, time: float, is_seabed_in_range: bool = False) -> None:
        """Classify the raw BGR `image` at `time` seconds. It may have a reduced resolution.

        If `is_seabed_in_range`, an image without contrast cannot be open water, so it is unusable.
        """
        mismatch = self._regions.describe_mismatch()
        condition = CameraCondition.MISALIGNED if mismatch else self._classify_image(image, time)
        if condition is CameraCondition.TURBID and is_seabed_in_range:
            condition = CameraCondition.OBSCURED
        self.description = mismatch or f"the image is {condition.value}"
        # Conditions that alternate, as when a covered lens darkens, are timed as one.
        is_degraded = condition is not CameraCondition.OK
        self._degraded_start_time = min(self._degraded_start_time, time) if is_degraded else math.inf
        self._unusable_start_time = math.inf if condition.is_usable else min(self._unusable_start_time, time)
        self.condition = condition
        self.sample_time = time

    def evaluate_alerts(self, active_rules: Container[str], hold_seconds: float) -> list[Alert]:
        """Return the camera alerts that the latest sample raises or clears. A change must last `hold_seconds`."""
        current_rule = self.condition.alert_rule
        is_unreported = current_rule is not None and current_rule not in active_rules
        transitions = []
        for rule in CAMERA_RULES:
            if rule == current_rule or rule not in active_rules:
                self._recovery_times.pop(rule, None)
                continue
            recovery_time = self._recovery_times.setdefault(rule, self.sample_time)
            if self.sample_time - recovery_time >= hold_seconds and not is_unreported:
                message = f"the camera is no longer {rule.removeprefix('camera_')}"
                transitions.append(create_built_in_alert(rule, False, message))
        if current_rule and is_unreported and self.unusable_seconds >= hold_seconds:
            transitions.append(create_built_in_alert(current_rule, True, self.description))
        return transitions

    def _classify_image(self, image: np.ndarray, time: float) -> CameraCondition:
        samples = cv2.resize(image, _SAMPLE_SIZE, interpolation=cv2.INTER_NEAREST)
        self.unchanged_seconds = self._freeze_detector.update(samples[_ROWS_WITHOUT_CLOCK], time)
        cells = cv2.resize(cv2.cvtColor(samples, cv2.COLOR_BGR2GRAY), _GRID_SIZE, interpolation=cv2.INTER_AREA)
        if self._cell_mask is None:
            self._cell_mask = self._regions.rasterize(_GRID_SIZE)
        if not self._cell_mask.any():
            return CameraCondition.MISALIGNED

        visibility = classify_underwater_visibility(image) if self._is_underwater else CameraCondition.OK
        if not visibility.is_usable:
            return visibility
        exposure = classify_exposure(cells[self._cell_mask])
        is_open_water = self._is_underwater and exposure is CameraCondition.BLANK  # which `visibility` reports
        if not exposure.is_usable and not is_open_water:
            return exposure
        return CameraCondition.FROZEN if self.unchanged_seconds >= _PERSISTENCE_SECONDS else visibility
