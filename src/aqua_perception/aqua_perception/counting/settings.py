"""The settings of counting, grouped by concern. `CounterSettings` combines the groups under flat names."""

import math
import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator
from typing_extensions import Self

from aqua_perception.counting.regions import MAX_POLYGONS, Polygon
from aqua_perception.mapping.camera_view import MAX_RANGE
from aqua_perception.utils.settings import CASE_INSENSITIVE, Settings

STALE_RULE = "stale"
DARK_RULE = "camera_dark"
BLINDED_RULE = "camera_blinded"
FROZEN_RULE = "camera_frozen"
CAMERA_RULES = (DARK_RULE, BLINDED_RULE, FROZEN_RULE)
BUILT_IN_RULES = (STALE_RULE, *CAMERA_RULES)
MAX_RULES = 50
DEFAULT_FIXED_FRAME = "odom"
_MAX_MOUNT_OFFSET = 100.0  # metres
_NULLABLE_FIELDS = ("ponds", "masks", "state_folder", "webhook")
_THRESHOLD_RULE_KEYS = ("margin", "hold", "cool_down")

Severity = Literal["info", "warning", "error"]


class AlertRule(Settings):
    """The condition that raises one alert."""

    class_id: str = Field("", description="The class to evaluate; empty for the sum of all classes.")
    count: Annotated[Literal["visible", "total", "density", "distance", "each"], CASE_INSENSITIVE] = Field(
        "visible", description="The metric: visible, total, density or distance; each raises one alert per object."
    )
    threshold: int | float = Field(ge=0, le=1_000_000_000, description="The metric's value that raises the alert.")
    margin: Annotated[float, Field(ge=0, le=1e9)] | Annotated[Literal["auto"], CASE_INSENSITIVE] = Field(
        "auto", description="The hysteresis for clearing; auto is 0 for counts, else a tenth of the threshold."
    )
    hold: float = Field(
        1.0, ge=0, le=86_400, description="Seconds that a change must last to raise or clear the alert."
    )
    cool_down: float = Field(10.0, ge=0, le=86_400, description="Seconds before a cleared alert can be raised again.")
    severity: Annotated[Severity, CASE_INSENSITIVE] = Field("warning", description="The severity of the rule's alerts.")

    @property
    def hysteresis(self) -> float:
        """The value of `margin`, with `auto` resolved."""
        if not isinstance(self.margin, str):
            return self.margin
        return self.threshold / 10 if self.uses_map else 0

    @property
    def uses_map(self) -> bool:
        """Whether the metric needs positions."""
        return self.count in ("density", "distance")

    def matches_class(self, class_name: str) -> bool:
        """Return whether the rule applies to `class_name`, ignoring case."""
        return self.class_id.strip().casefold() in ("", class_name.casefold())

    @model_validator(mode="before")
    @classmethod
    def _set_per_object_threshold(cls, values: Any) -> Any:
        if not isinstance(values, dict) or str(values.get("count")).strip().lower() != "each":
            return values
        if values.get("threshold", 1) != 1:
            raise ValueError("'count: each' takes no threshold")
        return {**values, "threshold": 1}

    @model_validator(mode="after")
    def _reject_unused_keys(self) -> Self:
        """Default values are accepted, because a parameter dump lists every key."""
        for name in _THRESHOLD_RULE_KEYS if self.count == "each" else ():
            if getattr(self, name) != AlertRule.model_fields[name].default:
                raise ValueError(f"'count: each' takes no {name}; 'dwell' and 'clear_after' set its timing")
        return self

    @model_validator(mode="after")
    def _validate_threshold(self) -> Self:
        threshold = f"threshold ({self.threshold:g})"
        if self.count in ("visible", "total") and (self.threshold < 1 or self.threshold % 1):
            raise ValueError(f"{threshold} must be an integer of at least 1")
        if self.count == "distance" and not 0 < self.threshold <= MAX_RANGE - self.hysteresis:
            raise ValueError(f"{threshold} must be positive and, with the margin added, at most {MAX_RANGE:g} m")
        if self.count != "distance" and self.hysteresis >= self.threshold:
            raise ValueError(f"{threshold} must be greater than margin ({self.hysteresis:g})")
        return self


class TrackingSettings(Settings):
    """When a track is confirmed and dropped."""

    confirm_frames: int = Field(3, ge=1, le=1000, description="Detections that a track needs to be counted.")
    confirm_time: float = Field(
        0.1, ge=0, le=60, description="Seconds that a track's detections must span to be counted."
    )
    confirm_evidence: float = Field(
        0.8, ge=0, le=1000, description="The sum of frame interval times score odds that a track needs to be counted."
    )
    max_gap: float = Field(2.0, ge=0, le=600, description="Seconds for which a lost track keeps its id.")


class AlertSettings(Settings):
    """The alert rules, and the timeouts of the built-in alerts."""

    stale_after: float = Field(2.0, ge=0.1, le=3600, description="Seconds without detections that make counts stale.")
    camera_hold: float = Field(
        10.0, ge=0, le=86_400, description="Seconds that a camera failure, or its end, must last to change its alert."
    )
    alerts: dict[str, AlertRule] = Field({}, max_length=MAX_RULES, description="Alert rules, by name.")


def _normalize_camera_mount(value: Any) -> str:
    """Return six numbers, given as text or as a list, as comma-separated text. An empty value stays empty."""
    words = re.findall(r"[^\s,;()\[\]']+", str(value))
    if not words:
        return ""
    try:
        x, y, z, roll, pitch, yaw = map(float, words)
    except ValueError:
        raise ValueError("expected the six numbers X,Y,Z,ROLL,PITCH,YAW, in metres and degrees") from None
    if not all(abs(offset) <= _MAX_MOUNT_OFFSET for offset in (x, y, z)):
        raise ValueError(f"X, Y and Z must be within {_MAX_MOUNT_OFFSET:g} m")
    if not all(abs(angle) <= 360 for angle in (roll, pitch, yaw)):
        raise ValueError("ROLL, PITCH and YAW must be within 360 degrees")
    return ",".join(f"{number:g}" for number in (x, y, z, roll, pitch, yaw))


