"""An image output in image_transport's raw and compressed forms."""

from collections.abc import Callable

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from aqua_perception.core.frame import Frame
from aqua_perception.ros.conversions.images import build_compressed_image_message, build_image_message
from aqua_perception.ros.topics.bus import IntraProcessBus, IntraProcessTopic
from aqua_perception.ros.topics.qos import IMAGE_QUEUE_DEPTH
from aqua_perception.sensors.images import LazyFrame


class ImagePublisher:
    """Publishes `topic` and, as JPEG, `topic/compressed`. Each message is built only for a DDS subscriber.

    Args:
        node: The publishing node.
        bus: The process's bus, on which nodes receive either topic by reference.
        topic: The topic name before remapping. The compressed topic follows its remapping.
        render_image: Returns the BGR uint8 image of a frame. It is called at most once per frame.
    """

    def __init__(
        self,
        node: Node,
        bus: IntraProcessBus,
        topic: str,
        render_image: Callable[[Frame], np.ndarray] = lambda frame: frame.pixels,
    ) -> None:
        resolved_topic = node.resolve_topic_name(topic)
        self._raw_publisher = node.create_publisher(Image, topic, IMAGE_QUEUE_DEPTH)
        self._jpeg_publisher = node.create_publisher(CompressedImage, f"{resolved_topic}/compressed", IMAGE_QUEUE_DEPTH)
        self._render_image = render_image
        self._local_topic = IntraProcessTopic()
        bus[resolved_topic] = self._local_topic
        bus[self._jpeg_publisher.topic_name] = self._local_topic

    @property
    def has_dds_subscribers(self) -> bool:
        """Whether either topic has a subscriber through DDS."""
        return self._raw_publisher.get_subscription_count() + self._jpeg_publisher.get_subscription_count() > 0

    @property
    def has_subscribers(self) -> bool:
        """Whether either topic has a subscriber, in this process or through DDS."""
        return self._local_topic.has_enabled_subscribers or self.has_dds_subscribers

    def publish(self, header: Header, frame: Frame) -> None:
        """Publish a frame in this process, then through DDS."""
        self._local_topic.publish(header, LazyFrame(frame))
        if not self.has_dds_subscribers:
            return
        image = self._render_image(frame)
        if self._raw_publisher.get_subscription_count():
            self._raw_publisher.publish(build_image_message(header, image))
        if self._jpeg_publisher.get_subscription_count():
            self._jpeg_publisher.publish(build_compressed_image_message(header, image))
