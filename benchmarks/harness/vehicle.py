"""A simulated vehicle that publishes frames, TF and altitude, and records the counts that come back."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from aqua_perception_msgs.msg import Counts
from rosidl_runtime_py import set_message_fields
from sensor_msgs.msg import CameraInfo, Image, Range
from tf2_msgs.msg import TFMessage

from aqua_perception.mapping.camera_model import CameraModel
from aqua_perception.ros.topics.qos import IMAGE_QUEUE_DEPTH, RESULT_QUEUE_DEPTH, create_transient_local_qos
from aqua_perception.simulation.seabed.routes import VehicleState
from aqua_perception.simulation.seabed.sensors import (
    VehicleFrameIds,
    build_header,
    build_sensor_messages,
    build_static_transforms,
)
from harness.frames import FRAME_RATE
from harness.topics import CAMERA_TOPIC, sleep_until_next_period

_ALTITUDE_METERS = 1.15
_FRAME_IDS = VehicleFrameIds()
# In the order of `build_sensor_messages`.
_SENSOR_TOPICS = {"/tf": TFMessage, "/altitude": Range, "/camera/camera_info": CameraInfo}


class CountedFrame(NamedTuple):
    """The monotonic times at which a frame was published and at which its counts arrived, in seconds."""

    publish_time: float
    arrival_time: float


class SimulatedVehicle:
    """Moves along a straight line at a constant altitude.

    Args:
        node: The rclpy node to use, which another thread must spin.
        camera_model: The calibration to publish.

    Attributes:
        distance_meters: The distance from the start.
        scored_frame_count: The number of frames published with `is_scored`.
        counted_frames: The frames for which counts that are not stale have arrived.
        total: The latest sum of the totals of all classes.
        total_decrease_count: How often `total` has decreased.
    """

    def __init__(self, node: Any, camera_model: CameraModel) -> None:
        self.distance_meters = 0.0
        self.scored_frame_count = 0
        self.counted_frames: list[CountedFrame] = []
        self.total = 0
        self.total_decrease_count = 0
        self._camera_model = camera_model
        self._clock_offset_seconds = 0.0
        self._publish_times: dict[int, float] = {}  # of the frames without counts, keyed by stamp in nanoseconds
        self._sensor_publishers = [
            node.create_publisher(message_type, topic, IMAGE_QUEUE_DEPTH)
            for topic, message_type in _SENSOR_TOPICS.items()
        ]
        self._image_publisher = node.create_publisher(Image, CAMERA_TOPIC, IMAGE_QUEUE_DEPTH)
        static_publisher = node.create_publisher(TFMessage, "/tf_static", create_transient_local_qos(1))
        _publish_fields(static_publisher, build_static_transforms(0, _FRAME_IDS))
        node.create_subscription(Counts, "/aqua/counts", self._record_counts, RESULT_QUEUE_DEPTH)

    def shift_clock(self, seconds: float) -> None:
        """Add `seconds` to all later header stamps."""
        self._clock_offset_seconds += seconds

    def publish_frames(
        self, images: Sequence[Image], duration_seconds: float, speed: float = 0, is_scored: bool = True
    ) -> None:
        """Publish in real time, and return after `duration_seconds`.

        Args:
            images: The messages to publish in a loop. If there are none, only the other sensors publish.
            duration_seconds: The duration.
            speed: The vehicle's speed, in metres per second.
            is_scored: Whether the frames are expected to be counted.
        """
        for frame_index in range(round(duration_seconds * FRAME_RATE)):
            sleep_until_next_period(FRAME_RATE)
            self.distance_meters += speed / FRAME_RATE
            stamp_ns = round((time.time() + self._clock_offset_seconds) * 1e9)
            state = VehicleState(0, self.distance_meters, 0, _ALTITUDE_METERS)
            sensor_fields = build_sensor_messages(stamp_ns, _FRAME_IDS, self._camera_model, state, state.altitude)
            for publisher, fields in zip(self._sensor_publishers, sensor_fields, strict=True):
                _publish_fields(publisher, fields)
            if not images:
                continue
            image = images[frame_index % len(images)]
            set_message_fields(image.header, build_header(stamp_ns, _FRAME_IDS.camera))
            self._publish_times[stamp_ns] = time.monotonic()
            if is_scored:
                self.scored_frame_count += 1
            self._image_publisher.publish(image)

    def _record_counts(self, counts: Counts) -> None:
        total = sum(class_count.total for class_count in counts.classes)
        if total < self.total:
            self.total_decrease_count += 1
        self.total = total
        stamp_ns = counts.header.stamp.sec * 10**9 + counts.header.stamp.nanosec
        if not counts.stale and stamp_ns in self._publish_times:
            self.counted_frames.append(CountedFrame(self._publish_times.pop(stamp_ns), time.monotonic()))


def _publish_fields(publisher: Any, fields: dict[str, Any]) -> None:
    message = publisher.msg_type()
    set_message_fields(message, fields)
    publisher.publish(message)
