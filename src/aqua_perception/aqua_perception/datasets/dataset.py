"""The format-independent representation of a labelled data set."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from aqua_perception.core.image_ops import Size

SPLITS = ("train", "val", "test")
_DROPPED_CLASS_ID = -1
_FINGERPRINT_LENGTH = 20  # hexadecimal digits


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """An image file and its boxes. Instances are compared and hashed by identity."""

    path: Path
    boxes: np.ndarray  # (N, 4) xyxy, in pixels of the image after its EXIF orientation is applied
    class_ids: np.ndarray  # (N,) indices into the data set's classes
    non_exhaustive_class_ids: tuple[int, ...] = ()  # ids of the classes whose objects may appear without a box
    crowd_indices: tuple[int, ...] = ()  # indices of the boxes that enclose several objects
    size: Size = (0, 0)  # width and height in pixels
    split: str = ""  # one of `SPLITS`, or empty
    group: str = ""  # equal for images that are known to have the same source
    descriptor: np.ndarray | None = None  # see `duplicates.compute_descriptor`

    @property
    def is_not_crowd(self) -> np.ndarray:
        """An (N,) bool mask of the boxes that enclose a single object."""
        mask = np.ones(len(self.boxes), bool)
        mask[list(self.crowd_indices)] = False
        return mask

    @property
    def is_scored(self) -> np.ndarray:
        """An (N,) bool mask of the boxes that evaluation uses: single objects of exhaustively labelled classes."""
        return self.is_not_crowd & self.is_exhaustive(self.class_ids)

    def is_exhaustive(self, class_ids: np.ndarray) -> np.ndarray:
        """Return a bool mask of the `class_ids` for which every object in this image has a box."""
        return ~np.isin(class_ids, self.non_exhaustive_class_ids)

    def select_boxes(self, mask: np.ndarray) -> "LabelledImage":
        """Return a copy with only the boxes that the (N,) bool `mask` selects."""
        crowds = tuple(np.flatnonzero(~self.is_not_crowd[mask]).tolist())
        return replace(self, boxes=self.boxes[mask], class_ids=self.class_ids[mask], crowd_indices=crowds)


@dataclass(frozen=True)
class Dataset:
    """Class names and labelled images, with the errors and warnings from reading them."""

    classes: tuple[str, ...]
    images: list[LabelledImage]
    format: str = ""
    root: Path = Path()  # the directory that exported file names are relative to
    errors: list[str] = field(default_factory=list)  # one message per invalid label, prefixed with its location
    warnings: list[str] = field(default_factory=list)  # warnings, such as images without a label file
    label_paths: Sequence[Path] = ()  # the label files that were read

    def get_split(self, split: str) -> list[LabelledImage]:
        """Return the images of `split`. The empty string selects the images that have no split."""
        return [image for image in self.images if image.split == split]

    def get_used_classes(self) -> list[str]:
        """Return the names of the classes that have at least one box."""
        box_counts = count_boxes(self.images, len(self.classes))
        return [name for name, box_count in zip(self.classes, box_counts, strict=True) if box_count]

    def remap_classes(self, classes: Sequence[str]) -> "Dataset":
        """Return a copy whose class ids index `classes`.

        Names are matched exactly, then case-insensitively. Boxes of unmatched classes are dropped.
        """
        exact_ids = {name: class_id for class_id, name in enumerate(classes)}
        casefolded_ids = {name.casefold(): class_id for class_id, name in enumerate(classes)}
        new_ids = np.array(
            [exact_ids.get(name, casefolded_ids.get(name.casefold(), _DROPPED_CLASS_ID)) for name in self.classes], int
        )
        is_matched = new_ids != _DROPPED_CLASS_ID
        images = []
        for image in self.images:
            matched = image.select_boxes(is_matched[image.class_ids])
            unlabelled = tuple(
                int(new_ids[class_id]) for class_id in image.non_exhaustive_class_ids if is_matched[class_id]
            )
            images.append(replace(matched, class_ids=new_ids[matched.class_ids], non_exhaustive_class_ids=unlabelled))
        return replace(self, classes=tuple(classes), images=images)

    def compute_fingerprint(self) -> str:
        """Return a digest of the classes, file names, file sizes and labels, independent of the directory.

        Model files and checkpoints store this value, so its computation must not change.
        """
        digest = hashlib.sha256(repr(self.classes).encode())
        for image in self.images:
            metadata = (
                image.path.name,
                image.path.stat().st_size,
                image.split,
                image.non_exhaustive_class_ids,
                image.crowd_indices,
            )
            digest.update(repr(metadata).encode() + image.boxes.tobytes() + image.class_ids.tobytes())
        return digest.hexdigest()[:_FINGERPRINT_LENGTH]


def count_boxes(images: Iterable[LabelledImage], class_count: int) -> np.ndarray:
    """Return the number of boxes of each class, with shape (class_count,)."""
    class_ids = [np.zeros(0, int)]  # `np.concatenate` rejects an empty list
    class_ids += [image.class_ids for image in images]
    return np.bincount(np.concatenate(class_ids), minlength=class_count)
