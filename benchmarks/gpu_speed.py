"""Times the Python API against the peer on a GPU: `./run python benchmarks/gpu_speed.py [SOURCE]`. It needs no ROS."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer

from aqua_perception.detection.detector import Detector
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.models.model_file import SURFACE_MODEL
from aqua_perception.utils.timing import measure_median_ms
from harness.frames import FRAME_SIZES, load_images, measure_detection_ms, measure_restored_detection_ms, write_jpegs
from harness.peer import describe_peer, open_peer_timers
from harness.result_files import ResultWriter, SaveOption, Table
from harness.timing import SPEEDUP_COLUMN, RoundCountOption, describe_rounds, format_comparison, measure_interleaved

_BATCH_SIZE = 32


def compare_latency(detector: Detector, images: Sequence[np.ndarray], round_count: int) -> list[list[str]]:
    """Return the rows that compare the milliseconds per decoded image."""
    float32_detector = Detector(DetectorSettings(device="cuda", precision="float32"))
    surface_detector = Detector(model=SURFACE_MODEL, device="cuda")
    with TemporaryDirectory() as temporary_directory:
        image_directory = Path(temporary_directory, "images")
        write_jpegs(image_directory, images, len(images))
        with open_peer_timers("cuda", image_directory) as peer_timers:
            contenders: dict[str, Callable[[], float]] = {
                "Detect": partial(measure_detection_ms, detector, images),
                "Restore and detect": partial(measure_restored_detection_ms, detector, images),
                "Restore and detect in float32": partial(measure_restored_detection_ms, float32_detector, images),
                f"Detect with `{SURFACE_MODEL}`": partial(measure_detection_ms, surface_detector, images),
                **peer_timers,
            }
            times = measure_interleaved(contenders, round_count)
    return format_comparison(times, peer_timers, decimals=2)


def measure_batch_throughput(detector: Detector, images: Sequence[np.ndarray]) -> float:
    """Return the frames per second for batches in host memory."""
    batch = [images[index % len(images)].copy() for index in range(_BATCH_SIZE)]
    return 1000 * _BATCH_SIZE / measure_median_ms(lambda _: detector.batch(batch))


def main(
    source: Annotated[str, typer.Argument()] = "demo",
    sizes: str = "720p,1080p",
    round_count: RoundCountOption = 5,
    result_name: SaveOption = None,
) -> None:
    """Print the latency and the batch throughput for each frame size."""
    detector = Detector(device="cuda")
    with ResultWriter("Python API on a GPU", result_name) as results:
        results.add(f"{describe_peer()} {describe_rounds(round_count)}")
        for size_name in sizes.split(","):
            images = load_images(source, FRAME_SIZES[size_name])
            rows = compare_latency(detector, images, round_count)
            results.add(Table([f"A {size_name} frame", "ms", SPEEDUP_COLUMN], rows))
            throughput = measure_batch_throughput(detector, images)
            results.add(f"Batches of {_BATCH_SIZE} from host memory: {throughput:,.0f} frames per second.")


if __name__ == "__main__":
    typer.run(main)
