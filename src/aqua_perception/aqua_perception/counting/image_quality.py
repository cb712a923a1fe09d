"""Classifies the quality of single images."""

from enum import Enum

import cv2
import numpy as np

from aqua_perception.core.image_ops import fit_size_any_orientation, get_image_size, resize_image
from aqua_perception.counting.settings import BLINDED_RULE, DARK_RULE, FROZEN_RULE

_BLACK_LEVEL = 18
_BLACK_FRACTION = 0.97  # the remainder may be a burnt-in clock
_SATURATED_LEVEL = 248
_SATURATED_FRACTION = 0.5
_BLANK_RANGE = 6  # grey levels between the darkest and the brightest sample

_THUMBNAIL_SIZE = (320, 320)
_PEAK_QUANTILE = 0.98
_TEXT_KERNEL = np.ones((7, 7), np.uint8)  # wider than the strokes of burnt-in text in a thumbnail
# Below each of these three, the default model's recall is less than half of its recall in the undegraded image.
_MIN_BRIGHTNESS = 35  # grey levels
_MIN_CONTRAST = 3.5  # grey levels
_MIN_SHARPNESS = 0.44  # the ratio of fine detail to coarse detail


class CameraCondition(Enum):
    """What a camera's images are good for. The value completes the sentence "the image is ..."."""

    OK = "usable"
    TURBID = "too turbid, or shows open water"
    BLURRED = "too blurred"
    DARK = "too dark"
    SATURATED = "saturated by glare or a lamp"
    BLANK = "blank: the lens may be covered or fogged"
    OBSCURED = "featureless although the seabed is in range: the lens is covered or fogged, or the water is too turbid"
    FROZEN = "frozen: the camera repeats one frame"
    MISALIGNED = "not aligned with the ponds"

    @property
    def alert_rule(self) -> str | None:
        """The camera alert that this condition raises, or None if the image is still usable."""
        return _ALERT_RULES.get(self)

    @property
    def is_usable(self) -> bool:
        """Whether the absence of a detection is evidence that no object is there."""
        return self not in _ALERT_RULES


_ALERT_RULES = {
    CameraCondition.DARK: DARK_RULE,
    CameraCondition.SATURATED: BLINDED_RULE,
    CameraCondition.BLANK: BLINDED_RULE,
    CameraCondition.OBSCURED: BLINDED_RULE,
    CameraCondition.MISALIGNED: BLINDED_RULE,
    CameraCondition.FROZEN: FROZEN_RULE,
}


def classify_exposure(gray_levels: np.ndarray) -> CameraCondition:
    """Return DARK, SATURATED, BLANK or OK for uint8 samples (N,) of the monitored part of an image."""
    if (gray_levels <= _BLACK_LEVEL).mean() >= _BLACK_FRACTION:
        return CameraCondition.DARK
    if (gray_levels >= _SATURATED_LEVEL).mean() >= _SATURATED_FRACTION:
        return CameraCondition.SATURATED
    if np.ptp(gray_levels) <= _BLANK_RANGE:
        return CameraCondition.BLANK
    return CameraCondition.OK


def classify_underwater_visibility(image: np.ndarray) -> CameraCondition:
    """Return DARK, TURBID, BLURRED or OK for a BGR uint8 `image` (H, W, 3)."""
    thumbnail = resize_image(image, fit_size_any_orientation(get_image_size(image), _THUMBNAIL_SIZE))
    gray = cv2.cvtColor(thumbnail, cv2.COLOR_BGR2GRAY).astype(np.float32)
    if _compute_peak(gray) < _MIN_BRIGHTNESS:
        return CameraCondition.DARK
    without_text = cv2.morphologyEx(gray, cv2.MORPH_OPEN, _TEXT_KERNEL)
    if _compute_peak(without_text) <= _BLACK_LEVEL:
        return CameraCondition.DARK

    finest = cv2.GaussianBlur(gray, (0, 0), 0.7)
    fine = cv2.GaussianBlur(gray, (0, 0), 1.4)
    coarse = cv2.GaussianBlur(gray, (0, 0), 2.8)
    background = cv2.GaussianBlur(gray, (0, 0), 8)
    if _compute_peak(fine - background) < _MIN_CONTRAST:
        return CameraCondition.TURBID
    if _compute_peak(finest - fine) < _MIN_SHARPNESS * _compute_peak(fine - coarse):
        return CameraCondition.BLURRED
    return CameraCondition.OK


def _compute_peak(values: np.ndarray) -> float:
    """Return a high quantile of the absolute values, from every second row and column."""
    magnitudes = np.abs(values[::2, ::2]).ravel()
    index = int(_PEAK_QUANTILE * len(magnitudes))
    return float(np.partition(magnitudes, index)[index])
