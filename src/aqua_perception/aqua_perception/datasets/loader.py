"""Loads a data set: detects the label format, parses the labels and validates them."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from aqua_perception.datasets.annotations import ImageAnnotations, ParseResult
from aqua_perception.datasets.coco import read_coco
from aqua_perception.datasets.dataset import Dataset
from aqua_perception.datasets.file_index import DatasetFileIndex, count_labelled_images
from aqua_perception.datasets.limits import validate_class_count, validate_image_count
from aqua_perception.datasets.validation import validate_annotations
from aqua_perception.datasets.voc import read_voc
from aqua_perception.datasets.yolo import read_yolo
from aqua_perception.datasets.yolo_config import YAML_SUFFIXES, find_data_root
from aqua_perception.errors import AquaError
from aqua_perception.media.listing import get_natural_sort_key
from aqua_perception.media.uri import redact_source
from aqua_perception.utils.concurrency import map_ordered

_READERS_BY_SUFFIX: dict[str, Callable[[DatasetFileIndex, Path | None], ParseResult]] = {
    ".json": read_coco,
    ".xml": read_voc,
    ".yaml": read_yolo,
    ".yml": read_yolo,
    ".txt": read_yolo,
    ".names": read_yolo,
}


def read_dataset(path: Path) -> Dataset:
    """Read a COCO, YOLO or Pascal VOC data set. Invalid labels are dropped and reported in the result.

    Args:
        path: A directory of labels and images, or a label file that selects the format. A COCO file is read
            alone; any other file stands for its whole directory.

    Raises:
        AquaError: If `path` has no usable image, has labels in several formats or exceeds a size limit.
    """
    if not path.exists():
        raise AquaError(f"data set '{redact_source(str(path))}' does not exist")
    path = Path(os.path.normpath(path))
    file_index, results = _parse_label_file(path) if path.is_file() else _parse_directory(path)
    result = _select_format(results, path, file_index)

    classes = tuple(dict.fromkeys(result.classes))
    validate_class_count(len(classes), path)
    validate = partial(validate_annotations, class_ids={name: class_id for class_id, name in enumerate(classes)})
    images = []
    for image, image_errors in map_ordered(validate, _sort_and_deduplicate(result)):
        result.errors += image_errors
        if image is not None:
            images.append(image)
    errors = list(dict.fromkeys(result.errors + file_index.errors))
    if not images:
        raise AquaError(f"'{path}' has no usable image. {errors[0]}")
    return Dataset(classes, images, result.format, file_index.root, errors, result.warnings, result.label_paths)


def _parse_directory(directory: Path) -> tuple[DatasetFileIndex, list[ParseResult]]:
    validate_image_count(count_labelled_images(directory), directory)
    file_index = DatasetFileIndex(directory)
    return file_index, [read_labels(file_index, None) for read_labels in (read_coco, read_voc, read_yolo)]


def _parse_label_file(path: Path) -> tuple[DatasetFileIndex, list[ParseResult]]:
    suffix = path.suffix.lower()
    if suffix not in _READERS_BY_SUFFIX:
        suffixes = ", ".join(_READERS_BY_SUFFIX)
        raise AquaError(f"'{path}' is neither a directory nor a label file ({suffixes}); unpack any archive")
    directory = path.parent
    config_result = ParseResult("")  # only collects the error of an unreadable YAML file
    if suffix in YAML_SUFFIXES:
        with config_result.catch_errors(path):
            directory = find_data_root(path)
    if _READERS_BY_SUFFIX[suffix] is not read_coco:
        validate_image_count(count_labelled_images(directory), directory)
    file_index = DatasetFileIndex(directory)
    return file_index, [config_result, _READERS_BY_SUFFIX[suffix](file_index, path)]


def _select_format(results: list[ParseResult], path: Path, file_index: DatasetFileIndex) -> ParseResult:
    """Return the only result that contains images, or raise `AquaError`."""
    nonempty_results = [result for result in results if result.images]
    if len(nonempty_results) > 1:
        choices = " or ".join(f"'{result.example_path}' for {result.format}" for result in nonempty_results)
        raise AquaError(f"'{path}' contains labels in several formats; pass {choices}")
    if not nonempty_results:
        errors = [error for result in results for error in result.errors] + file_index.errors
        default_message = f"'{path}' contains no COCO, YOLO or Pascal VOC labels; export one of these formats"
        raise AquaError(errors[0] if errors else default_message)
    return nonempty_results[0]


def _sort_and_deduplicate(result: ParseResult) -> list[ImageAnnotations]:
    """Return the annotations in natural file order. A repeat of an image within a split is recorded as an error."""
    unique_images: dict[tuple[Path, str], ImageAnnotations] = {}
    for image in sorted(result.images, key=lambda image: get_natural_sort_key(image.image_path)):
        first = unique_images.setdefault((image.image_path, image.split), image)
        if first is not image:
            result.errors.append(f"{image.location}: '{image.image_path}' is already labelled at {first.location}")
            first.has_errors = True
    return list(unique_images.values())
