"""The size limits of a data set. The readers check them before they parse labels or decode images."""

from pathlib import Path

from aqua_perception.core.detections import MAX_CLASSES
from aqua_perception.errors import AquaError

MAX_IMAGE_COUNT = 200_000


class UnusableDatasetError(AquaError):
    """An error that rejects the whole data set, instead of one label."""


def validate_image_count(image_count: int, path: Path) -> None:
    """Raise `UnusableDatasetError` if the labels at `path` cover more than `MAX_IMAGE_COUNT` images."""
    if image_count > MAX_IMAGE_COUNT:
        raise UnusableDatasetError(f"'{path}' has {image_count:,} images; the limit is {MAX_IMAGE_COUNT:,} images")


def validate_class_count(class_count: int, path: Path) -> None:
    """Raise `UnusableDatasetError` if the labels at `path` define more than `MAX_CLASSES` classes."""
    if class_count > MAX_CLASSES:
        raise UnusableDatasetError(f"'{path}' has {class_count:,} classes; the limit is {MAX_CLASSES:,} classes")