class CameraInfoTopicSettings(Settings):
    """Where a node receives its camera's calibration."""

    camera_info_topic: str = Field("", frozen=True, description="Replaces the input topic of the calibration.")


class SensorTopicSettings(CameraInfoTopicSettings):
    """Where the counter node receives its inputs for localization."""

    odometry_topic: str = Field("", frozen=True, description="The vehicle's poses, used where TF lacks the link.")
    altitude_topic: str = Field("", frozen=True, description="Replaces the input topic `altitude`.")


class CalibrationSettings(Settings):
    """The alternatives to `camera_info` messages."""

    camera_info_url: str = Field("", frozen=True, description="A ROS calibration YAML, which overrides `camera_info`.")
    field_of_view: float = Field(
        0.0, ge=0, le=170, frozen=True, description="Horizontal degrees in water, without a calibration; 0 for none."
    )

    @model_validator(mode="after")
    def _reject_radians(self) -> Self:
        if 0 < self.field_of_view <= math.pi:
            raise ValueError(f"'field_of_view' cannot be {self.field_of_view:g}: it is in degrees, not radians")
        return self


class LocalizationSettings(CalibrationSettings):
    """How detections are projected onto the seabed and mapped."""

    fixed_frame: str = Field(
        DEFAULT_FIXED_FRAME,
        frozen=True,
        min_length=1,
        description="The map's frame; its z is vertical. Without poses in odom, the default selects their frame.",
    )
    camera_mount: Annotated[str, BeforeValidator(_normalize_camera_mount)] = Field(
        "",
        description="The camera's X,Y,Z,ROLL,PITCH,YAW in base_link, in metres and degrees, where TF lacks the link.",
    )
    odometry_axes: Annotated[Literal["auto", "enu", "ned"], CASE_INSENSITIVE] = Field(
        "auto", frozen=True, description="The odometry's axes, if its frame's name does not end in _ned."
    )
    seabed_z: float | Annotated[Literal["auto"], CASE_INSENSITIVE] = Field(
        "auto", description="The seabed's height in fixed_frame; auto takes it from depth or altitude."
    )
    rectified: bool = Field(False, frozen=True, description="Whether the images are already undistorted.")
    water_index: float = Field(1.0, ge=1, le=1.5, description="1.34 for a flat port that was calibrated in air.")
    drift: float = Field(0.01, ge=0, le=0.5, description="The odometry error, as a fraction of the distance travelled.")
    wanted: str = Field("", description="The comma-separated classes that `nearest` selects from; empty for all.")

    @property
    def camera_mount_values(self) -> tuple[float, ...] | None:
        """The six numbers of `camera_mount`, or None if it is empty."""
        return tuple(map(float, self.camera_mount.split(","))) if self.camera_mount else None

    @property
    def target_classes(self) -> set[str]:
        """The case-folded class names in `wanted`."""
        return {name.strip().casefold() for name in self.wanted.split(",")} - {""}

    def is_target_class(self, class_name: str) -> bool:
        """Return whether `nearest` may select an animal of `class_name`."""
        return not self.target_classes or class_name.casefold() in self.target_classes


class FixedCameraSettings(Settings):
    """How a fixed camera counts stationary objects."""

    fixed_camera: bool = Field(False, frozen=True, description="Count stationary objects, and build no map.")
    dwell: float = Field(15.0, ge=0.1, le=3600, description="Seconds for which an object must stay to be counted.")
    max_drift: float = Field(
        0.4, ge=0.01, le=100, description="The maximum speed of a stationary object, in object lengths per second."
    )
    clear_after: float = Field(
        30.0, ge=0.1, le=86_400, description="Seconds of absence after which a counted object is dropped."
    )
    ponds: dict[str, Polygon] = Field(
        {}, max_length=MAX_POLYGONS, frozen=True, description="Polygons to monitor, by name, in pixels."
    )
    masks: dict[str, Polygon] = Field(
        {}, max_length=MAX_POLYGONS, frozen=True, description="Polygons to ignore, by name, in pixels."
    )


class StorageSettings(Settings):
    """Where state and alerts are written and sent."""

    state_folder: str = Field("", frozen=True, description="The directory for totals, map, alert log and snapshots.")
    webhook: str = Field("", frozen=True, description="A URL to post each alert to.")


class CounterSettings(
    StorageSettings, FixedCameraSettings, SensorTopicSettings, LocalizationSettings, AlertSettings, TrackingSettings
):
    """All parameters of the counter."""

    @model_validator(mode="before")
    @classmethod
    def _drop_null_values(cls, values: Any) -> Any:
        """YAML reads a key that has no value, or only comments below it, as null."""
        return {name: value for name, value in values.items() if value is not None or name not in _NULLABLE_FIELDS}

    @model_validator(mode="after")
    def _validate_rules(self) -> Self:
        for name, rule in self.alerts.items():
            if name in BUILT_IN_RULES:
                raise ValueError(f"'alerts.{name}' has a reserved name")
            if rule.count == "each" and not self.fixed_camera:
                raise ValueError(f"'alerts.{name}.count' can be 'each' only with 'fixed_camera: true'")
            if rule.uses_map and self.fixed_camera:
                raise ValueError(f"'alerts.{name}.count' cannot be '{rule.count}' for a fixed camera, which has no map")
        return self
