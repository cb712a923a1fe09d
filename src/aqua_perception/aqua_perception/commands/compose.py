"""`aqua compose`."""

import logging
import shlex
from pathlib import Path
from typing import Annotated

import typer

from aqua_perception.commands.console import show_progress
from aqua_perception.datasets.limits import MAX_IMAGE_COUNT
from aqua_perception.models.model_file import SURFACE_MODEL
from aqua_perception.training.composite_dataset import write_composite_dataset

_log = logging.getLogger(__name__)


def compose(
    photo_directory: Annotated[
        Path, typer.Argument(metavar="PHOTOS", help="A directory of photos of ponds without dead fish.")
    ],
    output_directory: Annotated[
        Path, typer.Argument(metavar="OUTPUT", help="A new or empty directory for the dataset.")
    ],
    fish_directory: Annotated[
        Path | None,
        typer.Option("--fish", help="A directory of fish on transparent backgrounds. Default: rendered fish."),
    ] = None,
    mask_directory: Annotated[
        Path | None,
        typer.Option("--masks", help="A directory of masks that are named like the photos and are white on water."),
    ] = None,
    train_count: Annotated[
        int, typer.Option("--count", min=1, max=MAX_IMAGE_COUNT, help="The number of training images.")
    ] = 400,
    validation_count: Annotated[
        int, typer.Option("--val-count", min=1, max=MAX_IMAGE_COUNT, help="The number of validation images.")
    ] = 100,
    seed: Annotated[int, typer.Option(min=0, help="The same seed and inputs give the same dataset.")] = 0,
) -> None:
    """Create a training dataset by compositing dead fish and decoys onto photos of empty water."""
    images = write_composite_dataset(
        photo_directory,
        output_directory,
        train_count=train_count,
        validation_count=validation_count,
        mask_directory=mask_directory,
        fish_directory=fish_directory,
        seed=seed,
        show_progress=show_progress,
    )
    fish_count = sum(len(image.boxes) for image in images)
    _log.info("wrote %d images with %d fish to '%s'; inspect a sample", len(images), fish_count, output_directory)
    _log.info("train on them with: aqua train %s --model %s", shlex.quote(str(output_directory)), SURFACE_MODEL)
