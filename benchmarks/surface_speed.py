"""Times the surface models against the peer on a rendered pond: `./run python benchmarks/surface_speed.py`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from aqua_perception.detection.detector import Detector
from aqua_perception.detection.settings import DetectorSettings
from harness.frames import FRAME_SIZES, load_images, measure_detection_ms, write_jpegs
from harness.peer import describe_peer, open_peer_timers
from harness.result_files import ResultWriter, SaveOption, Table
from harness.timing import SPEEDUP_COLUMN, RoundCountOption, describe_rounds, format_comparison, measure_interleaved

_MODELS = ("dwm-fast", "dwm")


def compare_models(images: Sequence[np.ndarray], round_count: int) -> list[list[str]]:
    """Return the rows that compare the milliseconds per decoded image, with and without tiling."""
    contenders: dict[str, Callable[[], float]] = {}
    for model in _MODELS:
        for name, is_tiling_enabled in ((f"`{model}`", True), (f"`{model}` with `tiles: false`", False)):
            detector = Detector(DetectorSettings(model=model, tiles=is_tiling_enabled))
            contenders[name] = partial(measure_detection_ms, detector, images)
    with TemporaryDirectory() as temporary_directory:
        image_directory = Path(temporary_directory, "images")
        write_jpegs(image_directory, images, len(images))
        with open_peer_timers("half", image_directory) as peer_timers:
            times = measure_interleaved(contenders | peer_timers, round_count)
    return format_comparison(times, peer_timers)


def main(sizes: str = ",".join(FRAME_SIZES), round_count: RoundCountOption = 3, result_name: SaveOption = None) -> None:
    """Print a table for each frame size."""
    with ResultWriter("Speed of the surface models", result_name) as results:
        results.add(f"{describe_peer()} {describe_rounds(round_count)}")
        for size_name in sizes.split(","):
            rows = compare_models(load_images("demo-pond", FRAME_SIZES[size_name]), round_count)
            results.add(Table([f"A rendered {size_name} frame", "ms", SPEEDUP_COLUMN], rows))


if __name__ == "__main__":
    typer.run(main)
