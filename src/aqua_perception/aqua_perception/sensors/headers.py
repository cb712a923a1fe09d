"""Message headers, and the naming conventions of topics and frames. Imports the standard library only."""

from collections.abc import Reversible
from typing import Any

Message = Any  # from rclpy or a bag, with the fields of the ROS 2 message that its variable's name gives
NED_SUFFIX = "_ned"


def get_stamp_seconds(header: Message) -> float:
    """Return a header's stamp in seconds."""
    return header.stamp.sec + header.stamp.nanosec * 1e-9


def find_nearest_message(messages: Reversible[Message], stamp: float, max_offset_seconds: float) -> Message:
    """Return the message nearest to `stamp`, or None if none is near enough. A zero stamp matches any time."""

    def compute_offset(message: Message) -> float:
        message_stamp = get_stamp_seconds(message.header)
        return abs(message_stamp - stamp) if message_stamp and stamp else 0

    nearest = min(reversed(messages), key=compute_offset, default=None)
    return nearest if nearest and compute_offset(nearest) <= max_offset_seconds else None


def get_camera_info_topic(image_topic: str) -> str:
    """Return the `camera_info` topic beside an image topic."""
    camera_namespace = image_topic.removesuffix("/compressed").rpartition("/")[0]
    return f"{camera_namespace}/camera_info"


def is_rectified_topic(image_topic: str) -> bool:
    """Return whether a topic carries undistorted images, by the convention of image_proc."""
    return "image_rect" in image_topic


def is_second_camera_frame(frame_id: str) -> bool:
    """Return whether a frame is named after the second camera of a stereo pair, as some drivers' frames are."""
    name = frame_id.lower()
    return any(word in name for word in ("right", "infra2", "fisheye2")) and "left" not in name


def is_ned_frame(frame_id: str) -> bool:
    """Return whether a frame's axes are north, east and down, by the convention of REP 103."""
    name = frame_id.rpartition("/")[2].lower()
    return name == "ned" or name.endswith(NED_SUFFIX)


def get_up_sign(fixed_frame: str) -> int:
    """Return 1 if the z axis of `fixed_frame` points up, and -1 if it points down."""
    return -1 if is_ned_frame(fixed_frame) else 1
