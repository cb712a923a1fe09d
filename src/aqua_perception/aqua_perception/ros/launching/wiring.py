"""The nodes of a launch and the remapping rules that connect them.

`cameras` maps each camera name to its image topic. A launch without the `cameras` argument has one camera, whose name
is empty. A `namespace` is absolute and has no trailing slash, so the root namespace is empty.
"""

import re
from collections.abc import Mapping
from typing import Any

from aqua_perception.errors import AquaError
from aqua_perception.media.uri import redact_source
from aqua_perception.ros.launching.node_config import MAX_CAMERAS
from aqua_perception.sensors.headers import get_camera_info_topic
from aqua_perception.sensors.video_messages import remove_video_transport

# The detector's optional second input, which it reads instead of `image` while its model is for raw images.
UNRESTORED_IMAGE_TOPIC = "unrestored_image"
_ROS_NAME_PATTERN = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)


def validate_ros_name(argument_name: str, value: str) -> None:
    """Raise `AquaError` unless `value` is a valid ROS topic or namespace."""
    if not _ROS_NAME_PATTERN.fullmatch(value):
        raise AquaError(
            f"{argument_name}: '{redact_source(value)}' is not a valid ROS name; "
            "expected letters, digits and _ between slashes, with no leading digit"
        )


def validate_topic_parameters(values: Mapping[str, Any]) -> None:
    """Raise `AquaError` unless each value whose name ends in `_topic` is empty or a valid topic."""
    for name, value in values.items():
        if name.endswith("_topic") and value:
            validate_ros_name(name, str(value))


def parse_cameras(cameras_argument: str, image_topic: str) -> dict[str, str]:
    """Return the image topic of each camera by name.

    Args:
        cameras_argument: `name=topic` pairs, separated by commas or semicolons.
        image_topic: The topic of the single camera, used if `cameras_argument` is blank.

    Raises:
        AquaError: If a pair is malformed, a name or topic is invalid or repeated, or there are too many cameras.
    """
    pairs = [entry.split("=") for entry in re.split("[,;]", cameras_argument) if entry.strip()]
    if not pairs:
        validate_ros_name("image_topic", image_topic)
        return {"": image_topic}
    if len(pairs) > MAX_CAMERAS or any(len(pair) != 2 or "/" in pair[0] for pair in pairs):
        raise AquaError(
            f"cameras: expected up to {MAX_CAMERAS} name=topic pairs, "
            "such as front=/front/image_raw,down=/down/image_raw"
        )
    cameras = {name.strip(): topic.strip() for name, topic in pairs}
    if len(set(cameras.values())) < len(pairs):
        raise AquaError("cameras: there is a duplicate name or topic")
    for value in (*cameras, *cameras.values()):
        validate_ros_name("cameras", value)
    return cameras


def add_camera_prefix(camera_name: str, name: str) -> str:
    """Return the name of a camera's node or topic, relative to the launch's namespace."""
    return f"{camera_name}/{name}" if camera_name else name


def list_node_names(cameras: Mapping[str, str]) -> list[str]:
    """Return the node names, upstream first. The cameras share the detector, and each has its own other nodes."""

    def list_camera_nodes(*node_types: str) -> list[str]:
        return [add_camera_prefix(camera_name, node_type) for camera_name in cameras for node_type in node_types]

    return [*list_camera_nodes("player", "restoration"), "detector", *list_camera_nodes("counter", "overlay")]


def build_image_remaps(node_name: str, cameras: Mapping[str, str], namespace: str, detect_on: str) -> list[str]:
    """Return the rules that put a node in its camera's namespace and connect its image topics.

    The detector and the overlay read the images that `detect_on` (`raw` or `restored`) selects. With `auto`, the
    detector is connected to both. The other nodes use the camera's own topic.
    """

    def get_image_topic(camera_name: str, is_raw: bool) -> str:
        topic = cameras[camera_name] if is_raw else add_camera_prefix(camera_name, "image_restored")
        return resolve_topic(topic, namespace)

    camera_name, _, node_type = node_name.rpartition("/")
    is_raw = detect_on == "raw" or node_type not in ("detector", "overlay")
    if node_type == "detector":
        inputs = {"image": is_raw, UNRESTORED_IMAGE_TOPIC: True} if detect_on == "auto" else {"image": is_raw}
        return [
            f"{add_camera_prefix(name, topic)}:={get_image_topic(name, is_raw_input)}"
            for topic, is_raw_input in inputs.items()
            for name in cameras
        ]
    namespace_rules = [f"__ns:={namespace}/{camera_name}"] if camera_name else []
    return [*namespace_rules, f"image:={get_image_topic(camera_name, is_raw)}"]


def build_sensor_remaps(
    image_topic: str, namespace: str, altitude_topic: str, depth_topic: str, camera_info_topic: str = ""
) -> list[str]:
    """Return the rules for each topic that is not empty. `camera_info_topic` defaults to that beside `image_topic`."""
    sibling_topic = get_camera_info_topic(remove_video_transport(resolve_topic(image_topic, namespace)))
    topics = {
        "camera_info": camera_info_topic or sibling_topic,
        "altitude": altitude_topic,
        "depth": depth_topic,
    }
    return [f"{name}:={resolve_topic(topic, namespace)}" for name, topic in topics.items() if topic]


def resolve_topic(topic: str, namespace: str) -> str:
    """Return `topic` as an absolute name."""
    return topic if topic.startswith("/") else f"{namespace}/{topic}"
