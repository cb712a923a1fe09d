"""Detects footage that is unlike a model's training images."""

import math
from collections import deque

import numpy as np

from aqua_perception.models.appearance import AppearanceProfile

_SAMPLE_PERIOD_SECONDS = 1.0
_MIN_OUTLIER_FRACTION = 0.5


class DomainMonitor:
    """Compares one image per second with a profile. One thread may update it while another reads its properties.

    Args:
        profile: The model's profile for this kind of input. If None, no shift is ever reported.
        window_length: The number of recent samples to evaluate. Default: all.
    """

    def __init__(self, profile: AppearanceProfile | None, window_length: int | None = None) -> None:
        self._profile = profile
        self._outlier_flags: deque[bool] = deque(maxlen=window_length)
        self._sample_time = -math.inf

    def update(self, image: np.ndarray, time: float) -> None:
        """Sample the BGR uint8 `image` at `time` seconds, if a sample is due."""
        if self._profile and time - self._sample_time >= _SAMPLE_PERIOD_SECONDS:
            self._sample_time = time
            self._outlier_flags.append(self._profile.is_outlier(image))

    def describe_shift(self) -> str | None:
        """Return a message if most samples are outliers, otherwise None."""
        flags = self._outlier_flags.copy()
        if not flags or sum(flags) <= _MIN_OUTLIER_FRACTION * len(flags):
            return None
        return (
            f"domain shift: {sum(flags) / len(flags):.0%} of the sampled images are unlike the model's training "
            "images, so its measured accuracy may not apply"
        )
