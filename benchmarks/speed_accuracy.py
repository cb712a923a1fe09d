"""Compares networks by time and mAP: `./run python benchmarks/speed_accuracy.py SEABED MODEL...`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from aqua_perception.datasets.dataset import Dataset
from aqua_perception.datasets.loader import read_dataset
from aqua_perception.detection.detector import Detector
from aqua_perception.evaluation.metrics import MIN_EVALUATION_SCORE, Scores
from harness.frames import FRAME_SIZES, load_images, measure_detection_ms, write_jpegs
from harness.peer import describe_peer, open_peer_timers
from harness.result_files import ResultWriter, SaveOption, Table
from harness.scoring import score_peer_training, score_subsets
from harness.timing import SPEEDUP_COLUMN, RoundCountOption, describe_rounds, format_comparison, measure_interleaved

_PEER_NETWORK = "yolo11n"
_NOT_MEASURED = "not measured"


def format_budget(epoch_count: float | None, minutes: float | None) -> str:
    """Format a training budget."""
    if epoch_count is None or minutes is None:
        return "unknown"
    return f"{epoch_count:g} epochs, {minutes:.0f} min"


def format_map_cells(scores: Scores) -> list[str]:
    """Return the cells of mAP50 and mAP50-95."""
    return [f"{scores.map50:.1f}", f"{scores.map50_95:.1f}"]


def score_model(model: str, dataset: Dataset) -> list[str]:
    """Return a model's training budget, mAP50 and mAP50-95 as deployed on the CPU."""
    detector = Detector(model=model, device="cpu", confidence=MIN_EVALUATION_SCORE)
    info = detector.info
    images = dataset.remap_classes(info.classes).get_split("val")
    scores = score_subsets(detector, images, {"all": ""}, info.detect_on)["all"]
    return [format_budget(info.training.get("epochs"), info.training.get("minutes")), *format_map_cells(scores)]


def score_peer(result_path: Path | None, dataset: Dataset) -> list[str]:
    """Return the peer's training budget, mAP50 and mAP50-95."""
    if result_path is None:
        return ["", _NOT_MEASURED, _NOT_MEASURED]
    training = score_peer_training(result_path, dataset)
    return [format_budget(training.epoch_count, training.minutes), *format_map_cells(training.scores)]


def main(
    dataset_path: Annotated[Path, typer.Argument(metavar="SEABED", exists=True)],
    models: Annotated[list[str], typer.Argument(metavar="MODEL...")],
    peer_result_path: Annotated[
        Path | None, typer.Option("--peer-result", exists=True, help="The peer.json of equal_budget.py.")
    ] = None,
    source: Annotated[str, typer.Option(help="The frames to time.")] = "demo",
    round_count: RoundCountOption = 5,
    result_name: SaveOption = None,
) -> None:
    """Print a row for each model and for the peer's YOLO11n."""
    dataset = read_dataset(dataset_path)
    images = load_images(source, FRAME_SIZES["720p"])
    contenders: dict[str, Callable[[], float]] = {}
    accuracy_cells = {}
    for model in models:
        detector = Detector(model=model, device="cpu")
        name = f"`{detector.path.stem}`, {detector.backend.description}"
        contenders[name] = partial(measure_detection_ms, detector, images)
        accuracy_cells[name] = score_model(model, dataset)

    with TemporaryDirectory() as temporary_directory:
        image_directory = Path(temporary_directory, "images")
        write_jpegs(image_directory, images, len(images))
        with open_peer_timers("int8", image_directory, [_PEER_NETWORK]) as peer_timers:
            times = measure_interleaved(contenders | peer_timers, round_count)
    accuracy_cells |= dict.fromkeys(peer_timers, score_peer(peer_result_path, dataset))

    rows = [[name, *accuracy_cells[name], *time_cells] for name, *time_cells in format_comparison(times, peer_timers)]
    with ResultWriter("Speed against accuracy", result_name) as results:
        results.add(Table(["Network", "Training", "mAP50", "mAP50-95", "ms", SPEEDUP_COLUMN], rows))
        results.add(
            f"Scores are on {len(dataset.get_split('val')):,} validation images, and times are for a 720p frame. "
            f"{describe_peer()} It is timed in int8 with random weights, and scored without quantization. "
            f"{describe_rounds(round_count)}"
        )


if __name__ == "__main__":
    typer.run(main)
