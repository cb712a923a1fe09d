"""Times the Python API and `aqua detect` against the peer on the CPU: `./run python benchmarks/speed.py [SOURCE]`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import cv2
import numpy as np
import typer

from aqua_perception.detection.detector import Detector
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.restoration.restorer import Restorer
from aqua_perception.utils.timing import measure_median_ms
from harness.frames import (
    FRAME_RATE,
    FRAME_SIZES,
    load_images,
    measure_detection_ms,
    measure_restored_detection_ms,
    write_jpegs,
)
from harness.peer import PEER_NETWORKS, describe_peer, export_peer_networks, open_peer_timers, run_peer
from harness.result_files import ResultWriter, SaveOption, Table
from harness.timing import (
    SPEEDUP_COLUMN,
    RoundCountOption,
    describe_rounds,
    format_comparison,
    measure_aqua_seconds,
    measure_interleaved,
    measure_seconds,
)

_PRECISION_SETTINGS = {"int8": "auto", "half": "half", "float32": "float32"}  # keyed by the peer's precision


def compare_api(
    images: Sequence[np.ndarray], image_directory: Path, precision: str, round_count: int
) -> list[list[str]]:
    """Return the rows that compare the milliseconds per decoded image, at one precision."""
    detector = Detector(DetectorSettings.validate_values(device="cpu", precision=_PRECISION_SETTINGS[precision]))
    with open_peer_timers(precision, image_directory) as peer_timers:
        contenders: dict[str, Callable[[], float]] = {
            "Detect": partial(measure_detection_ms, detector, images),
            "Restore and detect": partial(measure_restored_detection_ms, detector, images),
            **peer_timers,
        }
        times = measure_interleaved(contenders, round_count)
    return [[f"{precision}: {detector.backend.description}", *row] for row in format_comparison(times, peer_timers)]


def compare_commands(image_directory: Path, output_path: Path, round_count: int) -> list[list[str]]:
    """Return the rows that compare the seconds for a directory of JPEG files, including start-up."""
    peer_timers = {
        f"{network} `predict`": partial(measure_seconds, run_peer, "predict_files", network, "int8", image_directory)
        for network in PEER_NETWORKS
    }
    arguments = ("detect", image_directory, "--device", "cpu", "--output", output_path, "--overwrite")
    contenders = {"`aqua detect`": partial(measure_aqua_seconds, *arguments), **peer_timers}
    return format_comparison(measure_interleaved(contenders, round_count), peer_timers)


def measure_full_restoration_ms(images: Sequence[np.ndarray]) -> float:
    """Return the median time to restore a video frame at full resolution, on one core."""
    restorer = Restorer()
    cv2.setNumThreads(1)
    median_ms = measure_median_ms(lambda index: restorer(images[index % len(images)], index / FRAME_RATE).pixels)
    cv2.setNumThreads(-1)  # restores the default
    return median_ms


def main(
    source: Annotated[str, typer.Argument()] = "demo",
    sizes: str = "720p,1080p",
    precisions: str = "int8,half,float32",
    file_count: Annotated[int, typer.Option("--files", min=20)] = 1000,
    round_count: RoundCountOption = 5,
    result_name: SaveOption = None,
) -> None:
    """Print the time per frame and the time for a directory of JPEG files, for each frame size."""
    export_peer_networks()
    with ResultWriter("Python API and `aqua detect`", result_name) as results:
        results.add(f"{describe_peer()} {describe_rounds(round_count)}")
        for size_name in sizes.split(","):
            images = load_images(source, FRAME_SIZES[size_name])
            with TemporaryDirectory() as temporary_directory:
                image_directory = Path(temporary_directory, "images")
                write_jpegs(image_directory, images, file_count)
                api_rows = []
                for precision in precisions.split(","):
                    api_rows += compare_api(images, image_directory, precision, round_count)
                results.add(Table(["Precision", f"A {size_name} frame", "ms", SPEEDUP_COLUMN], api_rows))
                restoration_ms = measure_full_restoration_ms(images)
                results.add(
                    f"Restoration at the full {size_name} resolution takes {restoration_ms:.1f} ms on one core."
                )
                command_rows = compare_commands(image_directory, Path(temporary_directory, "out.json"), round_count)
            title = f"{file_count:,} JPEGs of {size_name}"
            results.add(Table([title, "Seconds with start-up", SPEEDUP_COLUMN], command_rows))


if __name__ == "__main__":
    typer.run(main)
