"""The counter's subscriptions for localization."""

import threading
import time
from collections.abc import Callable
from functools import partial

from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, Image, Range
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from aqua_perception.counting.settings import CounterSettings
from aqua_perception.ros.launching.wiring import validate_topic_parameters
from aqua_perception.ros.nodes.camera_info_topics import CameraInfoInput
from aqua_perception.ros.runtime.pipeline_node import PipelineNode
from aqua_perception.ros.topics.qos import IMAGE_QUEUE_DEPTH, RESULT_QUEUE_DEPTH, create_transient_local_qos
from aqua_perception.ros.topics.subscription import MessageDecoder
from aqua_perception.sensors.altimeter import ALTITUDE_TYPES
from aqua_perception.sensors.headers import Message
from aqua_perception.sensors.localization_error import LocalizationError
from aqua_perception.sensors.localizer import Localizer
from aqua_perception.sensors.odometry import ODOMETRY_TYPES, decode_odometry


class LocalizationInputs:
    """Fills `localizer` from `camera_info`, `altitude`, `depth`, the odometry and TF.

    TF is subscribed only once there is a calibration, since reading it costs time.

    Args:
        node: The subscribing node.
        settings: The counter's parameters.
        lock: Guards `localizer`.
        on_transform: Called after each TF or odometry message, without the lock.

    Raises:
        AquaError: If a topic's name or the calibration file is invalid.
    """

    def __init__(
        self, node: PipelineNode, settings: CounterSettings, lock: threading.Lock, on_transform: Callable[[], None]
    ) -> None:
        validate_topic_parameters(settings.model_dump())
        self._node = node
        self._odometry_axes = settings.odometry_axes
        self._lock = lock
        self._on_transform = on_transform
        self._has_tf_subscriptions = False

        self._camera_info_input = CameraInfoInput(
            node, settings.camera_info_topic or "camera_info", self._on_camera_info
        )
        altitude_decoder = MessageDecoder(Range, accepted_type_names=ALTITUDE_TYPES)
        altitude_input = node.subscribe_topic(
            settings.altitude_topic or "altitude", altitude_decoder, self._on_altitude, RESULT_QUEUE_DEPTH
        )
        node.subscribe_topic("depth", MessageDecoder(Image), self._on_depth_image, IMAGE_QUEUE_DEPTH)
        self._silent_inputs = {"altitude": altitude_input}  # until their first message
        odometry_topic = ""
        if settings.odometry_topic:
            odometry_decoder = MessageDecoder(Odometry, accepted_type_names=ODOMETRY_TYPES)
            self._silent_inputs["odometry"] = node.subscribe_topic(
                settings.odometry_topic, odometry_decoder, self._on_odometry, RESULT_QUEUE_DEPTH
            )
            odometry_topic = self._silent_inputs["odometry"].topic

        camera_info_topic = self._camera_info_input.subscription.topic
        self.localizer = Localizer(camera_info_topic, altitude_input.topic, odometry_topic, settings)
        if settings.camera_info_url or settings.field_of_view:
            self._subscribe_tf()

    def poll(self) -> None:
        """Follow the publishers of `camera_info`. Call this periodically."""
        self._camera_info_input.poll()

    def describe_error(self, error: LocalizationError) -> str:
        """Return the message of `error`, and what the ROS graph shows of the input if it has never been received."""
        for name, subscription in self._silent_inputs.items():
            if f"{name} on {subscription.topic}" in error.reason:
                return f"{error}; {subscription.diagnose_missing_input()}"
        return str(error)

    def _subscribe_tf(self) -> None:
        self._has_tf_subscriptions = True
        static_qos = create_transient_local_qos(RESULT_QUEUE_DEPTH)
        self._node.create_subscription(TFMessage, "/tf", partial(self._on_tf_message, False), RESULT_QUEUE_DEPTH)
        self._node.create_subscription(TFMessage, "/tf_static", partial(self._on_tf_message, True), static_qos)

    def _on_camera_info(self, message: CameraInfo) -> None:
        if not self._has_tf_subscriptions:
            self._subscribe_tf()
        with self._lock:
            self.localizer.calibration_source.add_message(message)

    def _on_altitude(self, header: Header, message: Message) -> None:
        self._silent_inputs.pop("altitude", None)
        with self._lock, self._node.catch_frame_errors():
            self.localizer.altimeter.add_message(message)

    def _on_odometry(self, header: Header, message: Message) -> None:
        self._silent_inputs.pop("odometry", None)
        with self._lock, self._node.catch_frame_errors():
            self.localizer.poses.add_odometry(decode_odometry(message, self._odometry_axes), time.monotonic())
        self._on_transform()

    def _on_depth_image(self, header: Header, message: Image) -> None:
        with self._lock:
            self.localizer.add_depth_image(message)

    def _on_tf_message(self, is_static: bool, message: TFMessage) -> None:
        with self._lock:
            self.localizer.tf_buffer.add_message(message, is_static)
        self._on_transform()
