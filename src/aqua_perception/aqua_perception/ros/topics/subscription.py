"""Subscribing through the intra-process bus, or through DDS with the publishers' reliability."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from rosidl_runtime_py.utilities import get_message

from aqua_perception.ros.topics.bus import IntraProcessBus, IntraProcessTopic, LocalSubscriber
from aqua_perception.sensors.headers import Message
from aqua_perception.sensors.video_messages import get_message_header

_MAX_SUGGESTED_TOPICS = 5


class MessageDecoder(NamedTuple):
    """How the messages of a topic become the values that callbacks receive. Messages must have a `header`."""

    message_type: type
    convert: Callable[[Any], Any] | None = None  # message to value; None passes the message itself
    deserialize: Callable[[bytes], Any] | None = None  # replaces rclpy's, so that it can reject oversized data
    # Types such as "pkg/msg/Name" that replace `message_type` if the publishers have one. They are imported on demand.
    accepted_type_names: tuple[str, ...] = ()


class TopicSubscription:
    """Delivers a topic's values to a callback, which sees the same type whether they come from the bus or from DDS.

    Only the first subscription to a topic without a publisher in this process subscribes through DDS, so a large
    image is received and converted once per process.

    Large images need a reliable subscription, but that receives nothing from a best-effort publisher. `poll`
    therefore selects the reliability that the publishers offer.

    Args:
        node: The subscribing node.
        bus: The process's bus.
        topic: The topic name before remapping.
        decoder: The message type and its conversion.
        subscriber: The callback and the condition under which it receives values.
        queue_depth: The history depth of the DDS subscription.
        on_error: Called with the exception if a message cannot be converted. The message is dropped.
    """

    def __init__(
        self,
        node: Node,
        bus: IntraProcessBus,
        topic: str,
        decoder: MessageDecoder,
        subscriber: LocalSubscriber,
        queue_depth: int,
        on_error: Callable[[Exception], None],
    ) -> None:
        self.topic = node.resolve_topic_name(topic)
        self._unresolved_topic = topic
        self._node = node
        self._decoder = decoder
        self._message_type = decoder.message_type
        self._missing_type_name: str | None = None  # the publishers' type, if its package is not installed
        self._queue_depth = queue_depth
        self._on_error = on_error
        self._dds_subscriptions: dict[ReliabilityPolicy, Subscription] = {}
        self._reliability = ReliabilityPolicy.BEST_EFFORT
        self._last_header: Message | None = None
        self._last_reliability: ReliabilityPolicy | None = None
        self._local_topic = IntraProcessTopic()  # has no subscribers if the bus already has the topic
        bus.setdefault(self.topic, self._local_topic).subscribers.append(subscriber)

    def poll(self) -> None:
        """Subscribe through DDS with the publishers' reliability, or unsubscribe while no subscriber is enabled."""
        if not self._local_topic.has_enabled_subscribers:
            self.unsubscribe()
            return
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        message_type = self._select_message_type({info.topic_type for info in publishers})
        if message_type is not self._message_type:
            self._message_type = message_type
            if self._dds_subscriptions:  # DDS allows one type per topic, and rclpy destroys them after this callback
                self.unsubscribe()
                return
        if publishers:
            is_reliable = all(info.qos_profile.reliability == ReliabilityPolicy.RELIABLE for info in publishers)
            self._reliability = ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT
        if self._reliability not in self._dds_subscriptions:
            self._dds_subscriptions[self._reliability] = self._node.create_subscription(
                self._message_type,
                self._unresolved_topic,
                partial(self._on_message, self._reliability),
                QoSProfile(depth=self._get_queue_depth(), reliability=self._reliability),
                raw=self._decoder.deserialize is not None,
            )

    def unsubscribe(self) -> None:
        """Stop receiving through DDS until the next `poll`."""
        self._destroy_subscriptions(retained_reliability=None)

    def diagnose_missing_input(self) -> str:
        """Return the most likely reason, according to the ROS graph, why no messages arrive."""
        if self._missing_type_name:
            package_name = self._missing_type_name.partition("/")[0]
            return f"{self.topic} has type {self._missing_type_name}, but the package {package_name} is not installed"
        expected_type = _get_type_name(self._message_type)
        published_types = {info.topic_type for info in self._node.get_publishers_info_by_topic(self.topic)}
        if expected_type in published_types:
            return f"no messages on {self.topic}, although it has a publisher"
        if published_types:
            expected_types = " or ".join(self._decoder.accepted_type_names) or expected_type
            return f"{self.topic} has type {', '.join(published_types)}, expected {expected_types}"
        reason = f"no publisher on {self.topic}"
        similar_topics = self._find_similar_topics()
        if similar_topics:
            reason += f"; available topics: {', '.join(similar_topics[:_MAX_SUGGESTED_TOPICS])}"
        elif os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST":
            reason += " on this machine (ROS_AUTOMATIC_DISCOVERY_RANGE=SUBNET also discovers other machines)"
        return reason

    def _get_queue_depth(self) -> int:
        return self._queue_depth

    def _select_message_type(self, published_type_names: set[str]) -> type:
        """Return the first accepted type that is published and installed. The current type has precedence."""
        self._missing_type_name = None
        if _get_type_name(self._message_type) in published_type_names:
            return self._message_type
        for type_name in self._decoder.accepted_type_names:
            if type_name in published_type_names:
                try:
                    return get_message(type_name)
                except (ImportError, AttributeError):
                    self._missing_type_name = type_name
        return self._message_type

    def _find_similar_topics(self) -> list[str]:
        """Return the published topics of this type, raw or compressed, outside the node's own namespace."""
        namespace_prefix = self._node.get_namespace().rstrip("/") + "/"
        type_suffix = self._decoder.message_type.__name__.removeprefix("Compressed")
        similar_topics = []
        for topic, type_names in self._node.get_topic_names_and_types():
            is_own_topic = namespace_prefix != "/" and topic.startswith(namespace_prefix)
            is_similar = type_names[0].endswith(type_suffix) or type_names[0] in self._decoder.accepted_type_names
            if is_similar and not is_own_topic and self._node.count_publishers(topic):
                similar_topics.append(topic)
        return similar_topics

    def _on_message(self, reliability: ReliabilityPolicy, data: Any) -> None:
        # After a change of reliability, the previous subscription remains until the new one delivers.
        # No message is lost that way, but both may deliver the same one.
        if reliability == self._reliability:
            self._destroy_subscriptions(retained_reliability=reliability)
        try:
            message = self._decoder.deserialize(data) if self._decoder.deserialize else data
        except Exception as error:
            self._on_error(error)
            return
        header = get_message_header(message)
        is_duplicate = reliability != self._last_reliability and header == self._last_header
        self._last_header = header
        self._last_reliability = reliability
        if not is_duplicate:
            self._deliver_message(message)

    def _deliver_message(self, message: Any) -> None:
        try:
            value = self._decoder.convert(message) if self._decoder.convert else message
        except Exception as error:
            self._on_error(error)
            return
        self._local_topic.publish(message.header, value)

    def _destroy_subscriptions(self, retained_reliability: ReliabilityPolicy | None) -> None:
        for reliability in self._dds_subscriptions.keys() - {retained_reliability}:
            self._node.destroy_subscription(self._dds_subscriptions.pop(reliability))


def _get_type_name(message_type: type) -> str:
    package_name = message_type.__module__.partition(".")[0]
    return f"{package_name}/msg/{message_type.__name__}"
