"""Finds the poses of the vehicle and its sensors from TF, or else from odometry and `camera_mount`."""

import numpy as np
from scipy.spatial.transform import Rotation

from aqua_perception.counting.settings import DEFAULT_FIXED_FRAME
from aqua_perception.sensors.headers import NED_SUFFIX, get_up_sign
from aqua_perception.sensors.localization_error import LocalizationError
from aqua_perception.sensors.odometry import BASE_FRAME, OdometrySample
from aqua_perception.sensors.tf_buffer import TfBuffer

_MAP_FRAME = "map"
# The odometry's link in the TF buffer. Its own frame names could replace a link that TF publishes.
_ODOMETRY_WORLD = "<odometry world>"
_ODOMETRY_BODY = "<odometry body>"
_MAX_DVL_REPORT_INTERVAL_SECONDS = 0.3

_SWAP_ENU_AND_NED = np.array(((0, 1, 0, 0), (1, 0, 0, 0), (0, 0, -1, 0), (0, 0, 0, 1.0)))
_FLU_TO_FRD = np.diag((1.0, -1, -1, 1))
_OPTICAL_TO_BODY = np.array(((0, 0, 1, 0), (-1, 0, 0, 0), (0, -1, 0, 0), (0, 0, 0, 1.0)))
_MIN_BODY_FRAME_ALIGNMENT = np.cos(np.radians(45))


