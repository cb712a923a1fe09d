"""Receives a camera's calibration, and republishes it beside an output image."""

from collections.abc import Callable

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.subscription import Subscription
from sensor_msgs.msg import CameraInfo, RegionOfInterest
from std_msgs.msg import Header

from aqua_perception.core.image_ops import Size
from aqua_perception.counting.settings import CalibrationSettings
from aqua_perception.ros.runtime.pipeline_node import PipelineNode
from aqua_perception.ros.topics.qos import IMAGE_QUEUE_DEPTH
from aqua_perception.ros.topics.subscription import MessageDecoder
from aqua_perception.sensors.calibration import CalibrationSource
from aqua_perception.sensors.headers import Message, get_camera_info_topic, get_stamp_seconds
from aqua_perception.sensors.video_messages import remove_video_transport


class CameraInfoInput:
    """Subscribes to a `CameraInfo` topic, and also receives what a transient-local publisher sent earlier.

    Args:
        node: The subscribing node.
        topic: The topic name before remapping.
        callback: Called with each message. It may receive one twice.
        is_needed: The topic is read only while this returns true.
    """

    def __init__(
        self,
        node: PipelineNode,
        topic: str,
        callback: Callable[[CameraInfo], None],
        is_needed: Callable[[], bool] = lambda: True,
    ) -> None:
        self.subscription = node.subscribe_topic(
            topic, MessageDecoder(CameraInfo), lambda _, message: callback(message), IMAGE_QUEUE_DEPTH, is_needed
        )
        self._node = node
        self._unresolved_topic = topic
        self._callback = callback
        self._is_needed = is_needed
        self._durable_subscription: Subscription | None = None

    def poll(self) -> None:
        """Add a transient-local subscription once a publisher offers that. A volatile one would report a mismatch."""
        if self._durable_subscription or not self._node.is_active or not self._is_needed():
            return
        for publisher in self._node.get_publishers_info_by_topic(self.subscription.topic):
            offered = publisher.qos_profile
            if offered.durability == DurabilityPolicy.TRANSIENT_LOCAL:
                qos = QoSProfile(depth=1, reliability=offered.reliability, durability=offered.durability)
                self._durable_subscription = self._node.create_subscription(
                    CameraInfo, self._unresolved_topic, self._callback, qos
                )
                return


class CameraInfoRelay:
    """Publishes the calibration of the node's input `image` beside `output_image_topic`, with each image's header.

    Args:
        node: The publishing node.
        output_image_topic: The topic name before remapping.
        input_topic: The calibration's topic. If empty, the one beside `image`.
        settings: The alternatives to that topic.

    Raises:
        AquaError: If the calibration file is missing or invalid.
    """

    def __init__(
        self, node: PipelineNode, output_image_topic: str, input_topic: str, settings: CalibrationSettings
    ) -> None:
        self._source = CalibrationSource(settings)
        input_topic = input_topic or get_camera_info_topic(remove_video_transport(node.resolve_topic_name("image")))
        output_topic = get_camera_info_topic(node.resolve_topic_name(output_image_topic))
        is_distinct = node.resolve_topic_name(input_topic) != node.resolve_topic_name(output_topic)
        self._publisher = node.create_publisher(CameraInfo, output_topic, IMAGE_QUEUE_DEPTH) if is_distinct else None
        self._input = CameraInfoInput(node, input_topic, self._source.add_message, lambda: self.has_subscribers)

    @property
    def has_subscribers(self) -> bool:
        """Whether the output has a subscriber."""
        return self._publisher is not None and self._publisher.get_subscription_count() > 0

    def poll(self) -> None:
        """Follow the input's publishers. Call this periodically."""
        self._input.poll()

    def publish(self, header: Header, image_size: Size) -> None:
        """Publish the calibration of one image, if it is known and has a subscriber."""
        if self._publisher and self.has_subscribers:
            info = self._source.find_camera_info(get_stamp_seconds(header), image_size)
            if info is not None:
                self._publisher.publish(_build_camera_info_message(header, info))


def _build_camera_info_message(header: Header, info: Message) -> CameraInfo:
    return CameraInfo(
        header=header,
        width=info.width,
        height=info.height,
        distortion_model=info.distortion_model,
        d=np.asarray(info.d, float).tolist(),
        k=info.k,
        r=info.r,
        p=info.p,
        binning_x=info.binning_x,
        binning_y=info.binning_y,
        roi=info.roi if isinstance(info.roi, RegionOfInterest) else RegionOfInterest(),
    )
