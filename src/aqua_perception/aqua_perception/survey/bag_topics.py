"""Selects the topics of a bag that a survey reads."""

import re
from contextlib import closing
from typing import NamedTuple

from aqua_perception.errors import AquaError
from aqua_perception.sensors.altimeter import ALTITUDE_TYPES
from aqua_perception.sensors.headers import get_camera_info_topic
from aqua_perception.sensors.images import decode_image_message
from aqua_perception.sensors.odometry import ODOMETRY_TYPES
from aqua_perception.sensors.video_messages import parse_video_packet, remove_video_transport
from aqua_perception.survey.bag_file import BagFile
from aqua_perception.survey.bag_storage.base import Channel
from aqua_perception.survey.bag_tf import get_namespace, get_tf_channels, is_in_namespace, select_tf_topics
from aqua_perception.survey.bag_video import CAMERA_TYPES, deserialize_camera_message
from aqua_perception.survey.settings import SurveySettings

_NON_CAMERA_PATTERN = re.compile(r"depth|disparity|sonar|mask|overlay|annotated|debug|restored", re.IGNORECASE)
_NON_ALTIMETER_PATTERN = re.compile(r"front|forward|obstacle", re.IGNORECASE)
_SIDEWAYS_PATTERN = re.compile(r"(?<![a-z])(left|right|rear|back|side|up)(?![a-z])", re.IGNORECASE)
_NON_ODOMETRY_PATTERN = re.compile(r"goal|setpoint|target|desired|nearest|initialpose", re.IGNORECASE)
_DEPTH_ENCODING = "16UC1"
_MAX_LISTED_TYPES = 20


class BagTopics(NamedTuple):
    """The selected topics. `None` means that the bag has no suitable one."""

    camera: str
    camera_info: str  # it may have no messages
    odometry: str | None
    altitude: str | None
    depth: str | None
    gps: str | None
    tf: set[str]
    other_tf: list[str]  # the TF topics of other vehicles
    other_images: list[str]  # the image topics that are not surveyed


def select_topics(bag: BagFile, settings: SurveySettings) -> BagTopics:
    """Return the topics that `settings` names, and choose the others by message type and name.

    Raises:
        AquaError: If the bag has no images, or no messages of the right type on a topic that `settings` names.
    """
    image_topics = bag.list_topics(*CAMERA_TYPES)
    if not image_topics:
        message_types = sorted({channel.message_type for channel in bag.message_counts})
        content = ", ".join(message_types[:_MAX_LISTED_TYPES]) or "no messages"
        raise AquaError(f"the bag holds no images; it has {content}")

    camera = _find_requested_topic(bag, settings.camera_topic, *CAMERA_TYPES) or _select_camera(bag, image_topics)
    all_tf_topics = {channel.topic for channel in get_tf_channels(bag)}
    tf_topics = select_tf_topics(all_tf_topics, camera)
    other_tf_topics = sorted(all_tf_topics - tf_topics)
    altitude_types = _list_bag_types(bag, ALTITUDE_TYPES)
    odometry_types = _list_bag_types(bag, ODOMETRY_TYPES)

    def list_own_topics(type_names: list[str]) -> list[list[str]]:
        return [_exclude_other_vehicles(bag.list_topics(name), camera, other_tf_topics) for name in type_names]

    gps_topics = _exclude_other_vehicles(bag.list_topics("NavSatFix"), camera, other_tf_topics)
    return BagTopics(
        camera=camera,
        camera_info=_find_requested_topic(bag, settings.camera_info_topic, "CameraInfo")
        or _select_camera_info(bag, camera),
        odometry=_find_requested_topic(bag, settings.odometry_topic, *odometry_types)
        or _select_odometry(list_own_topics(odometry_types), camera),
        altitude=_find_requested_topic(bag, settings.altitude_topic, *altitude_types)
        or _select_altimeter(list_own_topics(altitude_types), camera),
        depth=_find_requested_topic(bag, settings.depth_topic, "Image"),
        gps=next(iter(_find_nearest_topics(gps_topics, camera)), None),
        tf=tf_topics,
        other_tf=other_tf_topics,
        other_images=[topic for topic in image_topics if topic != camera],
    )


def get_sensor_channels(bag: BagFile, topics: BagTopics) -> set[Channel]:
    """Return the channels that localization reads: those of `topics`, apart from the camera."""
    return {
        *bag.get_channels(topics.camera_info, "CameraInfo"),
        *bag.get_channels(topics.odometry, *map(_remove_package, ODOMETRY_TYPES)),
        *bag.get_channels(topics.altitude, *map(_remove_package, ALTITUDE_TYPES)),
        *bag.get_channels(topics.depth, "Image"),
        *bag.get_channels(topics.gps, "NavSatFix"),
        *(channel for channel in get_tf_channels(bag) if channel.topic in topics.tf),
    }


