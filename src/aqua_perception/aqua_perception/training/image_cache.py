"""Training images cached as `.npy` files, so that each is decoded and resized only once."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from aqua_perception.core.frame import Frame
from aqua_perception.core.image_ops import Size, fit_size_any_orientation
from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.utils.files import write_atomically


def scale_labels(image: LabelledImage, input_size: Size) -> LabelledImage:
    """Return `image` with the size and boxes that it has when fitted to a network input of `input_size`."""
    size = fit_size_any_orientation(image.size, input_size)
    scale = np.divide(size, image.size)
    return replace(image, boxes=image.boxes * np.tile(scale, 2), size=size)


def count_pixel_bytes(image: LabelledImage) -> int:
    """Return the size in bytes of the uint8 BGR pixels of `image`."""
    width, height = image.size
    return 3 * width * height


def cache_image(image: LabelledImage, input_size: Size, create_frame: Callable[[], Frame]) -> LabelledImage:
    """Write pixels to `image.path` at the network's scale, and return the labels at that scale.

    Args:
        image: The labels at full resolution, with the path of the `.npy` file to write.
        input_size: The network's input width and height.
        create_frame: Returns the pixels. It is not called if an interrupted run has already written the file.
    """
    scaled_image = scale_labels(image, input_size)
    is_cached = image.path.exists() and image.path.stat().st_size >= count_pixel_bytes(scaled_image)
    if not is_cached:
        pixels = create_frame().get_resized_image(scaled_image.size)
        with write_atomically(image.path) as temporary_path:
            np.save(temporary_path, np.ascontiguousarray(pixels))
    return scaled_image


def load_cached_image(image: LabelledImage) -> np.ndarray:
    """Return the writable (H, W, 3) uint8 BGR pixels of an image that `cache_image` returned."""
    # The shape is known, so the `.npy` header is skipped. Measured on 640x360 images, a crop takes 1.9 ms this way,
    # 2.3 ms with `np.load` and 2.6 ms with `np.load(mmap_mode="r")`.
    width, height = image.size
    file_bytes = np.fromfile(image.path, np.uint8)
    return file_bytes[-count_pixel_bytes(image) :].reshape(height, width, 3)
