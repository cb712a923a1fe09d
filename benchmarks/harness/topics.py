"""Publishes messages to another process over DDS, and times its responses."""

import os
import signal
import struct
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import psutil
import rclpy
from rclpy.executors import SingleThreadedExecutor

from aqua_perception.ros.topics.qos import IMAGE_QUEUE_DEPTH, RESULT_QUEUE_DEPTH
from aqua_perception.utils.files import get_share_directory
from harness.peer import start_peer

CAMERA_TOPIC = "/camera/image_raw"
DETECTIONS_TOPIC = "/aqua/detections"
UNDERWATER_LAUNCH = ("launch", "aqua_perception", "underwater.launch.py")

_BACKGROUND_OPTIONS: dict[str, Any] = {
    "stdout": subprocess.DEVNULL,
    "stderr": subprocess.DEVNULL,
    "start_new_session": True,
}
_WARM_UP_SECONDS = 2
_START_TIMEOUT_SECONDS = 120
_DRAIN_SECONDS = 1
_MAX_STAMP_OFFSET_SECONDS = 1e6
_SERIALIZED_STAMP = struct.Struct("<4xiI")  # the CDR encapsulation header, then `header.stamp`

ProcessContext = AbstractContextManager[subprocess.Popen[Any]]


class TopicTiming(NamedTuple):
    """How a process responded to its input topics, after its warm-up."""

    response_fraction: float  # of the published messages
    response_rate: float  # per second
    median_latency_ms: float
    p99_latency_ms: float
    start_seconds: float  # from starting the process to its first response
    memory_mb: float


class _Response(NamedTuple):
    """The monotonic times of one response, in seconds."""

    stamp: float
    arrival_time: float


def initialize_ros() -> None:
    """Initialise rclpy. This process and its children use the bundled DDS profile."""
    os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(get_share_directory("config") / "fastdds.xml")
    rclpy.init()


@contextmanager
def run_ros2(*arguments: str) -> Iterator[subprocess.Popen[Any]]:
    """Run a `ros2` command until the context exits. A temporary `ROS_HOME` protects the user's counter state."""
    with TemporaryDirectory() as ros_home:
        environment = {**os.environ, "ROS_HOME": ros_home}
        process = subprocess.Popen(("ros2", *arguments), env=environment, **_BACKGROUND_OPTIONS)
        try:
            yield process
        finally:
            _stop_process_group(process)


@contextmanager
def run_peer_node(network: str) -> Iterator[subprocess.Popen[Any]]:
    """Run the peer's node in int8, from `CAMERA_TOPIC` to `DETECTIONS_TOPIC`, until the context exits."""
    process = start_peer("run_node", network, "int8", CAMERA_TOPIC, DETECTIONS_TOPIC, **_BACKGROUND_OPTIONS)
    try:
        yield process
    finally:
        _stop_process_group(process)


def sleep_until_next_period(rate: float) -> None:
    """Sleep until the monotonic clock reaches the next multiple of `1 / rate` seconds."""
    time.sleep(-time.monotonic() % (1 / rate))


def measure_memory_mb(process_id: int) -> float:
    """Return the resident memory of the children of a `ros2` process, or of a process that has no children."""
    parent = psutil.Process(process_id)
    return sum(process.memory_info().rss for process in parent.children() or [parent]) / 1e6


def measure_topic_timing(
    process_context: ProcessContext,
    inputs: Mapping[str, Sequence[Any]],
    outputs: Mapping[str, type],
    rate: float,
    duration_seconds: float,
) -> TopicTiming:
    """Publish reliably to a process, and match its responses by their header stamps.

    Args:
        process_context: Runs the process under test.
        inputs: By topic, the messages to publish in a loop. Those of one period have the same stamp.
        outputs: By topic, the message type of the responses.
        rate: Messages per second on each input topic.
        duration_seconds: The duration of the measurement, after the warm-up.

    Raises:
        RuntimeError: If the process does not respond.
    """
    responses: list[_Response] = []
    stamps: list[float] = []

    def record_response(serialized_message: bytes) -> None:
        seconds, nanoseconds = _SERIALIZED_STAMP.unpack_from(serialized_message)
        if seconds < start_time + _MAX_STAMP_OFFSET_SECONDS:  # a stale count has a wall-clock stamp
            responses.append(_Response(seconds + nanoseconds * 1e-9, time.monotonic()))

    def get_end_time() -> float:
        if not responses:
            return start_time + _START_TIMEOUT_SECONDS
        return responses[0].arrival_time + _WARM_UP_SECONDS + duration_seconds

    node = rclpy.create_node("benchmark", enable_rosout=False)
    publishers = {
        topic: node.create_publisher(type(messages[0]), topic, IMAGE_QUEUE_DEPTH) for topic, messages in inputs.items()
    }
    for topic, message_type in outputs.items():
        node.create_subscription(message_type, topic, record_response, RESULT_QUEUE_DEPTH, raw=True)
    start_time = time.monotonic()
    with spin_in_background(node), process_context as process:
        while time.monotonic() < get_end_time():
            sleep_until_next_period(rate)
            seconds, nanoseconds = divmod(time.monotonic_ns(), 10**9)
            stamps.append(seconds + nanoseconds * 1e-9)
            for topic, messages in inputs.items():
                message = messages[len(stamps) % len(messages)]
                message.header.stamp.sec = seconds
                message.header.stamp.nanosec = nanoseconds
                publishers[topic].publish(message)
        time.sleep(_DRAIN_SECONDS)
        if not responses:
            raise RuntimeError(f"no response on {', '.join(outputs)} in {_START_TIMEOUT_SECONDS} s: {process.args!r}")
        memory_mb = measure_memory_mb(process.pid)

    warm_up_end_time = responses[0].arrival_time + _WARM_UP_SECONDS
    latencies_ms = [1000 * (arrival_time - stamp) for stamp, arrival_time in responses if stamp >= warm_up_end_time]
    if not latencies_ms:
        raise RuntimeError(f"no response on {', '.join(outputs)} after the warm-up: {process.args!r}")
    expected_response_count = len(outputs) * sum(stamp >= warm_up_end_time for stamp in stamps)
    return TopicTiming(
        response_fraction=len(latencies_ms) / expected_response_count,
        response_rate=len(latencies_ms) / duration_seconds,
        median_latency_ms=float(np.median(latencies_ms)),
        p99_latency_ms=float(np.percentile(latencies_ms, 99)),
        start_seconds=responses[0].arrival_time - start_time,
        memory_mb=memory_mb,
    )


@contextmanager
def spin_in_background(node: Any) -> Iterator[None]:
    """Run a node's callbacks on another thread, and destroy the node when the context exits."""
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    thread = threading.Thread(target=executor.spin, daemon=True)
    thread.start()
    try:
        yield
    finally:
        executor.shutdown()
        thread.join()
        node.destroy_node()


def _stop_process_group(process: subprocess.Popen[Any]) -> None:
    os.killpg(process.pid, signal.SIGINT)
    process.wait()
