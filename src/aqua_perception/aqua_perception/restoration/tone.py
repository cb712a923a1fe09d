"""The colour and tone steps that extend the BDYO paper: channel compensation, levels and colour balance.

`pixels` are the BGR values (3, N) of a scene, from 0 to 1.
"""

import numpy as np

_COMPENSATION_GAINS = np.array((0.35, 0.0, 1.25))

_LEVEL_QUANTILES = np.array((0.01, 0.995))  # of the black point and the white point
_HEADROOM_FRACTION = 0.1  # a dim channel is not stretched fully to white, because most of its detail is noise
_MIN_SPAN = 0.2  # limits the gain to 5
_CAPTION_TINT_RANGE = (0.06, 0.12)  # of the black or white point; captions are excluded gradually over this range
_MAX_CAPTION_FRACTION = 0.5  # a larger area is the texture of the scene

_MEAN_LEVEL_RANGE = (0.05, 0.95)  # keeps the logarithm of a mean finite and non-zero
_TARGET_MEAN_LEVEL = 0.62
_GRAY_WORLD_WEIGHT = 0.1
_EXPOSURE_WEIGHT = 0.18
_GAMMA_RANGE = (0.6, 1.4)


def estimate_compensation(pixels: np.ndarray) -> np.ndarray:
    """Return the weight (3,) of green to add to each channel, proportional to how far its mean is below green's."""
    channel_means = pixels.mean(axis=1)
    return (_COMPENSATION_GAINS * (channel_means[1] - channel_means)).clip(0, 1)


def estimate_levels(pixels: np.ndarray, is_caption: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the black point (3,) and span (3,) that stretch each channel. A constant channel keeps its value.

    Args:
        pixels: The scene's BGR values (3, N).
        is_caption: A bool mask (N,) of pixels to exclude if they tint the black or white point. Otherwise a dark blue
            caption would lower the black points of green and red alone, and the scene would turn yellow-green.
    """
    levels = _compute_level_quantiles(pixels)
    if 0 < is_caption.mean() <= _MAX_CAPTION_FRACTION:
        offsets = _compute_level_quantiles(pixels.compress(~is_caption, axis=1)) - levels
        tints = np.ptp(offsets, axis=1, keepdims=True)
        levels += np.interp(tints, _CAPTION_TINT_RANGE, (0, 1)) * offsets
    dark_level, bright_level = levels
    contrast = bright_level - dark_level
    span = np.maximum(contrast + _HEADROOM_FRACTION * (1 - bright_level), _MIN_SPAN)
    # A channel with almost no contrast is stretched about its own level, and any other from its dark level.
    flatness = (1 - contrast / _MIN_SPAN).clip(0, 1)
    black_point = dark_level * (1 - flatness * span)
    return black_point, span


def estimate_balance_gamma(pixels: np.ndarray) -> np.ndarray:
    """Return the gamma (3,) that moves each channel's mean partly towards neutral grey and the target exposure."""
    channel_means = pixels.mean(axis=1).clip(*_MEAN_LEVEL_RANGE)
    overall_mean = channel_means.mean()
    color_offsets = _GRAY_WORLD_WEIGHT * (overall_mean - channel_means)
    exposure_offset = _EXPOSURE_WEIGHT * (_TARGET_MEAN_LEVEL - overall_mean)
    target_means = (channel_means + color_offsets + exposure_offset).clip(*_MEAN_LEVEL_RANGE)
    return (np.log(target_means) / np.log(channel_means)).clip(*_GAMMA_RANGE)


def apply_tone_curve(values: np.ndarray, black_point: np.ndarray, span: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """Return `clip((values - black_point) / span, 0, 1) ** gamma` (3, N) for `values` (3, N) or (N,)."""
    stretched_values = ((values - black_point[:, None]) / span[:, None]).clip(0, 1)
    return stretched_values ** gamma[:, None]


def _compute_level_quantiles(pixels: np.ndarray) -> np.ndarray:
    """Return the dark and bright levels (2, 3)."""
    quantile_indices = np.rint(_LEVEL_QUANTILES * (pixels.shape[1] - 1)).astype(int)
    return np.sort(pixels)[:, quantile_indices].T  # faster than `np.quantile`