class VehiclePoses:
    """Looks up transforms (4, 4) to the fixed frame. TF takes precedence. Not thread-safe.

    Args:
        tf_buffer: Holds TF, and receives the odometry.
        odometry_topic: The topic's name, for error messages. Empty if there is none.
    """

    def __init__(self, tf_buffer: TfBuffer, odometry_topic: str = "") -> None:
        self._tf_buffer = tf_buffer
        self._odometry_topic = odometry_topic
        self._odometry: OdometrySample | None = None  # the latest
        self._odometry_arrival_time = 0.0

    def add_odometry(self, sample: OdometrySample, arrival_time: float) -> None:
        """Store a pose that arrived at `arrival_time` seconds, unless it is not finite or its quaternion is zero."""
        previous = self._odometry
        is_recent = previous and abs(sample.stamp - previous.stamp) < _MAX_DVL_REPORT_INTERVAL_SECONDS
        if previous and is_recent and sample.is_dvl and sample.values == previous.values:
            return  # waterlinked_dvl repeats its last pose with the stamp of each velocity report
        if self._tf_buffer.add_transform(_ODOMETRY_WORLD, _ODOMETRY_BODY, sample.stamp, sample.values):
            self._odometry = sample
            self._odometry_arrival_time = arrival_time

    def estimate_stamp(self, arrival_time: float, camera_frame: str, fixed_frame: str) -> float:
        """Return the odometry's time at an unstamped image's `arrival_time`, or 0 if the odometry is not its source."""
        if self._odometry is None or not self._odometry.stamp or self._has_tf_poses(camera_frame, fixed_frame):
            return 0.0
        return self._odometry.stamp + (arrival_time - self._odometry_arrival_time)

    def select_fixed_frame(self, camera_frame: str) -> str:
        """Return `odom` if the vehicle has poses in it, and otherwise `map` in TF or the odometry's own frame."""
        for fixed_frame in (DEFAULT_FIXED_FRAME, _MAP_FRAME):
            if self._has_tf_poses(camera_frame, fixed_frame):
                return fixed_frame
        if self._odometry is None or self._odometry.world_frame in (camera_frame, BASE_FRAME):  # such as a tag's pose
            return DEFAULT_FIXED_FRAME
        world_frame = self._odometry.world_frame
        is_connected = self._tf_buffer.are_connected(world_frame, DEFAULT_FIXED_FRAME)
        return (
            DEFAULT_FIXED_FRAME if is_connected or _is_enu_ned_pair(world_frame, DEFAULT_FIXED_FRAME) else world_frame
        )

    def find_frame_pose(self, frame: str, fixed_frame: str, stamp: float) -> np.ndarray | None:
        """Return the pose of a TF frame, or None if TF links it to neither `fixed_frame` nor the odometry's vehicle.

        Raises:
            LocalizationError: If a link has no transform at `stamp`.
        """
        tf_buffer = self._tf_buffer
        if tf_buffer.are_connected(frame, fixed_frame):
            return tf_buffer.lookup_transform(frame, fixed_frame, stamp)
        odometry = self._odometry
        if odometry is None:
            return None
        if tf_buffer.are_connected(frame, odometry.body_frame):
            mount = tf_buffer.lookup_transform(frame, odometry.body_frame, stamp)
            return self._lookup_odometry(odometry, fixed_frame, stamp) @ mount
        if tf_buffer.are_connected(frame, BASE_FRAME):
            mount = tf_buffer.lookup_transform(frame, BASE_FRAME, stamp)
            return self._lookup_odometry_base(odometry, fixed_frame, stamp) @ mount
        return None

    def find_base_pose(self, fixed_frame: str, stamp: float) -> np.ndarray | None:
        """Return the pose of the vehicle, with x forward and z up, or None if neither TF nor odometry has one."""
        if self._tf_buffer.are_connected(BASE_FRAME, fixed_frame):
            return self._tf_buffer.lookup_transform(BASE_FRAME, fixed_frame, stamp)
        return self._lookup_odometry_base(self._odometry, fixed_frame, stamp) if self._odometry else None

    def lookup_camera_pose(
        self, camera_frame: str, fixed_frame: str, stamp: float, camera_mount: tuple[float, ...] | None
    ) -> np.ndarray:
        """Return the pose of the camera's optical frame.

        Args:
            camera_frame: The image's frame id.
            fixed_frame: The frame of the result.
            stamp: In seconds. 0 selects the latest transforms.
            camera_mount: The x, y, z, roll, pitch and yaw of the camera's body frame, in metres and degrees.

        Raises:
            LocalizationError: If a link is missing, or has no transform at `stamp`.
        """
        pose = self.find_frame_pose(camera_frame, fixed_frame, stamp)
        if pose is not None:
            return pose @ _OPTICAL_TO_BODY if self._is_body_frame(camera_frame, pose, fixed_frame, stamp) else pose
        reason = f"no TF from '{camera_frame[:80]}' to '{fixed_frame}'"
        base_pose = self.find_base_pose(fixed_frame, stamp)
        if base_pose is None:
            raise LocalizationError(f"{reason}, and no odometry on {self._odometry_topic or 'odometry_topic (unset)'}")
        if camera_mount is None:
            raise LocalizationError(f"{reason}: the vehicle has a pose, but the camera needs TF or camera_mount")
        return base_pose @ _build_mount_transform(camera_mount) @ _OPTICAL_TO_BODY

    def _has_tf_poses(self, camera_frame: str, fixed_frame: str) -> bool:
        return any(self._tf_buffer.are_connected(frame, fixed_frame) for frame in (camera_frame, BASE_FRAME))

    def _is_body_frame(self, camera_frame: str, pose: np.ndarray, fixed_frame: str, stamp: float) -> bool:
        """Return whether a `_link` frame has x along the optical axis. Some vehicles give that name to optical frames.

        For an upright camera that looks ahead or down, gravity lies between the body frame's x and -z axes. In an
        optical frame, that would mean an image that is on its side, or a camera that looks up.
        """
        if not camera_frame.endswith("_link") or "optical" in camera_frame:
            return False
        base_pose = self.find_base_pose(fixed_frame, stamp)
        up = np.array((0, 0, get_up_sign(fixed_frame)))
        if base_pose is not None:  # the vehicle's own vertical, so that the result does not depend on its attitude
            up = base_pose[:3, 2] * np.sign(base_pose[:3, 2] @ up)
        x_up, _, z_up = up @ pose[:3, :3]
        return bool(np.hypot(max(-x_up, 0), max(z_up, 0)) > _MIN_BODY_FRAME_ALIGNMENT)

    def _lookup_odometry_base(self, odometry: OdometrySample, fixed_frame: str, stamp: float) -> np.ndarray:
        body_pose = self._lookup_odometry(odometry, fixed_frame, stamp)
        if odometry.body_frame != BASE_FRAME and self._tf_buffer.are_connected(BASE_FRAME, odometry.body_frame):
            return body_pose @ self._tf_buffer.lookup_transform(BASE_FRAME, odometry.body_frame, stamp)
        return body_pose @ _FLU_TO_FRD if odometry.is_body_frd else body_pose

    def _lookup_odometry(self, odometry: OdometrySample, fixed_frame: str, stamp: float) -> np.ndarray:
        world_frame = odometry.world_frame
        if self._tf_buffer.are_connected(world_frame, fixed_frame):
            world_pose = self._tf_buffer.lookup_transform(world_frame, fixed_frame, stamp)
        elif _is_enu_ned_pair(world_frame, fixed_frame):
            world_pose = _SWAP_ENU_AND_NED
        else:
            raise LocalizationError(f"no TF from the odometry's frame '{world_frame[:80]}' to '{fixed_frame}'")
        reason = f"no odometry on {self._odometry_topic}"
        return world_pose @ self._tf_buffer.lookup_transform(_ODOMETRY_BODY, _ODOMETRY_WORLD, stamp, reason)


def _is_enu_ned_pair(first_frame: str, second_frame: str) -> bool:
    """Return whether the frames are the ENU and the NED frame of one origin, such as `map` and `map_ned`."""
    return first_frame == second_frame + NED_SUFFIX or second_frame == first_frame + NED_SUFFIX


def _build_mount_transform(camera_mount: tuple[float, ...]) -> np.ndarray:
    transform = np.eye(4)
    transform[:3, 3] = camera_mount[:3]
    transform[:3, :3] = Rotation.from_euler("xyz", camera_mount[3:], degrees=True).as_matrix()
    return transform
