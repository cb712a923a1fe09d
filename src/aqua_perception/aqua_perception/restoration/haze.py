"""The dehazing steps of the BDYO paper: estimation of the background light and of the transmission.

The image formation model is `I = J t + B (1 - t)`, with the observed image I, the haze-free image J, the
transmission t and the background light B. Colours are BGR, from 0 to 1.
"""

import cv2
import numpy as np

from aqua_perception.restoration import total_variation, yin_yang
from aqua_perception.restoration.settings import RestorationSettings

_MIN_TRANSMISSION = 0.6
_DARK_CHANNEL_KERNEL = np.ones((7, 7), np.uint8)

_PIXELS_PER_BACKGROUND_SAMPLE = 1000
_MIN_BACKGROUND_SAMPLE_COUNT = 16
_BACKGROUND_LIGHT_RANGE = (0.05, 0.95)

_GUIDED_FILTER_WINDOW = (17, 17)
_GUIDED_FILTER_EPSILON = 1e-3

_RED_CURVE_MIN = np.array((0.4, 1.0))  # scale, exponent
_RED_CURVE_MAX = np.array((1.0, 3.0))
_RED_CURVE_EXTENT = _RED_CURVE_MAX - _RED_CURVE_MIN
_RED_CURVE_SAMPLE_COUNT = 1000
_CLIPPING_COST_WEIGHT = 0.1


def estimate_background_light(image: np.ndarray, scene_mask: np.ndarray) -> np.ndarray:
    """Return the mean colour (3,) of the pixels with the highest dark channel.

    The dark channel excludes red, because water absorbs it.

    Args:
        image: A float32 thumbnail (H, W, 3).
        scene_mask: A bool mask (H, W) of the pixels to consider.
    """
    dark_channel = cv2.erode(np.minimum(image[..., 0], image[..., 1]), _DARK_CHANNEL_KERNEL)
    sample_count = max(_MIN_BACKGROUND_SAMPLE_COUNT, dark_channel.size // _PIXELS_PER_BACKGROUND_SAMPLE)
    haziest_scene_indices = np.argsort(dark_channel[scene_mask])[-sample_count:]
    pixel_indices = np.flatnonzero(scene_mask)[haziest_scene_indices]
    return image.reshape(-1, 3)[pixel_indices].mean(axis=0).clip(*_BACKGROUND_LIGHT_RANGE)


def estimate_transmission(image: np.ndarray, background_light: np.ndarray, settings: RestorationSettings) -> np.ndarray:
    """Return the blue-green transmission map (H, W), aligned to the image's edges by a guided filter.

    Args:
        image: A float32 thumbnail (H, W, 3).
        background_light: The colour of open water (3,).
        settings: Supplies `dehaze` and `total_variation`.
    """
    blue, green, red = cv2.split(image)
    luminance = (blue + green + red) / 3
    haze_density = np.minimum(blue / float(background_light[0]), green / float(background_light[1])).clip(max=1)
    coarse_transmission = 1 - settings.dehaze * cv2.erode(haze_density, _DARK_CHANNEL_KERNEL)
    if settings.total_variation:
        coarse_transmission = total_variation.smooth_map(coarse_transmission, luminance)
    return _apply_guided_filter(coarse_transmission, luminance).clip(_MIN_TRANSMISSION, 1)


def fit_red_curve(
    pixels: np.ndarray, transmission: np.ndarray, background_light: np.ndarray, initial_curve: np.ndarray | None
) -> np.ndarray:
    """Fit the curve `scale * t ** exponent` that derives the transmission of red from that of blue and green.

    The best curve gives dehazed red the mean and standard deviation of dehazed blue and green, with little clipping.

    Args:
        pixels: The scene's colours (N, 3).
        transmission: Their blue-green transmission (N,).
        background_light: The colour of open water (3,).
        initial_curve: The scale and exponent (2,) at which to start the search, if any.

    Returns:
        The scale and exponent (2,).
    """
    stride = max(1, len(pixels) // _RED_CURVE_SAMPLE_COUNT)
    color_offsets = np.ascontiguousarray((pixels[::stride] - background_light).T)
    sampled_transmission = transmission[::stride].copy()
    dehazed_blue_green = (color_offsets[:2] / sampled_transmission + background_light[:2, None]).clip(0, 1)
    target_mean = dehazed_blue_green.mean()
    target_std = dehazed_blue_green.std(axis=1).mean()
    # A product with these weights is much faster than `mean`.
    mean_weights = np.full_like(sampled_transmission, 1 / len(sampled_transmission))

    def compute_costs(positions: np.ndarray) -> np.ndarray:
        curves = _convert_position_to_curve(positions).T[..., None]
        red = color_offsets[2] / _compute_red_transmission(sampled_transmission, curves) + background_light[2]
        clipped_red = red.clip(0, 1)
        mean = clipped_red @ mean_weights
        mean_square = (clipped_red * clipped_red) @ mean_weights
        std = np.sqrt(np.abs(mean_square - mean**2))
        clipped_fraction = (clipped_red != red) @ mean_weights
        return (mean - target_mean) ** 2 + (std - target_std) ** 2 + _CLIPPING_COST_WEIGHT * clipped_fraction

    initial_position = None if initial_curve is None else (initial_curve - _RED_CURVE_MIN) / _RED_CURVE_EXTENT
    return _convert_position_to_curve(yin_yang.minimize_cost(compute_costs, initial_position))


def compute_gains(transmission: np.ndarray, red_curve: np.ndarray) -> np.ndarray:
    """Return `Correction.gains` (2, H, W) for a blue-green `transmission` map (H, W) and a `red_curve` (2,)."""
    return 1 / np.stack((transmission, _compute_red_transmission(transmission, red_curve)))


def _compute_red_transmission(transmission: np.ndarray, red_curve: np.ndarray) -> np.ndarray:
    scale, exponent = red_curve.astype(np.float32)
    return (scale * transmission**exponent).clip(_MIN_TRANSMISSION, 1)


def _convert_position_to_curve(position: np.ndarray) -> np.ndarray:
    """Map positions (..., 2) in the optimiser's unit square to scales and exponents."""
    return _RED_CURVE_MIN + position * _RED_CURVE_EXTENT


def _apply_guided_filter(values: np.ndarray, guide: np.ndarray) -> np.ndarray:
    guide_mean = _apply_box_filter(guide)
    values_mean = _apply_box_filter(values)
    covariance = _apply_box_filter(guide * values) - guide_mean * values_mean
    guide_variance = _apply_box_filter(guide**2) - guide_mean**2
    slope = covariance / (guide_variance + _GUIDED_FILTER_EPSILON)
    intercept = values_mean - slope * guide_mean
    return _apply_box_filter(slope) * guide + _apply_box_filter(intercept)


def _apply_box_filter(values: np.ndarray) -> np.ndarray:
    return cv2.blur(values, _GUIDED_FILTER_WINDOW)
