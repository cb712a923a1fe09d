"""Subscribing to raw images, compressed images or video."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from aqua_perception.core.bit_depth import BitDepthConverter
from aqua_perception.ros.topics.bus import IntraProcessBus, LocalSubscriber
from aqua_perception.ros.topics.qos import COMPRESSED_QUEUE_DEPTH, IMAGE_QUEUE_DEPTH
from aqua_perception.ros.topics.subscription import MessageDecoder, TopicSubscription
from aqua_perception.ros.topics.video_worker import VideoWorker
from aqua_perception.sensors.images import LazyFrame
from aqua_perception.sensors.video_messages import VIDEO_TYPES, parse_video_packet
from aqua_perception.sensors.video_stream import VideoFrameMessage

_CAMERA_TYPE_NAMES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage", *VIDEO_TYPES)


class ImageSubscription(TopicSubscription):
    """Delivers a `LazyFrame` for each image or video frame. The nodes of a process share one video decoder.

    `message_type` applies until the topic has a publisher. See `TopicSubscription` for the other arguments.
    """

    def __init__(
        self,
        node: Node,
        bus: IntraProcessBus,
        topic: str,
        message_type: type,
        subscriber: LocalSubscriber,
        on_error: Callable[[Exception], None],
    ) -> None:
        decoder = MessageDecoder(message_type, accepted_type_names=_CAMERA_TYPE_NAMES)
        super().__init__(node, bus, topic, decoder, subscriber, IMAGE_QUEUE_DEPTH, on_error)
        self._bit_depth_converter = BitDepthConverter()
        self._video_worker: VideoWorker | None = None

    def unsubscribe(self) -> None:
        super().unsubscribe()
        if self._video_worker:
            self._video_worker.stop_thread()
            self._video_worker = None

    def diagnose_missing_input(self) -> str:
        reason = super().diagnose_missing_input()
        is_waiting = self._video_worker is not None and self._video_worker.is_waiting_for_keyframe
        if is_waiting and self._node.count_publishers(self.topic):
            return f"waiting for a keyframe with parameter sets on {self.topic}"
        return reason

    def _get_queue_depth(self) -> int:
        return IMAGE_QUEUE_DEPTH if self._message_type is Image else COMPRESSED_QUEUE_DEPTH

    def _deliver_message(self, message: Any) -> None:
        try:
            packet = parse_video_packet(message)
        except Exception as error:
            self._on_error(error)
            return
        if packet is None:
            self._local_topic.publish(message.header, LazyFrame(message, self._bit_depth_converter))
            return
        if self._video_worker is None:
            self._video_worker = VideoWorker(self._deliver_video_frame, self._on_error)
        self._video_worker.submit_packet(packet)

    def _deliver_video_frame(self, frame: VideoFrameMessage) -> None:
        header = Header(stamp=frame.header.stamp, frame_id=frame.header.frame_id)
        self._local_topic.publish(header, LazyFrame(frame))
