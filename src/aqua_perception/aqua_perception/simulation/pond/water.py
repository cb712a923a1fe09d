"""The animated surface of an empty pond."""

import cv2
import numpy as np
from numpy.random import Generator

from aqua_perception.core.image_ops import Size
from aqua_perception.simulation.sprites import blend_colors, generate_noise

BANK_HEIGHT_FRACTION = 0.14  # the bank fills the top of the image
_WAVE_DOWNSCALE_FACTOR = 3

# Two pairs of wave patterns. The patterns of a pair oscillate a quarter period apart, so the waves never vanish.
_WAVE_FEATURE_SIZES = (3, 3, 7, 7)
_WAVE_ANGULAR_FREQUENCIES = np.array((3.1, 3.1, 1.7, 1.7))  # radians per second
_WAVE_PHASES = np.arange(4) * np.pi / 2

# Effects of a unit of wave slope.
_REFLECTION_SHIFT_PIXELS = 9
_SHADING_LEVELS = 7
_NEUTRAL_SHADING_LEVEL = 128


def sample_water_color(rng: Generator) -> np.ndarray:
    """Return a BGR colour (3,) from 0 to 255, between algal green and mud brown."""
    return rng.uniform(35, 125) * rng.uniform((0.5, 0.95, 0.7), (1, 1.1, 1.1))


class Water:
    """Turbid water with moving waves, which reflects the sky and a grassy bank.

    Attributes:
        size: (width, height) of a frame, in pixels.
        color: The water's BGR colour (3,) without reflections, from 0 to 255.
    """

    def __init__(self, rng: Generator, size: Size) -> None:
        width, height = size
        self.size = size
        self.color = sample_water_color(rng)
        grass = _render_grass(rng, (height, width))
        self._bank = grass[: round(BANK_HEIGHT_FRACTION * height)].clip(0, 255).astype(np.uint8)
        self._calm_surface = _render_calm_surface(rng, self.color, grass)
        self._wave_patterns = _generate_wave_patterns(rng, size)
        self._pixel_x, self._pixel_y = np.meshgrid(
            np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)
        )

    def render_frame(self, time: float) -> np.ndarray:
        """Return the (H, W, 3) uint8 BGR frame at `time` seconds."""
        weights = np.cos(_WAVE_ANGULAR_FREQUENCIES * time + _WAVE_PHASES).tolist()
        coarse_slope = sum(pattern * weight for pattern, weight in zip(self._wave_patterns, weights, strict=True))
        slope = cv2.resize(coarse_slope, self.size)

        source_y = cv2.scaleAdd(slope, _REFLECTION_SHIFT_PIXELS, self._pixel_y)
        image = cv2.remap(self._calm_surface, self._pixel_x, source_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        shading = cv2.convertScaleAbs(slope, alpha=_SHADING_LEVELS, beta=_NEUTRAL_SHADING_LEVEL)
        image = cv2.multiply(image, cv2.cvtColor(shading, cv2.COLOR_GRAY2BGR), scale=1 / _NEUTRAL_SHADING_LEVEL)
        image[: len(self._bank)] = self._bank
        return image


def _render_grass(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    blades = 0.2 * generate_noise(rng, shape, 3)
    tufts = 0.2 * generate_noise(rng, shape, 18)
    return rng.uniform((35, 85, 60), (75, 130, 120)) * (1 + blades + tufts)[..., None]


def _render_calm_surface(rng: Generator, water_color: np.ndarray, grass: np.ndarray) -> np.ndarray:
    """Return a uint8 BGR image of water without waves, which reflects `grass` at the top and the sky below it."""
    height, width = grass.shape[:2]
    row_fraction = np.linspace(0, 1, height, dtype=np.float32)[:, None]

    # The reflected skyline is about 30% from the top.
    skyline_variation = 0.08 * generate_noise(rng, (1, width), 60)
    skyline_detail = 0.02 * generate_noise(rng, (height, width), 12)
    sky_weight = 12 * (row_fraction - 0.3 - skyline_variation - skyline_detail)
    sky_color = rng.uniform((190, 170, 140), (240, 220, 200))
    clouds = 1 + 0.1 * generate_noise(rng, (height, width), 150)
    reflection = blend_colors(0.4 * grass, sky_color * clouds[..., None], sky_weight)

    reflectance = rng.uniform(0.2, 0.6) * (1 - 0.7 * row_fraction)  # highest at grazing angles
    return blend_colors(water_color, reflection, reflectance).clip(0, 255).astype(np.uint8)


def _generate_wave_patterns(rng: Generator, size: Size) -> list[np.ndarray]:
    """Return low-resolution slope maps: noise on the water's plane, seen in perspective."""
    width, height = size
    column_fraction, row_fraction = np.meshgrid(
        np.linspace(0, 1, width // _WAVE_DOWNSCALE_FACTOR + 2, dtype=np.float32),
        np.linspace(0, 1, height // _WAVE_DOWNSCALE_FACTOR + 2, dtype=np.float32),
    )
    plane_shape = (300, 220)
    plane_center_x = plane_shape[1] // 2
    horizon_distance = row_fraction + 0.6  # in image heights; inversely proportional to the range
    plane_x = (column_fraction - 0.5) / horizon_distance * plane_center_x + plane_center_x
    plane_y = 400 - 230 / horizon_distance

    patterns = []
    for feature_size in _WAVE_FEATURE_SIZES:
        plane_noise = generate_noise(rng, plane_shape, feature_size)
        amplitude = rng.uniform(0.4, 1)
        patterns.append(cv2.remap(plane_noise, plane_x, plane_y, cv2.INTER_LINEAR) * amplitude)
    return patterns
