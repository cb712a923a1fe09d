"""The lighting conditions of an outdoor camera. Each maps an (H, W, 3) uint8 BGR image to a new one."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from aqua_perception.core.image_ops import get_image_size
from aqua_perception.simulation.sprites import generate_noise

_GLINT_ASPECT_RATIO = 3
_SUNSET_COLOR_CAST = np.array((0.75, 0.95, 1.25))  # BGR gains; their reciprocals give blue twilight
_GRAYSCALE_MATRIX = np.full((3, 3), 1 / 3)


def add_glints(image: np.ndarray, density: np.ndarray, glint_height: float, rng: Generator) -> np.ndarray:
    """Return `image` with specular reflections of the sun added.

    Args:
        image: (H, W, 3) uint8 BGR image.
        density: (H, W) map from 0 (almost no glints) to 1 (nearly half of the pixels).
        glint_height: Approximate height of a glint, in pixels.
        rng: The random number generator.
    """
    width, height = get_image_size(image)
    narrow_noise = generate_noise(rng, (height, width // _GLINT_ASPECT_RATIO + 1), glint_height)
    waves = cv2.resize(narrow_noise, (width, height))
    # A glint appears where the noise exceeds 3.2 standard deviations, or 0.2 at full density.
    excess = (waves + 3 * density - 3.2).clip(0, 1)
    glints = cv2.convertScaleAbs(excess, alpha=600)
    return cv2.add(image, cv2.cvtColor(glints, cv2.COLOR_GRAY2BGR))


def apply_daylight(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Vary the exposure slightly."""
    gain = np.float32(rng.uniform(0.85, 1.15))
    return _add_sensor_noise(image * gain, rng, noise_std=rng.uniform(0, 3))


def apply_glare(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Add a patch of sun glints, and veiling glare in the lens."""
    sun = _make_gaussian_spot(image, rng, radius_widths=rng.uniform(0.1, 0.35))
    glare_opacity = sun * rng.uniform(0.2, 0.7) + rng.uniform(0, 0.2)
    glint_density = sun * rng.uniform(0.6, 1)
    glint_height = rng.uniform(1.5, 6)
    image = add_glints(image, glint_density, glint_height, rng)
    return _add_sensor_noise(image + (np.float32(255) - image) * glare_opacity[..., None], rng, noise_std=1)


def apply_overexposure(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Raise the exposure until pale objects saturate."""
    target_mean = rng.uniform(165, 210)
    gain = np.clip(target_mean / max(1, image.mean()), 1.2, 1.8)
    return _add_sensor_noise(image * np.float32(gain), rng, noise_std=1)


def apply_dusk(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Dim the image, and add an orange or blue colour cast."""
    color_cast = _SUNSET_COLOR_CAST ** rng.uniform(-1, 1)
    gains = color_cast * rng.uniform(0.25, 0.55)
    return _add_sensor_noise(image * gains.astype(np.float32), rng, noise_std=rng.uniform(1.5, 4))


def apply_night(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Light the image with one lamp and add strong noise. Half of the results are greyscale, as in infrared."""
    lamp = _make_gaussian_spot(image, rng, radius_widths=rng.uniform(0.3, 0.7))
    lamp_gain = rng.uniform(0.1, 0.35)
    ambient_gain = rng.uniform(0.08, 0.15)
    illumination = lamp * lamp_gain + ambient_gain
    is_infrared = rng.random() < 0.5
    if is_infrared:
        image = cv2.transform(image, _GRAYSCALE_MATRIX)
    return _add_sensor_noise(cv2.blur(image, (2, 2)) * illumination[..., None], rng, noise_std=rng.uniform(2, 5))


def _make_gaussian_spot(image: np.ndarray, rng: Generator, radius_widths: float) -> np.ndarray:
    """Return an (H, W) map that is 1 at a random point and 1/e at `radius_widths` image widths from it."""
    width, height = get_image_size(image)
    radius = radius_widths * width
    center_x = rng.uniform(0.15, 0.85) * width
    center_y = rng.uniform(0.15, 0.85) * height
    profile_x = np.exp(-(((np.arange(width) - center_x) / radius) ** 2)).astype(np.float32)
    profile_y = np.exp(-(((np.arange(height) - center_y) / radius) ** 2)).astype(np.float32)
    return np.outer(profile_y, profile_x)


def _add_sensor_noise(image: np.ndarray, rng: Generator, noise_std: float) -> np.ndarray:
    """Add luminance noise of `noise_std` grey levels to a float image, and convert it to uint8."""
    noise = noise_std * generate_noise(rng, image.shape[:2], 1.5)
    return (image + noise[..., None]).clip(0, 255).astype(np.uint8)


class LightingCondition(NamedTuple):
    """A lighting effect, and the probability that a composite has it."""

    apply: Callable[[np.ndarray, Generator], np.ndarray]
    probability: float


LIGHTING_CONDITIONS = {
    "day": LightingCondition(apply_daylight, 0.6),
    "glare": LightingCondition(apply_glare, 0.12),
    "overexposed": LightingCondition(apply_overexposure, 0.08),
    "dusk": LightingCondition(apply_dusk, 0.1),
    "night": LightingCondition(apply_night, 0.1),
}
