"""The image type that passes between pipeline stages, with lazy decoding and lazy restoration."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from aqua_perception.core.correction import Correction
from aqua_perception.core.image_ops import Size, get_image_size, resize_image, validate_image


class ReducedJpeg:
    """A JPEG decoded at a reduced resolution, which is sufficient for detection, and at full resolution on demand.

    Args:
        reduced_image: The BGR uint8 image at the reduced resolution.
        size: The (width, height) of the full-resolution image.
        decode_full_image: Returns the BGR uint8 image at full resolution.
    """

    def __init__(self, reduced_image: np.ndarray, size: Size, decode_full_image: Callable[[], np.ndarray]) -> None:
        self.reduced_image = reduced_image
        self.size = size
        self._decode_full_image = decode_full_image
        self._full_image: np.ndarray | None = None
        self._decode_lock = threading.Lock()

    def get_full_image(self) -> np.ndarray:
        """Return the full-resolution image. Thread-safe: the first call decodes it, and concurrent calls wait."""
        with self._decode_lock:
            if self._full_image is None:
                self._full_image = self._decode_full_image()
            return self._full_image


ImageSource = np.ndarray | ReducedJpeg


@dataclass(frozen=True)
class Frame:
    """An image and its optional restoration, which is applied only at the resolutions that consumers request.

    All images are BGR uint8 arrays (H, W, 3). They are cached and shared between consumers: copy before modifying.

    Attributes:
        source: The unrestored image. It is not copied.
        correction: The restoration that a `Restorer` estimated, or `None` for an unrestored frame.

    Raises:
        AquaError: If `source` is not a BGR uint8 image of 1 to 250,000,000 pixels.

    Example:
        >>> frame = Frame(np.zeros((480, 640, 3), np.uint8))
        >>> frame.size
        (640, 480)
        >>> frame.pixels.shape
        (480, 640, 3)
        >>> frame.get_resized_image((320, 240)).shape
        (240, 320, 3)
    """

    source: ImageSource
    correction: Correction | None = None
    _images_by_size: dict[Size, np.ndarray] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        validate_image(self.decoded_image)

    @property
    def size(self) -> Size:
        """The (width, height) at full resolution."""
        if isinstance(self.source, ReducedJpeg):
            return self.source.size
        return get_image_size(self.source)

    @property
    def raw(self) -> np.ndarray:
        """The unrestored image at full resolution."""
        if isinstance(self.source, ReducedJpeg):
            return self.source.get_full_image()
        return self.source

    @property
    def decoded_image(self) -> np.ndarray:
        """The unrestored image that requires no further decoding. For a large JPEG it is smaller than `size`."""
        if isinstance(self.source, ReducedJpeg):
            return self.source.reduced_image
        return self.source

    @property
    def pixels(self) -> np.ndarray:
        """The image at full resolution, restored if the frame has a correction."""
        return self.get_resized_image(self.size)

    def get_image_for_size(self, size: Size) -> np.ndarray:
        """Return an unrestored image to resize to `size` (width, height): `decoded_image` if large enough, or `raw`."""
        decoded_width, decoded_height = get_image_size(self.decoded_image)
        if decoded_width >= size[0] and decoded_height >= size[1]:
            return self.decoded_image
        return self.raw

    def get_resized_image(self, size: Size) -> np.ndarray:
        """Return the image at `size` (width, height), restored if the frame has a correction."""
        if size not in self._images_by_size:
            self._images_by_size[size] = self._compute_resized_image(size)
        return self._images_by_size[size]

    def _compute_resized_image(self, size: Size) -> np.ndarray:
        """Resize and restore, in the order that restores fewer pixels."""
        if size == self.size:
            return self._apply_correction(self.raw)
        if size[0] >= self.size[0]:
            return resize_image(self.pixels, size)
        return self._apply_correction(resize_image(self.get_image_for_size(size), size))

    def _apply_correction(self, image: np.ndarray) -> np.ndarray:
        return image if self.correction is None else self.correction.apply(image)
