"""Statistics of a data set, as `aqua dataset` prints them."""

import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np

from aqua_perception.core.box_ops import get_box_sizes
from aqua_perception.core.image_ops import Size
from aqua_perception.datasets.dataset import SPLITS, Dataset, LabelledImage, count_boxes
from aqua_perception.datasets.duplicates import find_near_duplicates


@dataclass(frozen=True)
class ClassStatistics:
    """The boxes of one class."""

    name: str
    box_counts: dict[str, int]  # by split
    min_length: float  # of a box's longer side, in pixels
    median_length: float
    max_length: float


@dataclass(frozen=True)
class DatasetSummary:
    """Image and box counts. Empty splits are omitted, and "" is the split of images that have none."""

    image_counts: dict[str, int]  # by split
    box_count: int
    used_classes: list[ClassStatistics]
    unused_classes: list[str]
    image_size_counts: Counter[Size]
    background_image_count: int  # images without boxes
    # By (split, reference split): the images of the first that have a near-duplicate in the second.
    near_duplicates: dict[tuple[str, str], dict[LabelledImage, LabelledImage]]


def summarize_dataset(dataset: Dataset) -> DatasetSummary:
    """Count the images and boxes of a data set, and find the near-duplicates between its splits."""
    images = dataset.images
    images_by_split = {split: dataset.get_split(split) for split in (*SPLITS, "") if dataset.get_split(split)}
    used_classes = _compute_class_statistics(dataset, images_by_split)

    near_duplicates = {}
    named_splits = [split for split in images_by_split if split]
    for reference_split, split in itertools.combinations(named_splits, 2):
        duplicates = find_near_duplicates(images_by_split[split], images_by_split[reference_split])
        near_duplicates[split, reference_split] = duplicates

    return DatasetSummary(
        image_counts={split: len(split_images) for split, split_images in images_by_split.items()},
        box_count=sum(len(image.boxes) for image in images),
        used_classes=used_classes,
        unused_classes=sorted(set(dataset.classes) - set(dataset.get_used_classes())),
        image_size_counts=Counter(image.size for image in images),
        background_image_count=sum(len(image.boxes) == 0 for image in images),
        near_duplicates=near_duplicates,
    )


def _compute_class_statistics(
    dataset: Dataset, images_by_split: dict[str, list[LabelledImage]]
) -> list[ClassStatistics]:
    counts_by_split = {split: count_boxes(images, len(dataset.classes)) for split, images in images_by_split.items()}
    class_ids = np.concatenate([image.class_ids for image in dataset.images])
    box_lengths = np.concatenate([get_box_sizes(image.boxes).max(axis=1) for image in dataset.images])
    statistics = []
    for class_id in np.unique(class_ids).tolist():
        box_counts = {split: int(counts[class_id]) for split, counts in counts_by_split.items()}
        minimum, median, maximum = np.percentile(box_lengths[class_ids == class_id], (0, 50, 100))
        statistics.append(ClassStatistics(dataset.classes[class_id], box_counts, minimum, median, maximum))
    return statistics
