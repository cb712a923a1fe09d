"""Times sparse input and a slow detector, in both process modes: `./run python benchmarks/field_timing.py`."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import av
import cv2
import numpy as np
import rclpy
import typer
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from aqua_perception.core.frame import Frame
from aqua_perception.core.image_ops import get_image_size
from aqua_perception.ros.conversions.images import build_image_message
from aqua_perception.ros.topics.qos import IMAGE_QUEUE_DEPTH
from aqua_perception.sensors.headers import get_stamp_seconds
from aqua_perception.sensors.images import decode_image_message
from harness.frames import FRAME_RATE, FRAME_SIZES, load_images
from harness.result_files import ResultWriter, SaveOption, Table
from harness.topics import (
    CAMERA_TOPIC,
    DETECTIONS_TOPIC,
    UNDERWATER_LAUNCH,
    initialize_ros,
    measure_topic_timing,
    run_ros2,
    sleep_until_next_period,
)

_SLOW_DETECTOR_PARAMETERS = (
    "/**/detector: {ros__parameters: {model: dwm, tiles: false, precision: float32, threads: 1}}"
)
_SPARSE_RATE = 2
_SPARSE_FRAME_COUNT = 50
_SLOW_TOPIC_SECONDS = 20
_STREAM_WINDOW_SECONDS = 10  # at the end of the stream, in which the latency is measured
_DETECTIONS_QUEUE_DEPTH = 9

_LOOPBACK_ADDRESS = "127.0.0.1"
_SDP_TEMPLATE = "v=0\nc=IN IP4 {address}\nm=video {port} RTP/AVP 96\na=rtpmap:96 H264/90000\n"
_ENCODER_OPTIONS = {"preset": "ultrafast", "tune": "zerolatency", "g": "60"}  # a keyframe every 2 s, as from an ROV
_INDEX_BIT_COUNT = 16
_INDEX_BAND_HEIGHT = 40  # pixels
_INDEX_BAND_MARGIN = 5  # rows that compression may blur


def draw_frame_index(image: np.ndarray, frame_index: int) -> None:
    """Draw `frame_index` at the top of a BGR image in place, as one black or white stripe per bit."""
    bits = (frame_index >> np.arange(_INDEX_BIT_COUNT)) & 1
    stripe_width = image.shape[1] // _INDEX_BIT_COUNT
    image[:_INDEX_BAND_HEIGHT] = np.repeat(255 * bits, stripe_width)[:, None]


def read_frame_index(image: np.ndarray) -> int:
    """Return the index that `draw_frame_index` drew."""
    band = image[_INDEX_BAND_MARGIN : _INDEX_BAND_HEIGHT - _INDEX_BAND_MARGIN]
    green_values = cv2.resize(band, (_INDEX_BIT_COUNT, 1), interpolation=cv2.INTER_AREA)[0, :, 1]
    return int((green_values > 128) @ (1 << np.arange(_INDEX_BIT_COUNT)))


def find_free_rtp_port() -> int:
    """Return an unused local UDP port. RTP requires an even number."""
    while True:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind((_LOOPBACK_ADDRESS, 0))
            port = int(probe.getsockname()[1])
        if port % 2 == 0:
            return port


@contextmanager
def send_rtp_stream(port: int) -> Iterator[list[float]]:
    """Send 720p H.264 on another thread. Yields a list that receives the monotonic send time of each frame."""
    send_times: list[float] = []
    stop_event = threading.Event()

    def send_frames() -> None:
        (image,) = load_images("demo", FRAME_SIZES["720p"], image_count=1)
        with av.open(f"rtp://{_LOOPBACK_ADDRESS}:{port}", "w", "rtp") as output:
            stream = output.add_stream("h264", FRAME_RATE, _ENCODER_OPTIONS)
            stream.codec_context.width, stream.codec_context.height = get_image_size(image)
            stream.codec_context.flags = 0  # without a global header, the parameter sets are sent in the stream
            while not stop_event.is_set():
                sleep_until_next_period(FRAME_RATE)
                draw_frame_index(image, len(send_times))
                frame = av.VideoFrame.from_ndarray(image, "bgr24")
                frame.pts = len(send_times)
                frame.time_base = Fraction(1, FRAME_RATE)
                send_times.append(time.monotonic())
                output.mux(stream.encode(frame))

    thread = threading.Thread(target=send_frames)
    thread.start()
    try:
        yield send_times
    finally:
        stop_event.set()
        thread.join()


def measure_stream_latency(
    launch_arguments: tuple[str, ...], sdp_path: Path, duration_seconds: float
) -> dict[str, str]:
    """Launch on an RTP stream that is already running, and return the cells of its start time and latency."""
    frame_indices: dict[float, int] = {}  # keyed by header stamp
    arrival_times: dict[float, float] = {}

    def record_image(message: Image) -> None:
        frame_indices[get_stamp_seconds(message.header)] = read_frame_index(Frame(decode_image_message(message)).raw)

    def record_detections(message: Detection2DArray) -> None:
        arrival_times[get_stamp_seconds(message.header)] = time.monotonic()

    port = find_free_rtp_port()
    sdp_path.write_text(_SDP_TEMPLATE.format(address=_LOOPBACK_ADDRESS, port=port))
    node = rclpy.create_node("benchmark")
    node.create_subscription(Image, CAMERA_TOPIC, record_image, IMAGE_QUEUE_DEPTH)
    node.create_subscription(Detection2DArray, DETECTIONS_TOPIC, record_detections, _DETECTIONS_QUEUE_DEPTH)
    start_time = time.monotonic()
    end_time = start_time + duration_seconds
    with send_rtp_stream(port) as send_times, run_ros2(*launch_arguments, f"source:={sdp_path}"):
        while time.monotonic() < end_time:
            rclpy.spin_once(node, timeout_sec=0.1)
    node.destroy_node()

    latencies = [
        arrival_time - send_times[frame_indices[stamp]]
        for stamp, arrival_time in arrival_times.items()
        if stamp in frame_indices and arrival_time > end_time - _STREAM_WINDOW_SECONDS
    ]
    window = f"the last {_STREAM_WINDOW_SECONDS} s of {duration_seconds:g}"
    if not latencies:
        raise RuntimeError(f"no detections in {window}")
    return {
        "Slow detector, 720p H.264 over RTP: first result, s": f"{min(arrival_times.values()) - start_time:.1f}",
        f"Results per second in {window}": f"{len(latencies) / _STREAM_WINDOW_SECONDS:.1f}",
        "Their largest latency, s": f"{max(latencies):.2f}",
    }


def measure_process_mode(mode_argument: str, stream_seconds: float) -> dict[str, str]:
    """Return the table column for one value of the launch argument `composed`."""
    images = load_images("demo", FRAME_SIZES["1080p"], image_count=5)
    inputs = {CAMERA_TOPIC: [build_image_message(Header(), image) for image in images]}
    outputs = {DETECTIONS_TOPIC: Detection2DArray}
    launch_arguments = (*UNDERWATER_LAUNCH, mode_argument)
    sparse_seconds = _SPARSE_FRAME_COUNT / _SPARSE_RATE
    sparse_timing = measure_topic_timing(run_ros2(*launch_arguments), inputs, outputs, _SPARSE_RATE, sparse_seconds)
    with TemporaryDirectory() as temporary_directory:
        parameters_path = Path(temporary_directory, "slow.yaml")
        parameters_path.write_text(_SLOW_DETECTOR_PARAMETERS)
        slow_arguments = (*launch_arguments, f"params_file:={parameters_path}")
        slow_timing = measure_topic_timing(run_ros2(*slow_arguments), inputs, outputs, FRAME_RATE, _SLOW_TOPIC_SECONDS)
        stream_cells = measure_stream_latency(slow_arguments, Path(temporary_directory, "stream.sdp"), stream_seconds)
    sparse_row = f"Default detector, {_SPARSE_FRAME_COUNT} frames of 1080p at {_SPARSE_RATE} Hz: processed"
    return {
        sparse_row: f"{sparse_timing.response_fraction:.0%}",
        f"Slow detector, a 1080p topic at {FRAME_RATE} Hz: results per second": f"{slow_timing.response_rate:.1f}",
        "Their latency at the 99th percentile, s": f"{slow_timing.p99_latency_ms / 1000:.2f}",
        **stream_cells,
    }


def main(
    stream_seconds: Annotated[float, typer.Option("--duration", help="Seconds of the RTP stream.")] = 70,
    result_name: SaveOption = None,
) -> None:
    """Print a column for each process mode."""
    initialize_ros()
    with ResultWriter("Sparse input and a slow detector", result_name) as results:
        modes = ("composed:=true", "composed:=false")
        columns = {f"`{mode}`": measure_process_mode(mode, stream_seconds) for mode in modes}
        results.add(Table.from_columns("Case", columns))
        results.add("The slow detector is `dwm` in float32, on one thread and without tiling.")


if __name__ == "__main__":
    typer.run(main)
