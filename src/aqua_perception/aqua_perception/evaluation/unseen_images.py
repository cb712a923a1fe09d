"""Separates the images of a data set that a model was trained on from those that measure its accuracy."""

from collections.abc import Sequence
from pathlib import Path

from aqua_perception.datasets.dataset import Dataset, LabelledImage
from aqua_perception.datasets.duplicates import find_near_duplicates
from aqua_perception.datasets.file_index import RUN_DIRECTORY_SUFFIX, VAL_LABELS_FILE_NAME
from aqua_perception.datasets.loader import read_dataset
from aqua_perception.datasets.splitting import split_dataset
from aqua_perception.errors import AquaError
from aqua_perception.evaluation.image_record import ImageRecord, has_image_record, parse_image_records
from aqua_perception.models.model_file import ModelInfo, list_bundled_models, read_model


class NoUnseenImagesError(AquaError):
    """A data set has no image that a model is known not to have been trained on."""


def select_unseen_images(dataset: Dataset, model_info: ModelInfo, model_path: Path) -> list[LabelledImage] | None:
    """Return the images to score instead of the data set's own split, if the model was trained on some of `dataset`.

    These are the images that training held out, and the new images in the same split. A training image of the model,
    or of a model that it was fine-tuned from, is excluded with its near-duplicates.

    Args:
        dataset: The labelled data. It may have been edited, renamed or extended since the training run.
        model_info: The model's metadata.
        model_path: The model file, beside which the run directory may be.

    Returns:
        The images, or `None` if the model was not trained on any image of `dataset`.

    Raises:
        NoUnseenImagesError: If only training images remain, or the model does not record which they are.
    """
    training = model_info.training
    records = parse_image_records(training)
    if training.get("data") == dataset.compute_fingerprint():
        _, val_images = split_dataset(dataset)
        earlier_records = records[1:] if has_image_record(training) else records
        return _remove_training_images(val_images, earlier_records) or val_images
    if "data" in training and not has_image_record(training):
        return None if _is_bundled_training_run(model_info) else _recover_held_out_images(dataset, model_path)

    unseen_images = _remove_training_images(dataset.images, records)
    if len(unseen_images) == len(dataset.images):
        return None
    held_out_images = records[0].find_held_out_images(dataset.images)
    held_out_splits = {image.split for image in held_out_images}
    images = (
        [image for image in unseen_images if image.split in held_out_splits]
        or [image for image in dataset.images if image in held_out_images]
        or select_default_split(unseen_images)
    )
    if not images:
        raise NoUnseenImagesError("the model was trained on all of these images, or on near-duplicates of them")
    return images


def select_default_split(images: Sequence[LabelledImage]) -> list[LabelledImage]:
    """Return the first of the val split, the test split and all `images` that is not empty."""
    val_images = [image for image in images if image.split == "val"]
    test_images = [image for image in images if image.split == "test"]
    return val_images or test_images or list(images)


def _remove_training_images(images: Sequence[LabelledImage], records: Sequence[ImageRecord]) -> list[LabelledImage]:
    seen_images: set[LabelledImage] = set()
    for record in records:
        held_out_images = record.find_held_out_images(images)
        training_images = record.find_training_images(images) - held_out_images
        new_images = [image for image in images if image not in held_out_images and image not in training_images]
        seen_images |= training_images
        seen_images.update(find_near_duplicates(new_images, list(training_images)))
    return [image for image in images if image not in seen_images]


def _is_bundled_training_run(model_info: ModelInfo) -> bool:
    """Return whether a model is a bundled one, or its export or calibrated copy. Users do not have its data."""
    return any(read_model(path)[0].training == model_info.training for path in list_bundled_models().values())


def _recover_held_out_images(dataset: Dataset, model_path: Path) -> list[LabelledImage] | None:
    """Like `select_unseen_images`, for a model that stores only the fingerprint of a data set other than `dataset`."""
    val_labels_path = model_path.with_suffix(RUN_DIRECTORY_SUFFIX) / VAL_LABELS_FILE_NAME
    try:
        run_dataset = read_dataset(val_labels_path)
    except AquaError:
        run_dataset = None
    if run_dataset is not None:
        contents = {_get_content_key(image) for image in run_dataset.images}
        held_out_images = [image for image in dataset.images if _get_content_key(image) in contents]
        if held_out_images:
            return held_out_images
        if not dataset.get_split("train") and _is_unrelated(dataset, run_dataset):
            return None

    train_images = dataset.get_split("train")
    declared_images = dataset.get_split("val") or dataset.get_split("test")
    duplicates = find_near_duplicates(declared_images, train_images)
    distinct_images = [image for image in declared_images if image not in duplicates]
    if train_images and distinct_images:
        return distinct_images
    raise NoUnseenImagesError(
        f"model '{model_path}' does not record its training images, and '{val_labels_path}' does not identify the "
        "held-out ones, so this data set may contain training images"
    )


def _get_content_key(image: LabelledImage) -> bytes:
    assert image.descriptor is not None
    return image.descriptor.tobytes()


def _is_unrelated(dataset: Dataset, run_dataset: Dataset) -> bool:
    """Return whether `dataset` shares no directory or view with the held-out images of a run, which all still exist."""
    run_directories = {image.path.parent.resolve() for image in run_dataset.images}
    directories = {directory.resolve() for directory in {image.path.parent for image in dataset.images}}
    if run_dataset.errors or directories & run_directories:
        return False
    return not find_near_duplicates(dataset.images, run_dataset.images)
