"""Separates the TF of a camera's vehicle from that of other vehicles, which can have the same frame names."""

import itertools
from collections.abc import Collection, Sequence
from contextlib import closing, suppress

from aqua_perception.errors import AquaError
from aqua_perception.sensors.headers import Message
from aqua_perception.survey.bag_file import BagFile, deserialize_message
from aqua_perception.survey.bag_storage.base import Channel

_STATIC_SUFFIX = "_static"
_PREVIEWED_MESSAGE_COUNT = 200  # of each topic

Namespace = tuple[str, ...]


class TfFilter:
    """Takes each frame's transform from the innermost namespace that publishes one.

    Args:
        bag: The bag, whose first TF messages are read in advance.
        topics: From `select_tf_topics`.
    """

    def __init__(self, bag: BagFile, topics: Collection[str]) -> None:
        self._depths_by_topic = {topic: len(get_namespace(topic)) for topic in topics}
        self._depths_by_frame: dict[str, int] = {}
        min_depth = min(self._depths_by_topic.values(), default=0)
        for channel in get_tf_channels(bag):
            if self._depths_by_topic.get(channel.topic, 0) > min_depth:
                self._preview_channel(bag, channel)

    def filter_transforms(self, topic: str, transforms: Sequence[Message]) -> list[Message]:
        """Return those of a message's `transforms` whose child frame no namespace further in has published."""
        depth = self._depths_by_topic[topic]
        accepted_transforms = []
        for transform in transforms:
            frame = transform.child_frame_id.lstrip("/")
            if depth >= self._depths_by_frame.get(frame, 0):
                self._depths_by_frame[frame] = depth
                accepted_transforms.append(transform)
        return accepted_transforms

    def _preview_channel(self, bag: BagFile, channel: Channel) -> None:
        with closing(bag.read_messages([channel])) as messages:
            for serialized in itertools.islice(messages, _PREVIEWED_MESSAGE_COUNT):
                with suppress(AquaError):
                    self.filter_transforms(channel.topic, deserialize_message(serialized).transforms)


def get_tf_channels(bag: BagFile) -> list[Channel]:
    """Return the channels of all TF topics."""
    return [channel for channel in bag.message_counts if channel.type_name.lower() == "tfmessage"]


def select_tf_topics(topics: Collection[str], camera_topic: str) -> set[str]:
    """Return those of the TF `topics` that describe the camera's vehicle.

    These are `tf` and `tf_static` in the namespaces that contain the camera. If the camera is in no namespace with TF,
    and the root has no dynamic TF, then a single tree under any other name is the camera's too.
    """
    own_topics = {
        topic
        for topic in topics
        if _get_tree_name(topic).rpartition("/")[2] == "tf" and is_in_namespace(camera_topic, get_namespace(topic))
    }
    other_trees = {_get_tree_name(topic) for topic in topics if topic not in own_topics}
    has_own_tree = any(get_namespace(topic) or not is_static_topic(topic) for topic in own_topics)
    return set(topics) if not has_own_tree and len(other_trees) == 1 else own_topics


def is_static_topic(topic: str) -> bool:
    """Return whether a TF topic has static transforms."""
    return topic.endswith(_STATIC_SUFFIX)


def get_namespace(topic: str) -> Namespace:
    """Return the components of a topic's name, without the last one."""
    return tuple(topic.strip("/").split("/")[:-1])


def is_in_namespace(topic: str, namespace: Namespace) -> bool:
    """Return whether `topic` is in `namespace`, at any depth."""
    return get_namespace(topic)[: len(namespace)] == namespace


def _get_tree_name(topic: str) -> str:
    return topic.removesuffix(_STATIC_SUFFIX)
