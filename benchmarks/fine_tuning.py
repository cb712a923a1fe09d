"""Times fine-tuning on new classes against the peer's trainer: `./run python benchmarks/fine_tuning.py DEADFISH`.

The images are synthetic: cut-out fish from three sources, which are the classes, pasted on photos of water.
No file is in both splits, although some fish and waterways appear in more than one file.
"""

import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import cv2
import numpy as np
import typer

from aqua_perception.datasets.dataset import Dataset, LabelledImage
from aqua_perception.models.exports import read_model_info
from aqua_perception.simulation.sprites import Sprite
from harness.peer import describe_peer, run_peer
from harness.result_files import ResultWriter, SaveOption, Table
from harness.timing import (
    SPEEDUP_COLUMN,
    RoundCountOption,
    describe_rounds,
    format_comparison,
    format_median,
    measure_interleaved,
    measure_seconds,
)
from harness.yolo_dataset import write_yolo_dataset

_CLASSES = ("bangla", "catfish", "pickfish")  # the prefixes of the cut-outs' file names
_IMAGE_COUNTS = {"train": 200, "val": 100}
_IMAGE_SIZE = (640, 360)
_VAL_FILE_STRIDE = 4
_FISH_PER_IMAGE = 3
_SPRITE_SIDE_RANGE = (40, 160)  # pixels
_FISH_LENGTH_RATIO = 0.85  # of the sprite's side


class FineTuningTimer:
    """Times `aqua train` on the CPU.

    Attributes:
        total_minutes: The duration of each run, including start-up.
        records: The training record of each run's model.
    """

    def __init__(self, config_path: Path, epoch_count: float | None) -> None:
        epoch_options = () if epoch_count is None else ("--epochs", str(epoch_count))
        self._command = ("aqua", "train", config_path, "--device", "cpu", *epoch_options)
        self.total_minutes: list[float] = []
        self.records: list[dict[str, float]] = []

    def measure_epoch_seconds(self) -> float:
        """Train one model, and return its mean seconds per epoch, including validation."""
        with TemporaryDirectory() as output_directory:
            model_path = Path(output_directory, "fish.safetensors")
            run_training = partial(subprocess.run, (*self._command, "--output", model_path), check=True)
            self.total_minutes.append(measure_seconds(run_training) / 60)
            record = read_model_info(model_path).training
        self.records.append(record)
        return 60 * record["minutes"] / record["epochs"]


def paste_fish(image: np.ndarray, cutout_path: Path, rng: np.random.Generator) -> np.ndarray:
    """Draw a cut-out on a BGR image in place, at a random size, angle and position. Returns its xyxy box (4,)."""
    cutout = cv2.imread(str(cutout_path), cv2.IMREAD_UNCHANGED)
    side = int(rng.integers(*_SPRITE_SIDE_RANGE))
    scale = _FISH_LENGTH_RATIO * side / max(cutout.shape)
    cutout = cv2.resize(cutout, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    height, width, _ = cutout.shape
    center = np.array((width, height)) / 2
    transform = cv2.getRotationMatrix2D(center.tolist(), rng.uniform(0, 360), 1)
    transform[:, 2] += side / 2 - center
    bgra_sprite = cv2.warpAffine(cutout, transform, (side, side)).astype(np.float32) / 255
    top_left = rng.integers(0, np.subtract(_IMAGE_SIZE, side))
    outline = Sprite(bgra_sprite[..., :3], bgra_sprite[..., 3]).draw_on(image, top_left)
    return np.concatenate((outline.min(axis=0), outline.max(axis=0)))


def list_split_files(directory: Path, split: str) -> list[Path]:
    """Return every fourth file of `directory` for the split `val`, and the other files for `train`."""
    paths = sorted(directory.iterdir())
    val_paths = paths[::_VAL_FILE_STRIDE]
    return val_paths if split == "val" else [path for path in paths if path not in val_paths]


def compose_dataset(asset_directory: Path, image_directory: Path) -> Dataset:
    """Write the synthetic images to `image_directory`, and return them with their labels."""
    rng = np.random.default_rng(0)
    labelled_images = []
    for split, image_count in _IMAGE_COUNTS.items():
        cutout_paths = list_split_files(asset_directory / "cutouts", split)
        water_paths = list_split_files(asset_directory / "water", split)
        (image_directory / split).mkdir(parents=True)
        for image_index in range(image_count):
            image = cv2.resize(cv2.imread(str(water_paths[image_index % len(water_paths)])), _IMAGE_SIZE)
            fish_paths = [cutout_paths[index] for index in rng.integers(len(cutout_paths), size=_FISH_PER_IMAGE)]
            boxes = np.array([paste_fish(image, path, rng) for path in fish_paths])
            class_ids = np.array([_CLASSES.index(path.name.split("_")[0]) for path in fish_paths])
            image_path = image_directory / split / f"{image_index}.jpg"
            cv2.imwrite(str(image_path), image)
            labelled_images.append(LabelledImage(image_path, boxes, class_ids, size=_IMAGE_SIZE, split=split))
    return Dataset(_CLASSES, labelled_images)


def main(
    asset_directory: Annotated[Path, typer.Argument(metavar="DEADFISH", exists=True)],
    epoch_count: Annotated[float | None, typer.Option("--epochs", help="Default: that of aqua train.")] = None,
    round_count: RoundCountOption = 3,
    result_name: SaveOption = None,
) -> None:
    """Print the seconds per epoch of both trainers, and the duration and score of `aqua train`."""
    with ResultWriter("Fine-tuning speed", result_name) as results, TemporaryDirectory() as temporary_directory:
        results.add(f"{describe_peer()} It uses every core. {describe_rounds(round_count)}")
        dataset = compose_dataset(asset_directory, Path(temporary_directory, "composites"))
        config_path = write_yolo_dataset(dataset, Path(temporary_directory, "dataset"))
        timer = FineTuningTimer(config_path, epoch_count)
        peer_timers: dict[str, Callable[[], float]] = {
            "yolo11n, with its default 640x640 mosaics": partial(
                run_peer, "time_epoch", "yolo11n", config_path, "square"
            ),
            "yolo11n, with `rect=True`": partial(run_peer, "time_epoch", "yolo11n", config_path, "rect"),
        }
        times = measure_interleaved({"`aqua train`": timer.measure_epoch_seconds, **peer_timers}, round_count)
        results.add(Table(["Trainer", "Seconds per epoch", SPEEDUP_COLUMN], format_comparison(times, peer_timers)))
        map50 = format_median([record["map50"] for record in timer.records])
        total_minutes = format_median(timer.total_minutes)
        results.add(
            f"`aqua train` takes {total_minutes} minutes for {timer.records[0]['epochs']:g} epochs "
            f"on {_IMAGE_COUNTS['train']} images, and reaches a synthetic mAP50 of {map50}."
        )


if __name__ == "__main__":
    typer.run(main)
