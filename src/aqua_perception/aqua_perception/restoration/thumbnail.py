"""The low-resolution copy of a frame from which its restoration is estimated."""

from dataclasses import dataclass

import cv2
import numpy as np

from aqua_perception.core.image_ops import fit_size, get_image_size, resize_image

_MAX_SIZE = (160, 160)
_BLACK_LEVEL = 0.04
_SATURATED_LEVEL = 0.98
_BORDER_BLACK_FRACTION = 0.8  # a row or column with a larger fraction of black pixels is a border
_MIN_SCENE_FRACTION = 0.1

_CAPTION_MIN_COLOR_STEP = 80  # in 8-bit levels, between the channels of the difference of horizontal neighbours
_CAPTION_WINDOW = (21, 5)  # width, height
_CAPTION_MIN_EDGE_DENSITY = 0.12  # more than the two edges of one stripe give
_CAPTION_MARGIN_FRACTION = 0.25  # of the height, at the top and at the bottom
_CAPTION_DILATION_KERNEL = np.ones((7, 21), np.uint8)

LEVEL_BIN_COUNT = 8
_LEVEL_SAMPLE_SIZE = (32, 24)  # its pixel count is a multiple of LEVEL_BIN_COUNT


@dataclass(frozen=True)
class Thumbnail:
    """Two BGR images (H, W, 3) of at most 160x160 pixels.

    Attributes:
        averaged: Bilinearly resized, as float32 from 0 to 1. It is used for transmission maps.
        sampled: Resized by nearest neighbour, as uint8. It preserves the histogram of the full image.
    """

    averaged: np.ndarray
    sampled: np.ndarray

    @classmethod
    def from_image(cls, image: np.ndarray) -> "Thumbnail":
        """Create the thumbnail of a BGR uint8 `image`."""
        size = fit_size(get_image_size(image), _MAX_SIZE)
        averaged = resize_image(image, size) * np.float32(1 / 255)
        sampled = cv2.resize(image, size, interpolation=cv2.INTER_NEAREST)
        return cls(averaged, sampled)

    def is_monochrome(self) -> bool:
        """Return whether all channels are equal. Haze cannot be estimated without colour."""
        blue, green, red = cv2.split(self.sampled)
        return np.array_equal(blue, green) and np.array_equal(green, red)

    def compute_scene_mask(self) -> np.ndarray:
        """Return a bool mask (H, W) that excludes black borders and the saturated white of lamps and captions.

        If at most 10% of the pixels would remain, the mask includes all of them.
        """
        blue, green, red = cv2.split(self.sampled / np.float32(255))
        is_black = np.maximum(np.maximum(blue, green), red) < _BLACK_LEVEL
        is_border_column = is_black.mean(axis=0) > _BORDER_BLACK_FRACTION
        is_border_row = is_black.mean(axis=1, keepdims=True) > _BORDER_BLACK_FRACTION
        is_unsaturated = np.minimum(np.minimum(blue, green), red) < _SATURATED_LEVEL
        scene_mask = ~(is_border_column | is_border_row) & is_unsaturated
        if scene_mask.mean() > _MIN_SCENE_FRACTION:
            return scene_mask
        return np.ones_like(scene_mask)

    def compute_caption_mask(self) -> np.ndarray:
        """Return a bool mask (H, W) of coloured text: dense, sharp edges in colour near the top or bottom."""
        steps = cv2.subtract(self.sampled, np.roll(self.sampled, 1, axis=1), dtype=cv2.CV_16S)
        steps[:, 0] = 0
        blue, green, red = cv2.split(steps)
        color_steps = np.maximum(np.maximum(blue, green), red) - np.minimum(np.minimum(blue, green), red)
        is_edge = color_steps > _CAPTION_MIN_COLOR_STEP
        margin_height = int(_CAPTION_MARGIN_FRACTION * len(is_edge))
        is_edge[margin_height : len(is_edge) - margin_height] = False
        is_caption = cv2.blur(is_edge.astype(np.float32), _CAPTION_WINDOW) > _CAPTION_MIN_EDGE_DENSITY
        return cv2.dilate(is_caption.astype(np.uint8), _CAPTION_DILATION_KERNEL) > 0

    def compute_level_profile(self) -> np.ndarray:
        """Return each channel's mean level (3, 8) in each eighth of its sorted pixels, from 0 to 1."""
        samples = cv2.resize(self.averaged, _LEVEL_SAMPLE_SIZE, interpolation=cv2.INTER_NEAREST)
        sorted_channels = np.sort(samples.reshape(-1, 3).T.copy())
        return sorted_channels.reshape(3, LEVEL_BIN_COUNT, -1).mean(axis=2)
