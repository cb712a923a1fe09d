"""The base class of the nodes: subscriptions, a frame worker, error handling and diagnostics."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from rclpy.clock import Clock, ClockType
from rclpy.publisher import Publisher, PublisherEventCallbacks
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from aqua_perception.core.detections import Detections
from aqua_perception.core.frame import Frame
from aqua_perception.counting.camera_monitor import CameraMonitor
from aqua_perception.counting.image_quality import CameraCondition
from aqua_perception.errors import AquaError, format_error
from aqua_perception.ros.conversions.detections import deserialize_detections_message, parse_detections_message
from aqua_perception.ros.launching.node_config import NodeConfig
from aqua_perception.ros.runtime.diagnostics import REPORT_INTERVAL_SECONDS, Diagnostics, NodeStatus
from aqua_perception.ros.runtime.frame_statistics import FrameStatistics
from aqua_perception.ros.runtime.lifecycle import AutostartLifecycleNode
from aqua_perception.ros.runtime.worker import LatestItemWorker
from aqua_perception.ros.topics.bus import IntraProcessBus, LocalSubscriber, TopicCallback
from aqua_perception.ros.topics.image_subscription import ImageSubscription
from aqua_perception.ros.topics.qos import RESULT_QUEUE_DEPTH
from aqua_perception.ros.topics.subscription import MessageDecoder, TopicSubscription
from aqua_perception.sensors.images import LazyFrame

_POLL_INTERVAL_SECONDS = 0.25


class CameraFrame(NamedTuple):
    """A decoded frame from one of a node's cameras."""

    camera_index: int
    topic: str  # after remapping
    header: Header
    frame: Frame
    arrival_time: float  # a `time.monotonic` value

    @property
    def is_from_restoration(self) -> bool:
        """Whether the topic is the output of a restoration node."""
        return self.topic.endswith("/image_restored")


class _QueuedImage(NamedTuple):
    camera_index: int
    topic: str
    header: Header
    image: LazyFrame
    arrival_time: float


