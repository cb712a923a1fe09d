"""The `player` node: publishes a file, device, stream or demo on `image`."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from pydantic import Field
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from aqua_perception.core.frame import Frame
from aqua_perception.errors import AquaError, get_first_line
from aqua_perception.pipeline.playback import Playback
from aqua_perception.ros.conversions.images import build_compressed_image_message, build_image_message
from aqua_perception.ros.launching.node_config import NodeConfig
from aqua_perception.ros.launching.source_type import write_source_type
from aqua_perception.ros.runtime.diagnostics import NodeStatus
from aqua_perception.ros.runtime.parameters import NodeParameters
from aqua_perception.ros.runtime.pipeline_node import PipelineNode
from aqua_perception.ros.topics.bus import IntraProcessBus
from aqua_perception.ros.topics.demo_publisher import DemoSensorPublisher
from aqua_perception.ros.topics.publisher import TopicPublisher
from aqua_perception.ros.topics.qos import IMAGE_QUEUE_DEPTH
from aqua_perception.sensors.images import LazyFrame
from aqua_perception.simulation.seabed.dive import Dive
from aqua_perception.utils.settings import Settings

_RETRY_DELAY_SECONDS = 0.5  # before a source is reopened
_MAX_LAG_SECONDS = 0.5  # behind a file's timestamps; beyond it, the schedule shifts instead of catching up
_WAIT_INTERVAL_SECONDS = 0.05
_JOIN_TIMEOUT_SECONDS = 1.0
_BEFORE_FIRST_FRAME = -1.0  # a source time that precedes every frame
_NANOSECONDS_PER_SECOND = 1_000_000_000


class PlayerSettings(Settings):
    """The source and how it is played."""

    source: str = Field(
        frozen=True, min_length=1, description="demo, demo-pond, a video, an image, a directory, a device or a URL."
    )
    rate: float = Field(15.0, ge=0.01, le=240, frozen=True, description="Frames per second of images and the demos.")
    loop: bool = Field(False, description="Repeat a video or directory indefinitely. Totals keep increasing.")
    frame_id: str = Field("camera", description="The frame_id of the image headers. If unset, demo uses its own.")


class PlayerNode(PipelineNode):
    """Plays a source in real time.

    A file's frames are stamped with their own timestamps, offset to the start of playback. Live frames are stamped on
    arrival.
    """

    def __init__(self, bus: IntraProcessBus, config: NodeConfig) -> None:
        super().__init__("player", bus, config)
        self._node_parameters = NodeParameters(self, PlayerSettings, config)
        settings = self._node_parameters.settings
        # A restarted node retries a live source. Only a recording has a position, and its URL must be opened to tell.
        should_defer_open = self.restart_state.is_restarted and "position_seconds" not in self.restart_state.values
        self._playback = Playback(settings.source, settings.rate, should_defer_open)
        write_source_type(config, self._playback.is_live)
        self._demo_sensors = None
        if isinstance(self._playback.scene, Dive):
            explicit_frame_id = settings.frame_id if "frame_id" in settings.model_fields_set else ""
            self._demo_sensors = DemoSensorPublisher(self, self._playback.scene, explicit_frame_id)
            camera_frame_id = self._demo_sensors.frame_ids.camera
            self._node_parameters.settings = settings.model_copy(update={"frame_id": camera_frame_id})
        # Anyone on the network can read parameters, so the source is reported without its secrets.
        self._node_parameters.declare_parameters(source=self._playback.name)

        self._message_type = self.get_image_message_type()
        self._image_publisher = TopicPublisher(
            self, bus, "image", self._message_type, self._encode_image, IMAGE_QUEUE_DEPTH
        )
        self._idle_reason: str | None = None
        # The source time of the last published frame. A restarted node resumes after it.
        self._position_seconds: float = self.restart_state.values.get("position_seconds", _BEFORE_FIRST_FRAME)
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run_playback, name="player", daemon=True)

    def on_process_start(self) -> None:
        self._thread.start()

    def on_process_stop(self) -> None:
        self._stop_event.set()
        if self._thread.is_alive():
            self._thread.join(_JOIN_TIMEOUT_SECONDS)

    def poll(self) -> None:
        is_file = not (self._playback.is_live or self._playback.scene)
        if is_file:
            self.restart_state.update_values(position_seconds=self._position_seconds)

    def get_status(self) -> NodeStatus:
        return replace(super().get_status(), idle_reason=self._idle_reason, key_values={"source": self._playback.name})

    def _run_playback(self) -> None:
        playback = self._playback
        topic = self.resolve_topic_name("image")
        if not playback.is_live:  # without a subscriber, the start of a file would be lost
            self._idle_reason = f"waiting for a subscriber to {topic}"
            self._wait_until(lambda: self._image_publisher.has_subscribers)
        self.get_logger().info(f"playing '{playback.name}' on {topic}")
        while not self._stop_event.is_set():
            self._idle_reason = f"no images from '{playback.name}'"
            try:
                self._play_source()
            except Exception as error:
                self._idle_reason = get_first_line(error)
                has_played = self.statistics.processed_count > 0 or self.restart_state.is_restarted
                if not (playback.is_live or has_played):
                    self.fatal_error = AquaError(self._idle_reason)
                    return
                delay_seconds = _RETRY_DELAY_SECONDS
            else:
                self._idle_reason = f"'{playback.name}' has ended"
                delay_seconds = _RETRY_DELAY_SECONDS if playback.is_live else 1 / playback.rate
            is_stopping = self._stop_event.wait(delay_seconds)
            if not (is_stopping or playback.is_live or self._node_parameters.settings.loop):
                self.get_logger().info(f"{self._idle_reason}; {self.statistics.processed_count} frames were played")
                return
            self._position_seconds = _BEFORE_FIRST_FRAME

    def _play_source(self) -> None:
        """Play the source once. While the node is inactive, a file pauses and live frames are discarded."""
        is_live = self._playback.is_live
        # The monotonic time and the ROS time that correspond to source time 0.
        start_time = 0.0
        start_stamp_ns = None
        for source_time, image in self._playback:
            if not is_live:
                self._wait_until(lambda: self.is_active)
            if self._stop_event.is_set():
                return
            if source_time <= self._position_seconds or not self.is_active:
                continue
            source_time_ns = round(source_time * _NANOSECONDS_PER_SECOND)
            if start_stamp_ns is None or is_live:
                start_time = time.monotonic() - source_time
                start_stamp_ns = self.get_clock().now().nanoseconds - source_time_ns
            start_time = max(start_time, time.monotonic() - source_time - _MAX_LAG_SECONDS)
            if self._stop_event.wait(start_time + source_time - time.monotonic()):
                return
            self._publish_frame(image, start_stamp_ns + source_time_ns, source_time)
            self._position_seconds = _BEFORE_FIRST_FRAME if is_live else source_time

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        """Block until `condition` returns true or the node is stopped."""
        while not condition():
            if self._stop_event.wait(_WAIT_INTERVAL_SECONDS):
                return

    def _publish_frame(self, image: np.ndarray, stamp_ns: int, source_time: float) -> None:
        if self._demo_sensors:
            self._demo_sensors.publish_readings(stamp_ns, source_time)
        header = Header(frame_id=self._node_parameters.settings.frame_id)
        header.stamp.sec, header.stamp.nanosec = divmod(stamp_ns, _NANOSECONDS_PER_SECOND)
        self.run_frame_callback(lambda: self._image_publisher.publish(header, LazyFrame(Frame(image))))

    def _encode_image(self, header: Header, image: LazyFrame) -> Image | CompressedImage:
        if self._message_type is CompressedImage:
            return build_compressed_image_message(header, image.get_frame().raw)
        return build_image_message(header, image.get_frame().raw)
