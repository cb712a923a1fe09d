"""Times camera topic to `detections` against a peer node: `./run python benchmarks/pipeline.py [SOURCE]`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
import typer
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from aqua_perception.ros.conversions.images import build_compressed_image_message, build_image_message
from harness.frames import FRAME_RATE, FRAME_SIZES, load_images
from harness.peer import PEER_NETWORKS, describe_peer, export_peer_networks
from harness.result_files import ResultWriter, SaveOption, Table
from harness.timing import (
    SPEEDUP_COLUMN,
    RoundCountOption,
    describe_rounds,
    format_comparison,
    format_median,
    format_ratio,
    measure_interleaved,
    select_fastest,
)
from harness.topics import (
    CAMERA_TOPIC,
    DETECTIONS_TOPIC,
    UNDERWATER_LAUNCH,
    ProcessContext,
    TopicTiming,
    initialize_ros,
    measure_topic_timing,
    run_peer_node,
    run_ros2,
)

_OVERLOAD_RATES = (60, 240)
_OVERLOAD_DURATION_RATIO = 1 / 3
_OUTPUTS = {DETECTIONS_TOPIC: Detection2DArray}
_TIMING_COLUMNS = ("Processed, %", "Median, ms", "99th percentile, ms", "Start, s", "Memory, MB")

_LAUNCH_NAME = "`underwater.launch.py`"
_PEER_FACTORIES = {f"{network} node": partial(run_peer_node, network) for network in PEER_NETWORKS}
_PROCESS_FACTORIES: dict[str, Callable[[], ProcessContext]] = {
    _LAUNCH_NAME: partial(run_ros2, *UNDERWATER_LAUNCH),
    **_PEER_FACTORIES,
}


def format_timings(timings: Sequence[TopicTiming]) -> list[str]:
    """Return the cells of `_TIMING_COLUMNS`, as medians over `timings`."""
    return [
        format_median([100 * timing.response_fraction for timing in timings]),
        format_median([timing.median_latency_ms for timing in timings]),
        format_median([timing.p99_latency_ms for timing in timings]),
        format_median([timing.start_seconds for timing in timings]),
        format_median([timing.memory_mb for timing in timings], decimals=0),
    ]


def measure_contenders(
    messages: Sequence[Image], rate: float, duration_seconds: float, round_count: int
) -> dict[str, list[TopicTiming]]:
    """Return the timings of the launch file and of each peer node, by round, for a camera at `rate` Hz."""

    def measure_process(create_process: Callable[[], ProcessContext]) -> TopicTiming:
        return measure_topic_timing(create_process(), {CAMERA_TOPIC: messages}, _OUTPUTS, rate, duration_seconds)

    contenders = {name: partial(measure_process, factory) for name, factory in _PROCESS_FACTORIES.items()}
    return measure_interleaved(contenders, round_count)


def compare_latency(messages: Sequence[Image], duration_seconds: float, round_count: int) -> list[list[str]]:
    """Return a row for each contender, at the camera's normal rate."""
    timings = measure_contenders(messages, FRAME_RATE, duration_seconds, round_count)
    latencies = {name: [timing.median_latency_ms for timing in rounds] for name, rounds in timings.items()}
    return [
        [name, *format_timings(timings[name]), speedup]
        for name, _, speedup in format_comparison(latencies, _PEER_FACTORIES)
    ]


def compare_throughput(messages: Sequence[Image], duration_seconds: float, round_count: int) -> list[list[str]]:
    """Return a row for each overload rate, with the frames per second that each contender processes."""
    rows = []
    for rate in _OVERLOAD_RATES:
        timings = measure_contenders(messages, rate, _OVERLOAD_DURATION_RATIO * duration_seconds, round_count)
        rates = {name: [timing.response_rate for timing in rounds] for name, rounds in timings.items()}
        periods = {name: np.reciprocal(values).tolist() for name, values in rates.items()}
        speedup = format_ratio(rates[_LAUNCH_NAME], rates[select_fastest(periods, _PEER_FACTORIES)])
        rows.append([f"{rate} Hz", *(format_median(values, decimals=0) for values in rates.values()), speedup])
    return rows


def measure_variants(images: Sequence[np.ndarray], duration_seconds: float) -> list[list[str]]:
    """Return a row for each other launch configuration, from one run each."""
    raw_messages = [build_image_message(Header(), image) for image in images]
    jpeg_messages = [build_compressed_image_message(Header(), image) for image in images]
    camera_inputs = {CAMERA_TOPIC: raw_messages}
    jpeg_topic = f"{CAMERA_TOPIC}/compressed"
    # The arguments of `ros2`, the inputs and the outputs.
    variants: dict[str, tuple[tuple[str, ...], Mapping[str, Sequence[Any]], Mapping[str, type]]] = {
        "`detect_on:=raw`": ((*UNDERWATER_LAUNCH, "detect_on:=raw"), camera_inputs, _OUTPUTS),
        "`composed:=false`": ((*UNDERWATER_LAUNCH, "composed:=false"), camera_inputs, _OUTPUTS),
        "JPEG input": ((*UNDERWATER_LAUNCH, f"image_topic:={jpeg_topic}"), {jpeg_topic: jpeg_messages}, _OUTPUTS),
        "Two cameras": (
            (*UNDERWATER_LAUNCH, "cameras:=a=/a,b=/b"),
            {"/a": raw_messages, "/b": raw_messages},
            {"/aqua/a/detections": Detection2DArray, "/aqua/b/detections": Detection2DArray},
        ),
        "`surface.launch.py`": (("launch", "aqua_perception", "surface.launch.py"), camera_inputs, _OUTPUTS),
    }
    rows = []
    for name, (arguments, inputs, outputs) in variants.items():
        timing = measure_topic_timing(run_ros2(*arguments), inputs, outputs, FRAME_RATE, duration_seconds)
        rows.append([name, *format_timings([timing])])
    return rows


def main(
    source: Annotated[str, typer.Argument()] = "demo",
    sizes: str = "720p,1080p",
    duration_seconds: Annotated[float, typer.Option("--seconds", help="Per measurement.")] = 10,
    should_run_variants: Annotated[bool, typer.Option("--variants/--no-variants")] = True,
    round_count: RoundCountOption = 3,
    result_name: SaveOption = None,
) -> None:
    """Print the latency, the throughput under overload and the launch variants, for each frame size."""
    export_peer_networks()
    initialize_ros()
    with ResultWriter("Camera topic to `detections`", result_name) as results:
        results.add(f"{describe_peer()} {describe_rounds(round_count)}")
        for size_name in sizes.split(","):
            images = load_images(source, FRAME_SIZES[size_name])
            messages = [build_image_message(Header(), image) for image in images]
            title = f"{size_name} at {FRAME_RATE} Hz"
            latency_rows = compare_latency(messages, duration_seconds, round_count)
            results.add(Table([title, *_TIMING_COLUMNS, SPEEDUP_COLUMN], latency_rows))
            throughput_header = [f"Frames processed per second, {size_name}", *_PROCESS_FACTORIES, SPEEDUP_COLUMN]
            results.add(Table(throughput_header, compare_throughput(messages, duration_seconds, round_count)))
            if should_run_variants:
                results.add(Table([f"{title}, one run", *_TIMING_COLUMNS], measure_variants(images, duration_seconds)))


if __name__ == "__main__":
    typer.run(main)
