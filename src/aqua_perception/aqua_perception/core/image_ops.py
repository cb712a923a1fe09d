"""Validation and resizing of images. An image is a BGR uint8 array (H, W, 3), and a size is (width, height)."""

import cv2
import numpy as np

from aqua_perception.errors import AquaError

Size = tuple[int, int]

MAX_PIXELS = 250_000_000  # of a photo; the largest phone sensors have 200 million
MAX_STREAM_PIXELS = 64_000_000  # of a frame of a video or a topic


def get_image_size(image: np.ndarray) -> Size:
    """Return the (width, height) of `image`."""
    return image.shape[1], image.shape[0]


def validate_image_size(width: int, height: int, max_pixels: int = MAX_STREAM_PIXELS) -> None:
    """Raise `AquaError` unless the size has 1 to `max_pixels` pixels. Call it before allocating the image."""
    if not 0 < width * height <= max_pixels:
        raise AquaError(f"image size {width}x{height} is out of range; expected 1 to {max_pixels:,} pixels")


def validate_image(image: np.ndarray) -> None:
    """Raise `AquaError` unless `image` is a uint8 array (H, W, 3) of a valid size."""
    requirement = "image must be a BGR uint8 array of shape (height, width, 3)"
    if not isinstance(image, np.ndarray):
        raise AquaError(f"{requirement}, not {type(image).__name__}")
    if image.dtype != np.uint8 or image.shape[2:] != (3,):
        raise AquaError(f"{requirement}, not {image.dtype} {image.shape}")
    validate_image_size(*get_image_size(image), MAX_PIXELS)


def fit_size(size: Size, max_size: Size) -> Size:
    """Return the largest size within `max_size` that has the aspect ratio of `size`."""
    width, height = size
    scale = min(max_size[0] / width, max_size[1] / height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def fit_size_any_orientation(size: Size, max_size: Size) -> Size:
    """Like `fit_size`, with `max_size` rotated to match `size`, so that a portrait image loses no resolution."""
    short_side, long_side = sorted(max_size)
    width, height = size
    if width >= height:
        return fit_size(size, (long_side, short_side))
    return fit_size(size, (short_side, long_side))


def to_pixel_center_affine(matrix: np.ndarray) -> np.ndarray:
    """Convert an affine `matrix` (2, 3) from box coordinates to the coordinates of `cv2.warpAffine`.

    The origin is the corner of the first pixel for boxes, and the centre of the first pixel for OpenCV.
    """
    linear_part = matrix[:, :2]
    translation = matrix[:, 2]
    return np.column_stack((linear_part, translation + linear_part.sum(axis=1) / 2 - 0.5))


def get_resize_steps(source_size: Size, target_size: Size) -> list[Size]:
    """Return the output size of each bilinear resize from `source_size` to `target_size`.

    A reduction by more than a factor of 2 takes two steps. That averages 16 samples per pixel, which limits aliasing
    at a low cost.
    """
    if source_size == target_size:
        return []
    source_width, source_height = source_size
    target_width, target_height = target_size
    if source_width <= 2 * target_width:
        return [target_size]
    intermediate_width = min(source_width // 2, 2 * target_width)
    intermediate_height = max(1, min(source_height // 2, 2 * target_height))
    return [(intermediate_width, intermediate_height), target_size]


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Resize `image` bilinearly to `size`. An image that already has that size is returned without a copy."""
    for step_size in get_resize_steps(get_image_size(image), size):
        image = cv2.resize(image, step_size)
    return image