def _remove_package(message_type: str) -> str:
    return message_type.rpartition("/")[2]


def _list_bag_types(bag: BagFile, message_types: tuple[str, ...]) -> list[str]:
    """Return `message_types`, then the bag's types of the same names in other packages, as `list_topics` takes them."""
    type_names = set(map(_remove_package, message_types))
    bag_types = sorted(channel.message_type for channel in bag.message_counts if channel.type_name in type_names)
    return [name.removeprefix("sensor_msgs/msg/") for name in dict.fromkeys((*message_types, *bag_types))]


def _find_requested_topic(bag: BagFile, requested_topic: str, *type_names: str) -> str | None:
    """Return the bag's spelling of `requested_topic`, whose outer slashes are optional, or `None` if it is empty."""
    if not requested_topic:
        return None
    topics = bag.list_topics(*type_names)
    for topic in topics:
        if topic.strip("/") == requested_topic.strip().strip("/"):
            return topic
    raise AquaError(f"the bag has no {type_names[0]} on {requested_topic}; it has {', '.join(topics) or 'none'}")


def _select_camera(bag: BagFile, image_topics: list[str]) -> str:
    """Return the first of `image_topics` with the lowest penalty."""
    return min(image_topics, key=lambda topic: _compute_camera_penalty(bag, topic))


def _compute_camera_penalty(bag: BagFile, topic: str) -> tuple[bool, bool]:
    """Return a sort key: whether the first image is undecodable, then whether the topic seems not to be a camera."""
    has_non_camera_name = bool(_NON_CAMERA_PATTERN.search(topic))
    try:
        with closing(bag.read_messages(bag.get_channels(topic, *CAMERA_TYPES))) as messages:
            image_message = deserialize_camera_message(next(messages))
        if parse_video_packet(image_message) is None:  # a video need not start with a keyframe
            decode_image_message(image_message)
    except Exception:
        return True, has_non_camera_name
    has_depth_encoding = getattr(image_message, "encoding", "") == _DEPTH_ENCODING
    return False, has_non_camera_name or has_depth_encoding


def _select_camera_info(bag: BagFile, camera: str) -> str:
    """Return the topic beside `camera`, or the one below it if the bag has only that."""
    image_topic = remove_video_transport(camera).removesuffix("/compressed")
    sibling_topic = get_camera_info_topic(image_topic)
    child_topic = f"{image_topic}/camera_info"
    bag_topics = bag.list_topics("CameraInfo")
    return child_topic if child_topic in bag_topics and sibling_topic not in bag_topics else sibling_topic


def _select_altimeter(topics_by_type: list[list[str]], camera: str) -> str | None:
    """Return the only topic of a type that can be an altimeter, preferring names that contain `alt`."""
    for topics in topics_by_type:
        candidates = [topic for topic in topics if not _NON_ALTIMETER_PATTERN.search(topic)]
        candidates = [topic for topic in candidates if "alt" in topic.lower() or not _SIDEWAYS_PATTERN.search(topic)]
        if topic := _select_only_topic(candidates, "alt", camera):
            return topic
    return None


def _select_odometry(topics_by_type: list[list[str]], camera: str) -> str | None:
    """Return the only topic of the first type that has poses of the vehicle, preferring MAVROS's `local_position`."""
    candidates_by_type = [
        [topic for topic in topics if not _NON_ODOMETRY_PATTERN.search(topic)] for topics in topics_by_type
    ]
    return _select_only_topic(next(filter(None, candidates_by_type), []), "local_position", camera)


def _select_only_topic(topics: list[str], keyword: str, camera: str) -> str | None:
    """Return the one topic that remains after preferring those with `keyword`, then those nearest to `camera`."""
    candidates = _find_nearest_topics([topic for topic in topics if keyword in topic.lower()] or topics, camera)
    return candidates[0] if len(candidates) == 1 else None


def _exclude_other_vehicles(topics: list[str], camera: str, other_tf_topics: list[str]) -> list[str]:
    """Return the `topics` that are not in a namespace with its own TF and without the camera."""
    namespaces = [get_namespace(topic) for topic in other_tf_topics]
    other_namespaces = [namespace for namespace in namespaces if not is_in_namespace(camera, namespace)]
    return [topic for topic in topics if not any(is_in_namespace(topic, namespace) for namespace in other_namespaces)]


def _find_nearest_topics(topics: list[str], camera: str) -> list[str]:
    """Return the `topics` that share the longest namespace with `camera`, in their order."""
    namespace = get_namespace(camera)
    while namespace and not any(is_in_namespace(topic, namespace) for topic in topics):
        namespace = namespace[:-1]
    return [topic for topic in topics if is_in_namespace(topic, namespace)]
