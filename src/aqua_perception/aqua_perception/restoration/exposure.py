"""Exposure correction for a camera above water: veiling glare, overexposure, dusk and night."""

import numpy as np

_DARK_PERCENTILE = 0.5
_BRIGHT_PERCENTILE = 99.8
_GLARE_REMOVAL_FRACTION = 0.7
_MAX_BLACK_POINT = 0.6
_WHITE_POINT_HEADROOM_FACTOR = 1.25
_MIN_SPAN = 0.2  # limits the gain to 5
_MEAN_LEVEL_RANGE = (0.05, 0.95)  # keeps the logarithm of the mean finite and non-zero
_TARGET_MEAN_LEVEL = 0.45
_EXPOSURE_WEIGHT = 0.6  # the fraction of the distance to the target mean that gamma corrects
_GAMMA_RANGE = (0.6, 1.8)


def estimate_exposure(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Estimate a tone curve that normalises the exposure.

    Args:
        pixels: BGR values (3, N), from 0 to 1.

    Returns:
        The black point, span and gamma, each (3,). They are equal for all channels, which preserves hues.
    """
    dark_level, bright_level = np.percentile(pixels, (_DARK_PERCENTILE, _BRIGHT_PERCENTILE))
    black_point = min(_MAX_BLACK_POINT, _GLARE_REMOVAL_FRACTION * dark_level)
    white_point = min(1, _WHITE_POINT_HEADROOM_FACTOR * bright_level)
    span = max(_MIN_SPAN, white_point - black_point)
    mean_level = np.clip((pixels.mean() - black_point) / span, *_MEAN_LEVEL_RANGE)
    target_level = mean_level + _EXPOSURE_WEIGHT * (_TARGET_MEAN_LEVEL - mean_level)
    gamma = np.clip(np.log(target_level) / np.log(mean_level), *_GAMMA_RANGE)
    return np.full(3, black_point), np.full(3, span), np.full(3, gamma)
