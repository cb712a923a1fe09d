"""Measures the seabed's height from rangefinders, DVLs and echosounders. Messages are decoded by their fields."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from aqua_perception.errors import AquaError
from aqua_perception.sensors.headers import Message, find_nearest_message, get_stamp_seconds, get_up_sign
from aqua_perception.sensors.localization_error import LocalizationError
from aqua_perception.sensors.odometry import BASE_FRAME
from aqua_perception.sensors.vehicle_poses import VehiclePoses

ALTITUDE_TYPES = (  # in order of preference
    "sensor_msgs/msg/Range",
    "marine_acoustic_msgs/msg/Dvl",
    "dvl_msgs/msg/DVL",
    "waterlinked_a50_ros_driver/msg/DVL",
    "stonefish_ros2/msg/DVL",
    "bluerobotics_sonar_msgs/msg/SonarPing1D",
)
_MAX_AGE_SECONDS = 5.0
_MIN_BEAM_VERTICAL = 0.5  # the cosine of the beam's largest angle from the vertical
_MIN_PING_CONFIDENCE = 50  # per cent
_X_AXIS = 0
_Z_AXIS = 2


class _Reading(NamedTuple):
    header: Message
    distance: float  # metres
    beam_axis: int  # in the header's frame
    error: str  # why the distance is invalid, or empty


class Altimeter:
    """Buffers recent altitude readings. Not thread-safe.

    Args:
        poses: Locates the sensor.
        topic: The topic's name, for error messages.
    """

    def __init__(self, poses: VehiclePoses, topic: str) -> None:
        self._poses = poses
        self._topic = topic
        self._valid_readings: deque[_Reading] = deque(maxlen=100)
        self._latest_reading: _Reading | None = None

    def add_message(self, message: Message) -> None:
        """Store a `Range`, a DVL message with an `altitude`, or a Ping message with a `distance` and a `confidence`.

        Raises:
            AquaError: If the message is none of these.
        """
        reading = _decode_reading(message)
        self._latest_reading = reading
        if not reading.error:
            self._valid_readings.append(reading)

    def measure_seabed_z(self, camera_pose: np.ndarray, fixed_frame: str, stamp: float) -> float:
        """Return the seabed's height in `fixed_frame`, from the reading nearest to `stamp`.

        Raises:
            LocalizationError: If there is no recent valid reading, or its beam points sideways.
        """
        reading = self._find_reading(stamp)
        frame = reading.header.frame_id.lstrip("/")
        sensor_stamp = min(get_stamp_seconds(reading.header) or stamp, stamp)
        sensor_z, beam_vertical = camera_pose[2, 3], 1.0
        if frame and (beam := self._find_beam(frame, reading.beam_axis, fixed_frame, sensor_stamp)):
            sensor_z, beam_vertical = beam
        if abs(beam_vertical) < _MIN_BEAM_VERTICAL:
            raise LocalizationError(
                f"the altimeter on {self._topic} points sideways: the {'xyz'[reading.beam_axis]} axis of "
                f"'{frame[:80]}' is more than 60 degrees from the vertical"
            )
        # MAVROS publishes a downward rangefinder's frame pointing up, so the beam's sign is ignored.
        return sensor_z - get_up_sign(fixed_frame) * reading.distance * abs(beam_vertical)

    def _find_reading(self, stamp: float) -> _Reading:
        latest = self._latest_reading
        if latest and not stamp:  # an unstamped image must not keep a reading from before the loss of bottom lock
            stamp = get_stamp_seconds(latest.header)
        reading = find_nearest_message(self._valid_readings, stamp, _MAX_AGE_SECONDS)
        if reading:
            return reading
        cause = ""
        if latest:
            cause = f" ({latest.error or f'no stamp is within {_MAX_AGE_SECONDS:g} s of the image'})"
        raise LocalizationError(f"no valid altitude on {self._topic}{cause}, no depth image and no seabed_z")

    def _find_beam(self, frame: str, beam_axis: int, fixed_frame: str, stamp: float) -> tuple[float, float] | None:
        """Return the sensor's z and its beam's z component. Without its own TF frame, it looks down from the base."""
        is_base_frame = frame.rpartition("/")[2] == BASE_FRAME
        pose = self._poses.find_frame_pose(frame, fixed_frame, stamp)
        if pose is not None and not is_base_frame:
            return pose[2, 3], pose[2, beam_axis]
        if pose is None:
            pose = self._poses.find_base_pose(fixed_frame, stamp)
        return None if pose is None else (pose[2, 3], pose[2, _Z_AXIS])


def _decode_reading(message: Message) -> _Reading:
    if hasattr(message, "altitude") and hasattr(message, "velocity"):
        # Without bottom lock, a DVL reports -1, or repeats its last altitude and clears `velocity_valid`.
        is_valid = getattr(message, "velocity_valid", True)
        reading = _Reading(message.header, message.altitude, _Z_AXIS, "the DVL has no bottom lock")
    elif hasattr(message, "min_range") and hasattr(message, "range"):
        is_valid = message.min_range <= message.range <= (message.max_range or math.inf)
        reading = _Reading(message.header, message.range, _X_AXIS, "the range is outside the sensor's limits")
    elif hasattr(message, "distance") and hasattr(message, "confidence"):
        is_valid = message.confidence >= _MIN_PING_CONFIDENCE
        reading = _Reading(message.header, message.distance, _X_AXIS, "the sonar has no confident echo")
    else:
        raise AquaError(f"{type(message).__name__} has no altitude; expected one of {', '.join(ALTITUDE_TYPES)}")
    return reading._replace(error="") if is_valid and 0 < reading.distance < math.inf else reading
