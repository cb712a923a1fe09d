"""The images of a run: the main data set, labelled images from other sites, and negatives."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from aqua_perception.datasets.annotations import ImageAnnotations
from aqua_perception.datasets.dataset import Dataset, LabelledImage
from aqua_perception.datasets.duplicates import find_near_duplicates
from aqua_perception.datasets.file_index import RUN_DIRECTORY_SUFFIX, infer_split
from aqua_perception.datasets.limits import MAX_IMAGE_COUNT
from aqua_perception.datasets.splitting import TrainValSplit, split_dataset
from aqua_perception.datasets.validation import validate_annotations
from aqua_perception.errors import AquaError
from aqua_perception.media.listing import list_media
from aqua_perception.utils.concurrency import map_ordered

_log = logging.getLogger(__name__)
_MIN_NEGATIVE_COUNT = 2  # one to train on and one to hold out
_MAX_LOGGED_ERROR_COUNT = 10


@dataclass(frozen=True)
class TrainingData:
    """The split images of a run. All class ids index `classes`.

    Attributes:
        classes: The classes of the main data set that have a training box.
        train_images: The training images of the main data set.
        val_images: Its validation images.
        extra_image_sets: The training images of each data set from another site.
        train_negatives: The negatives to train on.
        val_negatives: The negatives that are held out.
    """

    classes: list[str]
    train_images: list[LabelledImage]
    val_images: list[LabelledImage]
    extra_image_sets: list[list[LabelledImage]] = field(default_factory=list)
    train_negatives: list[LabelledImage] = field(default_factory=list)
    val_negatives: list[LabelledImage] = field(default_factory=list)

    @property
    def extra_images(self) -> list[LabelledImage]:
        """The images of all `extra_image_sets`."""
        return [image for images in self.extra_image_sets for image in images]

    @property
    def has_other_sites(self) -> bool:
        """Whether there are extra data sets or negatives."""
        return bool(self.extra_image_sets or self.train_negatives)


def read_negatives(directory: Path) -> Dataset:
    """Read the images below `directory` as a data set without classes. Unreadable files are logged and skipped.

    As in other data sets, the name of a subdirectory such as `train` or `val` sets the split of its images.

    Raises:
        AquaError: If `directory` is not a directory, or has fewer than two readable images or too many.
    """
    if not directory.is_dir():
        raise AquaError(f"--negatives '{directory}' is not a directory")
    listing = list_media(directory, lambda path: path.name.endswith(RUN_DIRECTORY_SUFFIX))
    if len(listing.images) > MAX_IMAGE_COUNT:
        raise AquaError(
            f"--negatives '{directory}' has {len(listing.images):,} images; the limit is {MAX_IMAGE_COUNT:,}"
        )

    def read_negative(path: Path) -> tuple[LabelledImage | None, list[str]]:
        relative_path = path.relative_to(directory)
        annotations = ImageAnnotations(str(relative_path), path, split=infer_split(*relative_path.parts[:-1]))
        return validate_annotations(annotations, class_ids={})

    images = []
    errors = [*listing.errors.values(), *(f"'{path}' is a video; extract its frames" for path in listing.videos)]
    for image, image_errors in map_ordered(read_negative, listing.images):
        errors += image_errors
        if image is not None:
            images.append(image)
    for message in errors[:_MAX_LOGGED_ERROR_COUNT]:
        _log.warning("%s", message)
    if errors:
        _log.warning("%d entries of --negatives are skipped", len(errors))
    if len(images) < _MIN_NEGATIVE_COUNT:
        raise AquaError(f"--negatives '{directory}' must have at least two readable images; it has {len(images)}")
    return Dataset((), images, root=directory, errors=errors)


def split_training_data(
    dataset: Dataset, extra_datasets: Sequence[Dataset] = (), negatives: Dataset | None = None
) -> TrainingData:
    """Split the data of a run. Other sites' images that are near-duplicates of validation images are dropped.

    Args:
        dataset: The main data set, which sets the classes.
        extra_datasets: Labelled images from other sites. Their val and test splits are not used.
        negatives: The result of `read_negatives`.

    Raises:
        AquaError: If a data set cannot be split or has nothing to train on, or a negative has a box in another one.
    """
    data = _split_main_dataset(dataset)
    if not extra_datasets and negatives is None:
        return data
    # In a data set of a single view, every image of that view is a near-duplicate of the validation images.
    duplicated_images = find_near_duplicates(data.val_images, data.train_images)
    distinct_val_images = [image for image in data.val_images if image not in duplicated_images]

    extra_image_sets = []
    for extra_dataset in extra_datasets:
        images = _select_extra_images(extra_dataset, data.classes)
        extra_image_sets.append(_remove_val_duplicates(images, distinct_val_images, f"--extra '{extra_dataset.root}'"))
    data = replace(data, extra_image_sets=extra_image_sets)
    if negatives is None:
        return data

    _require_no_labelled_negative(negatives.images, data.train_images + data.val_images + data.extra_images)
    train_negatives, val_negatives = _split_negatives(negatives)
    train_negatives = _remove_val_duplicates(train_negatives, distinct_val_images, f"--negatives '{negatives.root}'")
    return replace(data, train_negatives=train_negatives, val_negatives=val_negatives)


def _split_main_dataset(dataset: Dataset) -> TrainingData:
    train_images, val_images = split_dataset(dataset)
    train_dataset = replace(dataset, images=train_images)
    val_dataset = replace(dataset, images=val_images)
    classes = train_dataset.get_used_classes()
    unused_classes = [name for name in dataset.classes if name not in classes]
    if unused_classes:
        _log.warning("these classes have no training box and are omitted: %s", ", ".join(unused_classes))
    train_images = train_dataset.remap_classes(classes).images
    val_images = val_dataset.remap_classes(classes).images
    if not any(image.is_scored.any() for image in val_images):
        raise AquaError("no class has boxes in both the training and the validation images")
    return TrainingData(classes, train_images, val_images)


def _select_extra_images(dataset: Dataset, classes: Sequence[str]) -> list[LabelledImage]:
    """Return the training images of `dataset`. A class that it does not declare may appear in them without a box."""
    dataset = replace(dataset, images=dataset.get_split("train") or dataset.get_split("") or dataset.images)
    model_names = {name.casefold() for name in classes}
    used_classes = dataset.get_used_classes()
    unknown_classes = [name for name in used_classes if name.casefold() not in model_names]
    if unknown_classes == used_classes:
        raise AquaError(
            f"--extra '{dataset.root}' has no box of the classes {', '.join(classes)}; "
            "pass images without any of them as --negatives"
        )
    if unknown_classes:
        _log.warning("these classes of --extra '%s' are not trained: %s", dataset.root, ", ".join(unknown_classes))

    declared_names = {name.casefold() for name in dataset.classes}
    undeclared_ids = {class_id for class_id, name in enumerate(classes) if name.casefold() not in declared_names}
    return [
        replace(image, non_exhaustive_class_ids=tuple(sorted(undeclared_ids.union(image.non_exhaustive_class_ids))))
        for image in dataset.remap_classes(classes).images
    ]


def _split_negatives(negatives: Dataset) -> TrainValSplit:
    """Apply `split_dataset`, which balances boxes, by giving each negative one temporary box."""
    originals = {
        replace(image, boxes=np.array([(0, 0, *image.size)], float), class_ids=np.zeros(1, int)): image
        for image in negatives.images
    }
    try:
        train_images, val_images = split_dataset(Dataset(("negative",), list(originals)))
    except AquaError as error:
        raise AquaError(f"--negatives '{negatives.root}' must have at least two images outside `test`") from error
    return [originals[image] for image in train_images], [originals[image] for image in val_images]


def _remove_val_duplicates(
    images: list[LabelledImage], val_images: list[LabelledImage], option_text: str
) -> list[LabelledImage]:
    images = [replace(image, group="") for image in images]  # group names are unique only within a data set
    duplicates = find_near_duplicates(images, val_images)
    if len(duplicates) == len(images):
        raise AquaError(f"every training image of {option_text} is a near-duplicate of a validation image")
    if duplicates:
        _log.info("%d images of %s have a near-duplicate in val, and are not used", len(duplicates), option_text)
    return [image for image in images if image not in duplicates]


def _require_no_labelled_negative(negatives: list[LabelledImage], labelled_images: list[LabelledImage]) -> None:
    """Reject exact copies only: from a fixed camera, an empty view is a near-duplicate of one with an object."""
    paths_by_content = {_get_content_key(image): image.path for image in labelled_images if len(image.boxes)}
    for negative in negatives:
        labelled_path = paths_by_content.get(_get_content_key(negative))
        if labelled_path is not None:
            raise AquaError(f"negative '{negative.path}' is the same image as '{labelled_path}', which has a box")


def _get_content_key(image: LabelledImage) -> tuple[int, int]:
    return image.path.stat().st_size, hash(np.asarray(image.descriptor).tobytes())
