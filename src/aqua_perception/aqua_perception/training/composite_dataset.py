"""Writes composites of dead fish on water as a COCO dataset. This module does not need PyTorch."""

import json
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from aqua_perception.datasets.coco import build_coco_document
from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.datasets.limits import validate_image_count
from aqua_perception.errors import AquaError
from aqua_perception.simulation.pond.assets import COMPOSITE_SPLITS, CompositeAssets, load_assets
from aqua_perception.simulation.pond.backgrounds import COMPOSITE_SIZE
from aqua_perception.simulation.pond.composite import compose_image
from aqua_perception.utils.concurrency import submit_ahead
from aqua_perception.utils.files import commit_directory, require_empty_directory

_CLASS_NAME = "dead_fish"
_JPEG_QUALITY_RANGE = (45, 95)
_LABELS_FILE_NAME = "labels.json"
_DESCRIPTION = "Synthetic, made by aqua compose"
_LABELS_FILE_PREFIX = json.dumps({"info": {"description": _DESCRIPTION}}).removesuffix("}}").encode()
# Three quarters of the images are meant to have fish. Without water in the photos, only those on rendered water do: 6%.
_MIN_FRACTION_WITH_FISH = 0.2
_MIN_CHECKED_IMAGE_COUNT = 20  # a smaller split may have few fish by chance


def write_composite_dataset(
    photo_directory: Path,
    output_directory: Path,
    *,
    train_count: int,
    validation_count: int,
    mask_directory: Path | None = None,
    fish_directory: Path | None = None,
    seed: int = 0,
    show_progress: Callable[[Iterable[LabelledImage], int], Iterable[LabelledImage]] | None = None,
) -> list[LabelledImage]:
    """Compose labelled images, and write them to `train/` and `val/` with their labels in `labels.json`.

    Args:
        photo_directory: Photos of water without dead fish.
        output_directory: A new or empty directory.
        train_count: Number of training images.
        validation_count: Number of validation images.
        mask_directory: Water masks of the photos; see `load_assets`.
        fish_directory: Images of fish on a transparent background; see `load_assets`.
        seed: The same seed and inputs give the same dataset.
        show_progress: Wraps the iterable of written images, given its length.

    Returns:
        The images that were written, with their labels.

    Raises:
        AquaError: If `output_directory` is not empty, an asset is invalid, there are too many images, or the photos
            have too little water. Nothing is written in these cases, nor after an interruption.
    """
    require_empty_directory(output_directory)
    validate_image_count(train_count + validation_count, output_directory)
    assets = load_assets(photo_directory, mask_directory, fish_directory, seed, _is_composite_dataset)
    image_counts = {"train": train_count, "val": validation_count}
    tasks = [(split, image_index) for split, count in image_counts.items() for image_index in range(count)]
    photo_names = {
        split: [str(photo.path.relative_to(photo_directory)) for photo in split_assets.photos]
        for split, split_assets in assets.items()
    }
    info = {"description": _DESCRIPTION, "seed": seed, "photos": photo_names}

    with commit_directory(output_directory) as staging_directory:
        for split in COMPOSITE_SPLITS:
            (staging_directory / split).mkdir(parents=True)

        def write_task(task: tuple[str, int]) -> LabelledImage:
            split, image_index = task
            return _write_composite(assets[split], staging_directory, split, image_index, seed)

        futures = submit_ahead(write_task, tasks)
        assert isinstance(futures, Generator)
        with closing(futures):  # waits for the threads, which must not write while the directory is removed
            written_images: Iterable[LabelledImage] = (future.result() for future in futures)
            if show_progress is not None:
                written_images = show_progress(written_images, len(tasks))
            images = list(written_images)
        _validate_fish_fraction(images, photo_directory)
        document = {"info": info, **build_coco_document([_CLASS_NAME], images, staging_directory)}
        (staging_directory / _LABELS_FILE_NAME).write_text(json.dumps(document))
    return [replace(image, path=output_directory / image.path.relative_to(staging_directory)) for image in images]


def _is_composite_dataset(directory: Path) -> bool:
    """Return whether `directory` is an earlier output. Its images have fish, so they must not become backgrounds."""
    try:
        with (directory / _LABELS_FILE_NAME).open("rb") as file:
            return file.read(len(_LABELS_FILE_PREFIX)) == _LABELS_FILE_PREFIX
    except OSError:
        return False


def _validate_fish_fraction(images: list[LabelledImage], photo_directory: Path) -> None:
    for split in COMPOSITE_SPLITS:
        has_fish = [len(image.boxes) > 0 for image in images if image.split == split]
        if len(has_fish) >= _MIN_CHECKED_IMAGE_COUNT and np.mean(has_fish) < _MIN_FRACTION_WITH_FISH:
            raise AquaError(
                f"too little water was found in '{photo_directory}': fish fit in only {sum(has_fish)} of the "
                f"{len(has_fish)} {split} images; mark the water with --masks"
            )


def _write_composite(
    assets: CompositeAssets, output_directory: Path, split: str, image_index: int, seed: int
) -> LabelledImage:
    """Compose and write one image. It has its own random stream, so the order of the threads does not affect it."""
    rng = np.random.default_rng((seed, COMPOSITE_SPLITS.index(split), image_index))
    composite = compose_image(assets, rng)
    jpeg_quality = int(rng.integers(*_JPEG_QUALITY_RANGE))
    _, jpeg = cv2.imencode(".jpg", composite.image, (cv2.IMWRITE_JPEG_QUALITY, jpeg_quality))
    path = output_directory / split / f"{composite.lighting}_{image_index:06d}.jpg"
    jpeg.tofile(path)
    class_ids = np.zeros(len(composite.boxes), int)
    return LabelledImage(
        path, composite.boxes, class_ids, crowd_indices=composite.occluded_rows, size=COMPOSITE_SIZE, split=split
    )
