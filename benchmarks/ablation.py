"""Runs a paper's ablation study: `./run python benchmarks/ablation.py tinier|dwm DATA OUTPUT --epochs N`.

Every variant is trained from scratch for the same number of steps. The command resumes after an interruption.
"""

import subprocess
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from aqua_perception.datasets.dataset import Dataset
from aqua_perception.datasets.loader import read_dataset
from aqua_perception.detection.detector import Detector
from aqua_perception.evaluation.metrics import MIN_EVALUATION_SCORE
from harness.result_files import ResultWriter, SaveOption, Table
from harness.scoring import score_subsets


class Paper(str, Enum):
    """A paper, named after its network."""

    tinier = "tinier"
    dwm = "dwm"


_COMMON_OPTIONS = ("--pictures", "raw", "--batch", "8")  # small batches converge fastest in a short run
# The architecture of each variant, followed by further options of `aqua train`.
_VARIANTS: dict[Paper, dict[str, tuple[str, ...]]] = {
    Paper.tinier: {
        "`tinier`, on raw images": ("tinier",),
        "without Ghost": ("tinier-no-ghost",),
        "without CBAM": ("tinier-no-cbam",),
        "without either (YOLOv4-tiny)": ("yolov4-tiny",),
        "with class balancing": ("tinier", "--balance"),
        "without Mosaic": ("tinier", "--no-mosaic"),
        "on restored images": ("tinier", "--pictures", "restored"),
    },
    Paper.dwm: {
        "YOLOv5s": ("yolov5s", "--surface"),
        "with DWMConv": ("dwm-no-ema", "--surface"),
        "and C3-EMA": ("dwm-no-light", "--surface"),
        "and C3-Light (`dwm`)": ("dwm", "--surface"),
    },
}
_RAW_FILE_PREFIX = "uodd"  # the other seabed images were colour-enhanced before they were published


def score_variant(model_path: Path, dataset: Dataset) -> dict[str, object]:
    """Return a model's recorded steps and scores, and its mAP50 on the UODD images if `dataset` has any."""
    detector = Detector(model=model_path, confidence=MIN_EVALUATION_SCORE)
    info = detector.info
    cells = {"Steps": info.training["steps"], "mAP50": info.training["map50"], "mAP50-95": info.training["map50_95"]}
    val_images = dataset.remap_classes(info.classes).get_split("val")
    raw_images = [image for image in val_images if image.path.name.startswith(_RAW_FILE_PREFIX)]
    for column, scores in score_subsets(detector, raw_images, {"mAP50 on UODD": ""}, info.detect_on).items():
        cells[column] = f"{scores.map50:.1f}"
    return cells


def main(
    paper: Paper,
    dataset_path: Annotated[Path, typer.Argument(metavar="DATA", exists=True)],
    output_directory: Annotated[Path, typer.Argument(metavar="OUTPUT")],
    epoch_count: Annotated[float, typer.Option("--epochs")] = 3,
    result_name: SaveOption = None,
) -> None:
    """Train each variant into OUTPUT, and print its scores."""
    dataset = read_dataset(dataset_path)
    with ResultWriter(f"Ablation of `{paper.value}`", result_name) as results:
        rows = []
        for index, (name, variant_options) in enumerate(_VARIANTS[paper].items()):
            model_path = output_directory / f"{paper.value}-{index}.safetensors"
            if not model_path.exists():
                options = ("--epochs", str(epoch_count), *_COMMON_OPTIONS, "--architecture", *variant_options)
                subprocess.run(("aqua", "train", dataset_path, "--output", model_path, *options), check=True)
            cells = score_variant(model_path, dataset)
            rows.append([name, *cells.values()])
        results.add(Table(["Variant", *cells], rows))


if __name__ == "__main__":
    typer.run(main)
