"""Train/validation splits in which no validation image has a near-duplicate among the training images."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aqua_perception.datasets.dataset import Dataset, LabelledImage, count_boxes
from aqua_perception.datasets.duplicates import cluster_duplicates, find_near_duplicates
from aqua_perception.errors import AquaError

_log = logging.getLogger(__name__)
_VAL_FRACTION = 0.2
_MIN_VAL_FRACTION = _VAL_FRACTION / 4
_MAX_VAL_FRACTION = 0.5
# Blocks of consecutive images are held out together, because frames can be similar without being near-duplicates.
_BLOCK_COUNT = 25
_CANDIDATE_COUNT = 200

TrainValSplit = tuple[list[LabelledImage], list[LabelledImage]]


def split_dataset(dataset: Dataset) -> TrainValSplit:
    """Return the training and validation images. The result is deterministic.

    The data set's own val split is used, without the near-duplicates of training images. If that leaves no box,
    about a fifth of the images is held out.

    Raises:
        AquaError: If fewer than two images have a box that can be scored.
    """
    train_images = dataset.get_split("train") or dataset.get_split("")
    val_images = dataset.get_split("val")
    if not train_images:  # an export of a single split
        train_images = val_images or dataset.images
        val_images = []
    unused_count = len(dataset.images) - len(train_images) - len(val_images)
    if unused_count:
        _log.info("%d images are in the test split or in no split, and are not used", unused_count)

    distinct_val_images = _remove_near_duplicates(val_images, train_images)
    if _has_scored_boxes(distinct_val_images):
        return train_images, distinct_val_images
    if val_images:
        _log.warning("the val split has no labelled image without a near-duplicate in train; creating a new split")

    images = train_images + val_images
    scored_image_count = sum(image.is_scored.any() for image in images)
    if scored_image_count < 2:
        raise AquaError(
            "training needs at least two images with boxes and no invalid label, one for training and one for "
            f"validation; the data set has {scored_image_count}"
        )
    return _split_by_cluster(images, len(dataset.classes)) or _split_by_file_order(images)


def replace_val_split(dataset: Dataset, val_dataset: Dataset) -> Dataset:
    """Return a data set with the training images of `dataset`, and all images of `val_dataset` as its val split."""
    non_test_images = [image for image in dataset.images if image.split != "test"]
    train_images = dataset.get_split("train") or non_test_images or dataset.images
    val_images = val_dataset.remap_classes(dataset.classes).images
    images = [replace(image, split="train") for image in train_images]
    images += [replace(image, split="val") for image in val_images]
    return replace(dataset, images=images)


def _split_by_cluster(images: list[LabelledImage], class_count: int) -> TrainValSplit | None:
    """Hold out the random set of blocks in which every class is closest to `_VAL_FRACTION`, if any set is valid."""
    block_ids = _assign_blocks(images)
    # A row per block. The columns are the box count of each class that occurs, then the image count.
    block_counts = np.zeros((block_ids.max() + 1, class_count + 1))
    np.add.at(block_counts, block_ids, [[*count_boxes([image], class_count), 1] for image in images])
    block_counts = block_counts[:, block_counts.any(axis=0)]

    candidates = np.random.default_rng(0).random((_CANDIDATE_COUNT, len(block_counts))) < _VAL_FRACTION
    val_fractions = candidates @ block_counts / block_counts.sum(axis=0)
    box_fractions = val_fractions[:, :-1]
    image_fractions = val_fractions[:, -1]
    is_valid = box_fractions.any(axis=1) & (box_fractions < 1).any(axis=1)
    is_valid &= (image_fractions >= _MIN_VAL_FRACTION) & (image_fractions <= _MAX_VAL_FRACTION)
    if not is_valid.any():
        return None

    costs = np.abs(val_fractions - _VAL_FRACTION).mean(axis=1) + np.abs(image_fractions - _VAL_FRACTION)
    costs += np.count_nonzero(val_fractions == 1, axis=1)  # penalises every class that has no training box left
    is_val_block = candidates[np.where(is_valid, costs, np.inf).argmin()]
    is_val = is_val_block[block_ids]
    train_images = [images[index] for index in np.flatnonzero(~is_val)]
    val_images = [images[index] for index in np.flatnonzero(is_val)]
    return train_images, val_images


def _assign_blocks(images: list[LabelledImage]) -> np.ndarray:
    """Return a block id per image. Blocks are consecutive near-duplicate clusters with similar total sizes."""
    _, first_indices, cluster_ids, cluster_sizes = np.unique(
        cluster_duplicates(images), return_index=True, return_inverse=True, return_counts=True
    )
    cluster_order = first_indices.argsort()
    ordered_sizes = cluster_sizes[cluster_order]
    preceding_image_counts = ordered_sizes.cumsum() - ordered_sizes
    cluster_blocks = np.empty_like(cluster_order)
    cluster_blocks[cluster_order] = preceding_image_counts * _BLOCK_COUNT // len(images)
    _, block_ids = np.unique(cluster_blocks[cluster_ids], return_inverse=True)
    return block_ids


def _split_by_file_order(images: list[LabelledImage]) -> TrainValSplit:
    """Hold out the last images of a data set that is one continuous scene."""
    scored_indices = [index for index, image in enumerate(images) if image.is_scored.any()]
    val_count = max(1, round(len(scored_indices) * _VAL_FRACTION))
    first_val_index = scored_indices[-val_count]
    train_images = images[:first_val_index]
    val_images = images[first_val_index:]
    distinct_val_images = _remove_near_duplicates(val_images, train_images)
    if _has_scored_boxes(distinct_val_images):
        return train_images, distinct_val_images
    _log.warning("all images are near-duplicates, so the scores apply to this view only; add images of other views")
    return train_images, val_images


def _remove_near_duplicates(val_images: list[LabelledImage], train_images: list[LabelledImage]) -> list[LabelledImage]:
    duplicates = find_near_duplicates(val_images, train_images)
    if duplicates:
        _log.info("%d of the %d val images have a near-duplicate in train", len(duplicates), len(val_images))
    return [image for image in val_images if image not in duplicates]


def _has_scored_boxes(images: Sequence[LabelledImage]) -> bool:
    return any(image.is_scored.any() for image in images)