class PipelineNode(AutostartLifecycleNode):
    """A node of the pipeline.

    Attributes:
        inputs: The subscriptions that the diagnostics describe. The first is the main input.
        statistics: The counts and timing of its frames.
        worker: The thread that processes its frames, if it has one.
        fatal_error: Set by a thread that cannot continue. The process then exits with this error.
        has_results: Whether `on_process_stop` saves results.
    """

    has_results = False

    def __init__(self, name: str, bus: IntraProcessBus, config: NodeConfig) -> None:
        super().__init__(name, config)
        self.inputs: list[TopicSubscription] = []
        self.statistics = FrameStatistics()
        self.worker: LatestItemWorker[Any] | None = None
        self.fatal_error: AquaError | None = None
        self._bus = bus
        self._topic_subscriptions: list[TopicSubscription] = []
        self._camera_monitors: dict[str, CameraMonitor] = {}  # by topic
        self.create_steady_timer(_POLL_INTERVAL_SECONDS, self.poll)
        self.create_steady_timer(REPORT_INTERVAL_SECONDS, Diagnostics(self, self.get_status).publish_report)

    def on_process_start(self) -> None:
        """Start the node's own activity. Called once every node of the process exists."""

    def on_process_stop(self) -> None:
        """Stop the node's threads. Called before any node of the process is destroyed."""
        if self.worker:
            self.worker.stop_thread()

    def destroy_node(self) -> None:
        """Stop the subscriptions' video decoders, and destroy the node."""
        for subscription in self._topic_subscriptions:
            subscription.unsubscribe()
        super().destroy_node()

    def poll(self) -> None:
        """Run periodic maintenance. Called four times per second on the executor thread."""
        for subscription in self._topic_subscriptions:
            subscription.poll()

    def get_status(self) -> NodeStatus:
        """Return the status for the diagnostics. Subclasses extend it with `dataclasses.replace`."""
        camera_monitors = list(self._camera_monitors.items())  # the worker thread adds entries
        input_topics = {subscription.topic for subscription in self.inputs}
        return NodeStatus(
            state=self.state_label,
            activation_error=self.activation_error,
            throughput=self.statistics.compute_throughput(),
            processed_count=self.statistics.processed_count,
            skipped_count=self.worker.skipped_count if self.worker else 0,
            failed_count=self.statistics.failed_count,
            recent_error=self.statistics.recent_error,
            busy_seconds=self.worker.busy_seconds if self.worker else 0.0,
            idle_reason=self.inputs[0].diagnose_missing_input() if self.inputs else None,
            warnings=[
                f"the image on {topic} is {monitor.condition.value}"
                for topic, monitor in camera_monitors
                if topic in input_topics and monitor.persistent_condition is not CameraCondition.OK
            ],
        )

    def create_publisher(self, *args: Any, **kwargs: Any) -> Publisher:
        """Create a publisher without rclpy's default QoS event handlers, which would enlarge every wait set."""
        event_callbacks = PublisherEventCallbacks(use_default_callbacks=False)
        return super().create_publisher(*args, event_callbacks=event_callbacks, **kwargs)

    def create_steady_timer(self, interval_seconds: float, callback: Callable[[], None]) -> None:
        """Create a timer on the steady clock, which keeps running while simulated time is paused."""
        self.create_timer(interval_seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def create_header(self) -> Header:
        """Return a header with the current ROS time, for a message that belongs to no frame."""
        return Header(stamp=self.get_clock().now().to_msg())

    def get_image_message_type(self, topic: str = "image") -> type:
        """Return `CompressedImage` if the remapped name of `topic` ends in `/compressed`, and otherwise `Image`."""
        return CompressedImage if self.resolve_topic_name(topic).endswith("/compressed") else Image

    def subscribe_topic(
        self,
        topic: str,
        decoder: MessageDecoder,
        callback: TopicCallback[Any],
        queue_depth: int,
        is_needed: Callable[[], bool] = lambda: True,
    ) -> TopicSubscription:
        """Add an input. A message that cannot be converted counts as a failed frame.

        Args:
            topic: The topic name before remapping.
            decoder: The message type and its conversion.
            callback: Called with each header and value. A publisher in this process calls it from its own thread.
            queue_depth: The history depth of the DDS subscription.
            is_needed: The topic is read only while this returns true and the node is active.
        """
        subscriber = self._create_subscriber(callback, is_needed)
        subscription = TopicSubscription(
            self, self._bus, topic, decoder, subscriber, queue_depth, on_error=self._report_frame_error
        )
        return self._add_input(subscription)

    def subscribe_images(
        self, topic: str, callback: TopicCallback[LazyFrame], is_needed: Callable[[], bool] = lambda: True
    ) -> TopicSubscription:
        """Add an input of raw images, compressed images or video. See `subscribe_topic` for the arguments."""
        subscriber = self._create_subscriber(callback, is_needed)
        message_type = self.get_image_message_type(topic)
        subscription = ImageSubscription(self, self._bus, topic, message_type, subscriber, self._report_frame_error)
        return self._add_input(subscription)

    def subscribe_detections(
        self, topic: str, callback: TopicCallback[Detections], is_needed: Callable[[], bool] = lambda: True
    ) -> TopicSubscription:
        """Add an input of detections or tracks. See `subscribe_topic` for the arguments."""
        decoder = MessageDecoder(Detection2DArray, parse_detections_message, deserialize_detections_message)
        return self.subscribe_topic(topic, decoder, callback, RESULT_QUEUE_DEPTH, is_needed)

    def start_frame_worker(
        self,
        process_frames: Callable[[list[CameraFrame]], None],
        needs_full_resolution: Callable[[], bool] = lambda: False,
    ) -> None:
        """Start the thread that decodes and processes the images of `subscribe_camera`.

        Args:
            process_frames: Called with the latest frame of each camera that has a new one.
            needs_full_resolution: Returns whether `process_frames` will read the full-resolution image.
        """

        def process_images(queued_images: list[_QueuedImage]) -> None:
            frames = []
            for camera_index, topic, header, image, arrival_time in queued_images:
                with self.catch_frame_errors():
                    frame = image.get_frame(needs_full_resolution())
                    frames.append(CameraFrame(camera_index, topic, header, frame, arrival_time))
            if frames:
                self.run_frame_callback(partial(process_frames, frames), [frame.arrival_time for frame in frames])

        self.worker = LatestItemWorker(self.get_name(), process_images)

    def subscribe_camera(
        self,
        topic: str,
        camera_index: int = 0,
        is_needed: Callable[[], bool] = lambda: True,
        has_subscribers: Callable[[], bool] = lambda: True,
    ) -> TopicSubscription:
        """Add an input whose images go to the frame worker.

        Args:
            topic: The topic name before remapping.
            camera_index: The camera, whose subscription must have this index in `inputs`.
            is_needed: The topic is read only while this returns true.
            has_subscribers: While this returns false, images are counted but neither decoded nor processed.
        """
        resolved_topic = self.resolve_topic_name(topic)

        def submit_image(header: Header, image: LazyFrame) -> None:
            if self.worker and has_subscribers():
                queued_image = _QueuedImage(camera_index, resolved_topic, header, image, time.monotonic())
                self.worker.submit_item(queued_image, camera_index)
            else:
                self.statistics.record_success(time.monotonic())

        return self.subscribe_images(topic, submit_image, is_needed)

    def check_image_quality(self, camera_frame: CameraFrame) -> None:
        """Check an underwater image for the diagnostics. A restored image is skipped, since its source is checked."""
        if camera_frame.is_from_restoration:
            return
        topic = camera_frame.topic
        if topic not in self._camera_monitors:
            self._camera_monitors[topic] = CameraMonitor(is_underwater=True)
        monitor = self._camera_monitors[topic]
        if monitor.is_sample_due(camera_frame.arrival_time):
            monitor.update(camera_frame.frame.decoded_image, camera_frame.arrival_time)

    def run_frame_callback(self, callback: Callable[[], None], arrival_times: Sequence[float] = ()) -> None:
        """Run `callback` and record its latency, or report its exception.

        Args:
            callback: Processes one frame or one batch.
            arrival_times: The `time.monotonic` value at each frame's arrival. The default is one frame, arriving now.
        """
        arrival_times = arrival_times or [time.monotonic()]
        with self.catch_frame_errors():
            callback()
            for arrival_time in arrival_times:
                self.statistics.record_success(arrival_time)

    @contextmanager
    def catch_frame_errors(self) -> Iterator[None]:
        """Report an exception in the block as a failed frame, and continue after the block."""
        try:
            yield
        except Exception as error:
            self._report_frame_error(error)

    def _create_subscriber(self, callback: TopicCallback[Any], is_needed: Callable[[], bool]) -> LocalSubscriber:
        return LocalSubscriber(callback, lambda: self.is_active and is_needed())

    def _add_input(self, subscription: TopicSubscription) -> TopicSubscription:
        self._topic_subscriptions.append(subscription)
        self.inputs.append(subscription)
        return subscription

    def _report_frame_error(self, error: Exception) -> None:
        """Record a failed frame. Only the first of a series is logged."""
        error_message = format_error(error)
        is_first_error = self.statistics.recent_error is None
        self.statistics.record_failure(error_message)
        if is_first_error:
            self.get_logger().warning(f"skipped a frame: {error_message}")
