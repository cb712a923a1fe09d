"""Decodes the vehicle's pose from odometry messages, by their fields, so that no driver's package is needed."""

from typing import NamedTuple

from scipy.spatial.transform import Rotation

from aqua_perception.counting.settings import DEFAULT_FIXED_FRAME
from aqua_perception.errors import AquaError
from aqua_perception.sensors.headers import NED_SUFFIX, Message, get_stamp_seconds, is_ned_frame

BASE_FRAME = "base_link"
ODOMETRY_TYPES = (  # in order of preference
    "nav_msgs/msg/Odometry",
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "dvl_msgs/msg/DVLDR",
)


class OdometrySample(NamedTuple):
    """The pose of `body_frame` in `world_frame`."""

    stamp: float
    world_frame: str
    body_frame: str
    values: tuple[float, ...]  # translation xyz and quaternion xyzw
    is_dvl: bool  # whether it is a DVL's dead reckoning

    @property
    def is_body_frd(self) -> bool:
        """Whether the body's axes are forward, right and down, as they are by convention in a NED frame."""
        return is_ned_frame(self.world_frame) or self.body_frame.endswith("_frd")


def decode_odometry(message: Message, axes: str = "auto") -> OdometrySample:
    """Return the pose in a message of one of `ODOMETRY_TYPES`.

    Args:
        message: The message.
        axes: The value of the parameter `odometry_axes`.

    Raises:
        AquaError: If the message has no pose.
    """
    values = _read_pose_values(message)
    world_frame = message.header.frame_id.lstrip("/") or DEFAULT_FIXED_FRAME
    body_frame = getattr(message, "child_frame_id", "").lstrip("/")

    # Water Linked's drivers stamp their NED dead reckoning with the sensor's own frame, and name no child frame.
    is_dvl = "dvl" in world_frame.lower() and not body_frame
    if is_dvl:
        world_frame, body_frame = DEFAULT_FIXED_FRAME, world_frame
    has_ned_axes = axes == "ned" or (axes == "auto" and is_dvl)
    if has_ned_axes and not is_ned_frame(world_frame):
        world_frame += NED_SUFFIX
    if not body_frame:
        body_frame = f"{BASE_FRAME}_frd" if is_ned_frame(world_frame) else BASE_FRAME
    return OdometrySample(get_stamp_seconds(message.header), world_frame, body_frame, values, is_dvl)


def _read_pose_values(message: Message) -> tuple[float, ...]:
    if hasattr(message, "pos_std"):  # dvl_msgs/DVLDR
        position = message.position
        rotation = Rotation.from_euler("xyz", (message.roll, message.pitch, message.yaw), degrees=True)
        return (position.x, position.y, position.z, *rotation.as_quat().tolist())
    pose: Message = getattr(message, "pose", None)
    pose = getattr(pose, "pose", pose)  # a pose with a covariance
    if not hasattr(pose, "orientation"):
        raise AquaError(f"{type(message).__name__} has no pose; expected one of {', '.join(ODOMETRY_TYPES)}")
    position = pose.position
    orientation = pose.orientation
    return (position.x, position.y, position.z, orientation.x, orientation.y, orientation.z, orientation.w)
