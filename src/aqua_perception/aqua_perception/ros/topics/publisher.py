"""Publishing to the intra-process bus and to DDS."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from rclpy.node import Node
from std_msgs.msg import Header

from aqua_perception.ros.topics.bus import IntraProcessBus, IntraProcessTopic

_Value = TypeVar("_Value")


class TopicPublisher(Generic[_Value]):
    """Passes values to the nodes of this process by reference, and builds a message only for a DDS subscriber.

    The DDS publisher is reliable, which is compatible with both reliable and best-effort subscribers.

    Args:
        node: The publishing node.
        bus: The process's bus. Only subscriptions that are created later receive values through it.
        topic: The topic name before remapping.
        message_type: The ROS message class.
        encode: Builds a message from a header and a value.
        queue_depth: The history depth of the DDS publisher.
    """

    def __init__(
        self,
        node: Node,
        bus: IntraProcessBus,
        topic: str,
        message_type: type,
        encode: Callable[[Header, _Value], Any],
        queue_depth: int,
    ) -> None:
        self._dds_publisher = node.create_publisher(message_type, topic, queue_depth)
        self._encode = encode
        self._local_topic = IntraProcessTopic()
        bus[node.resolve_topic_name(topic)] = self._local_topic

    @property
    def has_dds_subscribers(self) -> bool:
        """Whether the topic has a subscriber through DDS."""
        return self._dds_publisher.get_subscription_count() > 0

    @property
    def has_subscribers(self) -> bool:
        """Whether the topic has a subscriber, in this process or through DDS."""
        return self._local_topic.has_enabled_subscribers or self.has_dds_subscribers

    def publish(self, header: Header, value: _Value) -> None:
        """Publish a value in this process, then through DDS."""
        self.publish_in_process(header, value)
        self.publish_to_dds(header, value)

    def publish_in_process(self, header: Header, value: _Value) -> None:
        """Run the callbacks of this process's subscribers in the calling thread."""
        self._local_topic.publish(header, value)

    def publish_to_dds(self, header: Header, value: _Value) -> None:
        """Encode and send a value, if there is a DDS subscriber."""
        if self.has_dds_subscribers:
            self._dds_publisher.publish(self._encode(header, value))
