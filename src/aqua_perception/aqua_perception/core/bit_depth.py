"""Conversion of 16-bit samples to 8 bits. Many cameras fill only the low 10, 12 or 14 bits, and do not declare it."""

import threading

import cv2
import numpy as np

_MIN_BIT_DEPTH = 10
_MAX_BIT_DEPTH = 16
_BIT_DEPTH_STEP = 2
_SAMPLES_PER_OUTLIER = 10_000  # tolerates the counters that some cameras embed in the first pixels
_TRUNCATION_OFFSET = -0.499  # makes OpenCV's rounding equal to a right shift


class BitDepthConverter:
    """Converts the 16-bit images of one stream to 8 bits. Thread-safe.

    The bit depth is the smallest of 10, 12, 14 and 16 that has held the samples of every image so far. It never
    decreases while the image size stays the same, so a stream does not flicker and a dark frame stays dark.

    Example:
        >>> converter = BitDepthConverter()
        >>> converter.convert_to_uint8(np.array([[4095, 800]], np.uint16)).tolist()
        [[255, 50]]
        >>> converter.convert_to_uint8(np.array([[16, 800]], np.uint16)).tolist()
        [[1, 50]]
    """

    def __init__(self) -> None:
        self._bit_depth = _MIN_BIT_DEPTH
        self._sample_count = 0
        self._lock = threading.Lock()

    @property
    def is_provisional(self) -> bool:
        """Whether an image has been converted, and a brighter one could still increase the bit depth."""
        return bool(self._sample_count) and self._bit_depth < _MAX_BIT_DEPTH

    def convert_to_uint8(self, samples: np.ndarray) -> np.ndarray:
        """Return the 8 most significant bits in use of uint16 `samples` (H, W) or (H, W, 3), which have no alpha."""
        bit_depth = self._update_bit_depth(samples)
        return cv2.convertScaleAbs(samples, alpha=2.0 ** (8 - bit_depth), beta=_TRUNCATION_OFFSET)

    def _update_bit_depth(self, samples: np.ndarray) -> int:
        max_outlier_count = samples.size // _SAMPLES_PER_OUTLIER
        with self._lock:
            if samples.size != self._sample_count:
                self._sample_count = samples.size
                self._bit_depth = _MIN_BIT_DEPTH
            while self._bit_depth < _MAX_BIT_DEPTH:
                if np.count_nonzero(samples >= 1 << self._bit_depth) <= max_outlier_count:
                    break
                self._bit_depth += _BIT_DEPTH_STEP
            return self._bit_depth
