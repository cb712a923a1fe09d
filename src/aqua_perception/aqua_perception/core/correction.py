"""The per-pixel transform that restores a frame, and its CPU implementation."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from aqua_perception.core.image_ops import get_image_size

IDENTITY_TONE_TABLE = np.tile(np.arange(256, dtype=np.uint8), (3, 1))

# The excess gain, 1 / transmission - 1, is stored as uint8. It is at most 1, because transmission is at least 0.5.
_EXCESS_GAIN_STEP = 1 / 255
_STRIP_PIXEL_COUNT = 125_000  # images are processed in horizontal strips that fit in the CPU cache


@dataclass(frozen=True)
class Correction:
    """The restoration of one frame: dehazing, channel compensation and tone mapping, in that order.

    It applies at any resolution and changes no geometry. Channels are in BGR order.

    Attributes:
        gains: Low-resolution maps (2, H, W) of 1 / transmission: one for blue and green, then one for red.
        background_light: The colour of open water (3,), from 0 to 1.
        compensation: The weight (3,) with which green is added to each channel.
        tone_table: A uint8 lookup table (3, 256) per channel.
        strength: The blend from the input (0) to the restored image (1).
    """

    gains: np.ndarray
    background_light: np.ndarray
    compensation: np.ndarray
    tone_table: np.ndarray
    strength: float = 1.0

    def apply(self, image: np.ndarray) -> np.ndarray:
        """Return a restored copy of the BGR uint8 `image` (H, W, 3)."""
        height, width = image.shape[:2]
        restored = np.empty(image.shape, np.uint8)
        blue_green_gain, red_gain = self._resize_excess_gains(image)
        strip_height = max(1, _STRIP_PIXEL_COUNT // width)
        for top in range(0, height, strip_height):
            rows = slice(top, top + strip_height)
            channels = self._dehaze_and_compensate(image[rows], blue_green_gain[rows], red_gain[rows])
            for channel, table in zip(channels, self.tone_table, strict=True):
                cv2.LUT(channel, table, dst=channel)
            cv2.merge(channels, dst=restored[rows])
        if self.strength < 1:
            cv2.addWeighted(restored, self.strength, image, 1 - self.strength, 0, dst=restored)
        return restored

    def apply_without_tone_mapping(self, image: np.ndarray) -> list[np.ndarray]:
        """Return the dehazed and compensated blue, green and red channels (H, W) of the BGR uint8 `image`."""
        blue_green_gain, red_gain = self._resize_excess_gains(image)
        return self._dehaze_and_compensate(image, blue_green_gain, red_gain)

    def crop_to_window(self, window: np.ndarray) -> "Correction":
        """Return the correction for a crop. `window` (4,) is its xyxy box in fractions of the image size."""
        map_height, map_width = self.gains.shape[1:]
        top_left, bottom_right = np.reshape(window, (2, 2)) * (map_width, map_height)
        left, top = top_left.astype(int)
        right, bottom = np.ceil(bottom_right).astype(int)
        return replace(self, gains=self.gains[:, top:bottom, left:right])

    def _resize_excess_gains(self, image: np.ndarray) -> list[np.ndarray]:
        """Return both maps of 1 / transmission - 1 as uint8, at the size of `image`."""
        size = get_image_size(image)
        return [cv2.resize(cv2.convertScaleAbs(gain - 1, alpha=1 / _EXCESS_GAIN_STEP), size) for gain in self.gains]

    def _dehaze_and_compensate(
        self, image: np.ndarray, blue_green_gain: np.ndarray, red_gain: np.ndarray
    ) -> list[np.ndarray]:
        channels = list(cv2.split(image))
        excess_gains = (blue_green_gain, blue_green_gain, red_gain)
        for channel, excess_gain, level in zip(channels, excess_gains, self.background_light * 255, strict=True):
            _dehaze_channel(channel, excess_gain, round(level))
        green = channels[1]
        for channel, weight in zip(channels, self.compensation, strict=True):
            if weight > 0:
                increment = cv2.multiply(cv2.bitwise_not(channel), green, scale=weight / 255)
                cv2.add(channel, increment, dst=channel)
        return channels


def _dehaze_channel(channel: np.ndarray, excess_gain: np.ndarray, background_level: int) -> None:
    """Compute `J = I + (I - B) (1 / t - 1)` in place on the uint8 `channel`.

    In this form 8-bit gain maps are exact in open water, where I equals B and banding would be visible.
    """
    background = np.full_like(channel, background_level)
    # uint8 arithmetic saturates at 0, so the positive and negative parts of I - B are scaled separately.
    positive_part = cv2.subtract(channel, background)
    negative_part = cv2.subtract(background, channel, dst=background)
    cv2.multiply(positive_part, excess_gain, dst=positive_part, scale=_EXCESS_GAIN_STEP)
    cv2.add(channel, positive_part, dst=channel)
    cv2.multiply(negative_part, excess_gain, dst=negative_part, scale=_EXCESS_GAIN_STEP)
    cv2.subtract(channel, negative_part, dst=channel)
