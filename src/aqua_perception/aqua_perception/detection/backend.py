"""The interface between the detector and its back ends."""

from collections.abc import Sequence
from typing import Protocol

import cv2
import numpy as np

from aqua_perception.core.frame import Frame
from aqua_perception.core.image_ops import Size

PADDING_VALUE = 114
_MAX_STRIDE = 32

# The columns of a back end's predictions.
BOX_COLUMNS = slice(0, 4)
SCORE_COLUMN = 4
CLASS_ID_COLUMN = 5

BackendInput = tuple[Frame, Size]  # a frame, and the (width, height) to which it is resized before padding


class Backend(Protocol):
    """A network that is loaded on a device."""

    description: str  # the device in use, the library and the precision

    def __call__(self, inputs: Sequence[BackendInput]) -> list[np.ndarray]:
        """Return each input's predictions (P, 6) before NMS: xyxy box in resized pixels, score and class ID."""

    def prepare(self, frame: Frame, size: Size) -> None:
        """Do the part of an input's preprocessing that can run in advance, and cache it in `frame`. Thread-safe."""


def get_padded_size(size: Size) -> Size:
    """Return `size` (width, height) rounded up to multiples of the networks' largest stride."""
    width, height = size
    return width + (-width) % _MAX_STRIDE, height + (-height) % _MAX_STRIDE


def build_network_input(frame: Frame, size: Size) -> np.ndarray:
    """Resize a frame, apply its restoration if it has one, and pad its right and bottom edges.

    Args:
        frame: The source frame.
        size: The (width, height) before padding.

    Returns:
        A BGR `uint8` image (H, W, 3) of `get_padded_size(size)`.
    """
    width, height = size
    padded_width, padded_height = get_padded_size(size)
    return cv2.copyMakeBorder(
        frame.get_resized_image(size),
        top=0,
        bottom=padded_height - height,
        left=0,
        right=padded_width - width,
        borderType=cv2.BORDER_CONSTANT,
        value=[PADDING_VALUE] * 3,
    )
