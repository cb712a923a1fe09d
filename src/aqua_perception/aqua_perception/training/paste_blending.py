"""Matches a pasted object to its new background, and blends it in. Images are (H, W, 3) uint8 BGR."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from aqua_perception.training.augment import DataSource
from aqua_perception.training.paste_profiles import PasteProfile
from aqua_perception.training.photometric import create_saturation_matrix, sample_hue_matrix

_SATURATION_RANGE = (0.3, 1.3)
_COLOR_PRESERVING_SATURATION_RANGE = (0.8, 1.3)
_HUE_ROTATION_PROBABILITY = 0.5

# An object of the main data set retains its difference from its original surroundings.
_BRIGHTNESS_OFFSET = 30  # grey levels, which keep the ratio of two dark backgrounds moderate
_BRIGHTNESS_RATIO_RANGE = (0.6, 1.6)
_LOG_CONTRAST_RANGE = (-0.05, 0.5)
_MIN_RELATIVE_TEXTURE = 0.7  # the object's standard deviation, relative to the background's
_MAX_GAIN = 2.8
_CAMOUFLAGE_PROBABILITY = 0.4
_CAMOUFLAGE_BRIGHTNESS_RANGE = (0.65, 1.2)
_CAMOUFLAGE_LOG_TINT_STD = 0.15

# Any other object is lit and veiled by the background's water.
_ILLUMINATION_LEVELS = (40, 152)  # the background's mean grey level at the two gains below
_ILLUMINATION_GAINS = (0.5, 1.2)
_GAIN_JITTER_RANGE = (0.6, 1.15)
_TINT_OFFSET = 20  # grey levels
_TINT_EXPONENT_RANGE = (0.2, 1)
_HAZE_RANGE = (0, 0.5)
_HAZE_CONTRAST_LOSS = 0.55
_FAINT_PROBABILITY = 0.5
_FAINT_HAZE_RANGE = (0.6, 1)
_FAINT_GAIN = 1.7

_MAX_RENDERED_BLUR_SIDE = 4
_TEXTURE_TRANSFER_PROBABILITY = 0.5
_TEXTURE_TRANSFER_RANGE = (0.3, 1)
_TEXTURE_KERNEL_SIZE = (9, 9)
_MIN_SHARPENED_SCALE = 1.4
_SHARPEN_PROBABILITY = 0.5
_SHARPEN_KERNEL_SIZE = (7, 7)

# Distances are fractions of the object's length.
_SHADOW_PROBABILITY = 0.5
_SHADOW_OFFSET_STD = 0.04
_SHADOW_BLUR_FRACTION = 1 / 9
_SHADOW_OPACITY_RANGE = (0.15, 0.55)
_FEATHER_RANGES = {
    DataSource.MAIN: (0.02, 0.16),
    DataSource.EXTRA: (0, 0.06),
    DataSource.NEGATIVE: (0, 0.06),
    DataSource.RENDERED: (0, 0),
}
_MIN_FEATHER_PIXELS = 2
_FEATHER_GAIN = 1.7  # moves the transition outwards, into the object's original surroundings


class PasteLayer(NamedTuple):
    """A cut-out, warped to the size of the region that it is blended into."""

    pixels: np.ndarray
    alpha: np.ndarray  # (H, W) float32, from 0 to 1
    length: float  # the object's longer side, in pixels
    scale: float  # by which the cut-out was enlarged
    surrounding_color: np.ndarray  # the mean BGR colour around the object in its own image
    source: DataSource
    profile: PasteProfile


class _ColorMapping(NamedTuple):
    mean_color: np.ndarray  # the object's new mean BGR colour
    gain: float  # scales its deviations from the mean


@dataclass(frozen=True)
class LayerBlender:
    """Blends objects into backgrounds, with random colour, sharpness, shadow and edge softness.

    Attributes:
        should_change_hues: Whether an object may lose its own colour. Unsuitable for classes that differ only in it.
        is_surface: Whether the camera is above water, which disables the water's tint and haze.
    """

    should_change_hues: bool
    is_surface: bool

    def blend_layer(self, background: np.ndarray, layer: PasteLayer, rng: np.random.Generator) -> None:
        """Draw `layer` on `background`, which has the same size, in place."""
        pixels = self._match_colors(background, layer, rng)
        pixels = _vary_sharpness(pixels, background, layer, rng)
        if rng.random() < _SHADOW_PROBABILITY:
            _draw_shadow(background, layer, rng)
        feather_side = _MIN_FEATHER_PIXELS + int(layer.length * rng.uniform(*_FEATHER_RANGES[layer.source]))
        alpha = cv2.blur(layer.alpha, (feather_side, feather_side))
        if layer.source is not DataSource.RENDERED:
            alpha = np.minimum(alpha * np.float32(_FEATHER_GAIN), 1)
        background[:] = cv2.blendLinear(pixels, background, alpha, 1 - alpha)

    def _match_colors(self, background: np.ndarray, layer: PasteLayer, rng: np.random.Generator) -> np.ndarray:
        object_color = compute_mean_color(layer.pixels, layer.alpha > 0.5)
        color_matrix = self._sample_color_matrix(rng)
        if layer.source is DataSource.MAIN:
            color_difference = color_matrix @ (object_color - layer.surrounding_color)
            mapping = self._preserve_difference(color_difference, background, layer, rng)
        else:
            lit_color = object_color if layer.source is DataSource.RENDERED else color_matrix @ object_color
            mapping = self._simulate_water(lit_color, compute_mean_color(background), layer, rng)
        linear = mapping.gain * color_matrix
        return cv2.transform(layer.pixels, np.column_stack((linear, mapping.mean_color - linear @ object_color)))

    def _sample_color_matrix(self, rng: np.random.Generator) -> np.ndarray:
        if not self.should_change_hues:
            return create_saturation_matrix(rng.uniform(*_COLOR_PRESERVING_SATURATION_RANGE))
        matrix = create_saturation_matrix(rng.uniform(*_SATURATION_RANGE))
        return sample_hue_matrix(rng) @ matrix if rng.random() < _HUE_ROTATION_PROBABILITY else matrix

    def _preserve_difference(
        self, color_difference: np.ndarray, background: np.ndarray, layer: PasteLayer, rng: np.random.Generator
    ) -> _ColorMapping:
        background_color = compute_mean_color(background)
        new_brightness = background_color.mean() + _BRIGHTNESS_OFFSET
        old_brightness = layer.surrounding_color.mean() + _BRIGHTNESS_OFFSET
        contrast = np.exp(rng.uniform(*_LOG_CONTRAST_RANGE))
        min_gain = contrast * np.clip(new_brightness / old_brightness, *_BRIGHTNESS_RATIO_RANGE)
        texture_gain = _MIN_RELATIVE_TEXTURE * _compute_std(background) / (_compute_std(layer.pixels) + 1)
        gain = float(np.clip(texture_gain, min_gain, _MAX_GAIN))
        if layer.profile.is_camouflaged and rng.random() < _CAMOUFLAGE_PROBABILITY:
            tint = np.exp(rng.normal(0, _CAMOUFLAGE_LOG_TINT_STD, 3))
            return _ColorMapping(background_color * tint * rng.uniform(*_CAMOUFLAGE_BRIGHTNESS_RANGE), gain)
        base_color = background_color
        if not self.should_change_hues:  # a strongly coloured background would change the object's hue
            base_color = layer.surrounding_color * new_brightness / old_brightness
        return _ColorMapping(base_color + gain * color_difference, gain)

    def _simulate_water(
        self, object_color: np.ndarray, water_color: np.ndarray, layer: PasteLayer, rng: np.random.Generator
    ) -> _ColorMapping:
        illumination = float(np.interp(water_color.mean(), _ILLUMINATION_LEVELS, _ILLUMINATION_GAINS))
        gain = illumination * rng.uniform(*_GAIN_JITTER_RANGE)
        if self.is_surface:
            return _ColorMapping(gain * object_color, gain)
        tint = (water_color + _TINT_OFFSET) / (water_color.mean() + _TINT_OFFSET)
        color = gain * object_color * tint ** rng.uniform(*_TINT_EXPONENT_RANGE)
        haze = rng.uniform(*_HAZE_RANGE)
        if layer.source is DataSource.RENDERED and layer.profile.is_faint and rng.random() < _FAINT_PROBABILITY:
            haze = rng.uniform(*_FAINT_HAZE_RANGE)
            gain *= _FAINT_GAIN
        return _ColorMapping(color + haze * (water_color - color), gain * (1 - _HAZE_CONTRAST_LOSS * haze))


def compute_mean_color(pixels: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """Return the mean BGR colour (3,) of the pixels that the (H, W) bool `mask` selects, or of all pixels."""
    return np.array(cv2.mean(pixels, None if mask is None else mask.view(np.uint8))[:3])


def _compute_std(pixels: np.ndarray) -> float:
    _, channel_stds = cv2.meanStdDev(pixels)
    return float(channel_stds.mean())


def _vary_sharpness(
    pixels: np.ndarray, background: np.ndarray, layer: PasteLayer, rng: np.random.Generator
) -> np.ndarray:
    """Blur a rendered object and give it the background's texture, or sharpen an enlarged real one."""
    if layer.source is not DataSource.RENDERED:
        if layer.scale > _MIN_SHARPENED_SCALE and rng.random() < _SHARPEN_PROBABILITY:
            return cv2.addWeighted(pixels, 2, cv2.blur(pixels, _SHARPEN_KERNEL_SIZE), -1, 0)
        return pixels
    blur_side = int(rng.integers(1, _MAX_RENDERED_BLUR_SIDE + 1))
    pixels = cv2.blur(pixels, (blur_side, blur_side))
    if rng.random() < _TEXTURE_TRANSFER_PROBABILITY:
        texture = cv2.subtract(background, cv2.blur(background, _TEXTURE_KERNEL_SIZE), dtype=cv2.CV_16S)
        return cv2.addWeighted(pixels, 1, texture, rng.uniform(*_TEXTURE_TRANSFER_RANGE), 0, dtype=cv2.CV_8U)
    return pixels


def _draw_shadow(background: np.ndarray, layer: PasteLayer, rng: np.random.Generator) -> None:
    offset = (rng.normal(0, _SHADOW_OFFSET_STD, 2) * layer.length).astype(int)
    blur_side = int(_SHADOW_BLUR_FRACTION * layer.length) + 1
    opacity = cv2.blur(np.roll(layer.alpha, offset, axis=(0, 1)), (blur_side, blur_side))
    opacity *= np.float32(rng.uniform(*_SHADOW_OPACITY_RANGE))
    background[:] = cv2.blendLinear(np.zeros_like(background), background, opacity, 1 - opacity)
