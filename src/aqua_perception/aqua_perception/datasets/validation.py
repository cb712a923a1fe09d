"""Validates parsed annotations against their image, and converts them to its pixel coordinates."""

import re
from collections.abc import Mapping

import numpy as np
from PIL import ExifTags

from aqua_perception.core.box_ops import clip_boxes, get_box_sizes
from aqua_perception.core.image_ops import Size, get_image_size
from aqua_perception.datasets.annotations import ImageAnnotations
from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.datasets.duplicates import compute_descriptor
from aqua_perception.datasets.geometry import compute_rotated_bounds
from aqua_perception.errors import AquaError
from aqua_perception.media.image_io import read_exif, read_image

_ROBOFLOW_COPY_PATTERN = re.compile(r"(?P<source_name>.+)\.rf\.\w+")  # the stem of an augmented copy
# The EXIF orientations that transpose an image, and the axes (0 is x) that are mirrored after the transposition.
_MIRRORED_AXES_BY_ORIENTATION = {5: (), 6: (0,), 7: (0, 1), 8: (1,)}


def validate_annotations(
    annotations: ImageAnnotations, class_ids: Mapping[str, int]
) -> tuple[LabelledImage | None, list[str]]:
    """Decode an image, clip its boxes to it and drop those that have no area.

    Args:
        annotations: The parsed labels of the image.
        class_ids: The id of each class name.

    Returns:
        The labelled image, or `None` if it is unreadable or differs from the declared size, and the error messages.
        If a label was dropped, all classes are marked as not exhaustively labelled.
    """
    try:
        pixels = read_image(annotations.image_path)
        size = get_image_size(pixels)
        declared_boxes = _convert_to_upright_pixels(annotations, size)
    except AquaError as error:
        return None, [f"{annotations.location}: {error}"]

    clipped_boxes = clip_boxes(declared_boxes, size)
    is_valid = get_box_sizes(clipped_boxes).min(axis=1) > 0
    valid_boxes = []
    errors = []
    for index, box in enumerate(annotations.boxes):
        if is_valid[index]:
            valid_boxes.append(box)
        elif get_box_sizes(declared_boxes[index]).min() > 0:
            errors.append(f"{box.location}: the box lies outside the {size[0]}x{size[1]} image")
        else:
            errors.append(f"{box.location}: the box has no area, or its corners are swapped")

    is_incomplete = annotations.has_errors or bool(errors)
    non_exhaustive_classes = class_ids if is_incomplete else annotations.non_exhaustive_classes
    image = LabelledImage(
        annotations.image_path,
        boxes=clipped_boxes[is_valid],
        class_ids=np.array([class_ids[box.class_name] for box in valid_boxes], int),
        non_exhaustive_class_ids=tuple(class_ids[name] for name in non_exhaustive_classes if name in class_ids),
        crowd_indices=tuple(index for index, box in enumerate(valid_boxes) if box.is_crowd),
        size=size,
        split=annotations.split,
        group=annotations.group or _get_roboflow_source_name(annotations.image_path.stem),
        descriptor=compute_descriptor(pixels),
    )
    return image, errors


def _get_roboflow_source_name(stem: str) -> str:
    match = _ROBOFLOW_COPY_PATTERN.fullmatch(stem)
    return match["source_name"] if match else ""


def _convert_to_upright_pixels(annotations: ImageAnnotations, size: Size) -> np.ndarray:
    """Return the (N, 4) xyxy boxes in pixels of the image, whose size is `size` with EXIF orientation applied."""
    boxes = np.array([box.xyxy for box in annotations.boxes], float).reshape(-1, 4)
    orientation = _find_ignored_orientation(annotations, size)
    if annotations.is_normalized:
        boxes *= np.tile(size if orientation is None else size[::-1], 2)
    angles_radians = np.array([box.angle_radians for box in annotations.boxes], float)
    if angles_radians.any():
        boxes = compute_rotated_bounds(boxes, angles_radians)
    if orientation is None:
        return boxes

    corner_points = boxes.reshape(-1, 2, 2)[..., ::-1].copy()
    for axis in _MIRRORED_AXES_BY_ORIENTATION[orientation]:
        corner_points[..., axis] = size[axis] - corner_points[:, ::-1, axis]
    return corner_points.reshape(-1, 4)


def _find_ignored_orientation(annotations: ImageAnnotations, size: Size) -> int | None:
    """Return the image's EXIF orientation if the declared size shows that the labelling tool ignored it.

    Raises:
        AquaError: If the declared size differs otherwise. The image may have been resized or cropped, or the declared
            size may be wrong, and each case needs a different correction.
    """
    declared_size = annotations.declared_size
    if _matches_size(declared_size, size):
        return None
    if _matches_size(declared_size, size[::-1]):
        orientation = read_exif(annotations.image_path).get(ExifTags.Base.Orientation)
        if orientation in _MIRRORED_AXES_BY_ORIENTATION:
            return int(orientation)
    raise AquaError(
        f"the image was labelled at {declared_size[0]:g}x{declared_size[1]:g}, but '{annotations.image_path}' is "
        f"{size[0]}x{size[1]}; use the original image, or correct the size and the boxes in the label file"
    )


def _matches_size(declared_size: tuple[float, ...], size: Size) -> bool:
    """Return whether each declared length is unknown (not positive) or equals that of `size`."""
    return all(declared <= 0 or declared == actual for declared, actual in zip(declared_size, size, strict=False))
