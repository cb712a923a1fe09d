"""Procedural sprites: height fields with a colour map, lit by one directional light.

Colours are BGR. A sprite's coordinates and heights are in units of half its side, so that x and y run from -1 to 1.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

_LIGHT_DIRECTION = np.array((-0.35, -0.45, 0.82), np.float32)  # towards the light: x right, y down, z to the viewer
_AMBIENT_INTENSITY = 0.45
_DIFFUSE_INTENSITY = 0.7
_SHADOW_OPACITY = 0.5
_MIN_OUTLINE_ALPHA = 0.4


@dataclass(frozen=True)
class Sprite:
    """A square image with an alpha channel."""

    color: np.ndarray  # (side, side, 3) BGR, nominally 0 to 1
    alpha: np.ndarray  # (side, side), 0 to 1

    def draw_on(self, image: np.ndarray, top_left: np.ndarray) -> np.ndarray:
        """Draw the sprite and its drop shadow in place.

        Args:
            image: (H, W, 3) BGR image with values from 0 to 255. The sprite must fit inside it.
            top_left: Integer pixel position (x, y) of the sprite's top left corner.

        Returns:
            The sprite's convex hull (N, 2), as (x, y) pixels of `image`.
        """
        side = len(self.alpha)
        left, top = top_left
        region = image[top : top + side, left : left + side]
        alpha = self.alpha[..., None]
        background = region * (1 - _SHADOW_OPACITY * self._render_shadow()[..., None])
        region[:] = (background * (1 - alpha) + 255 * self.color * alpha).clip(0, 255)

        opaque_points = np.argwhere(self.alpha.T > _MIN_OUTLINE_ALPHA).astype(np.int32)
        return cv2.convexHull(opaque_points).reshape(-1, 2) + top_left

    def _render_shadow(self) -> np.ndarray:
        """Return the alpha channel, translated away from the light and blurred."""
        side = len(self.alpha)
        translation = np.array(((1, 0, side / 40), (0, 1, side / 30)))
        kernel_side = side // 12 + 1
        return cv2.blur(cv2.warpAffine(self.alpha, translation, (side, side)), (kernel_side, kernel_side))


def generate_noise(rng: Generator, shape: tuple[int, ...], feature_size: float) -> np.ndarray:
    """Return smooth float32 noise with zero mean and a standard deviation near 1.

    Args:
        rng: The random number generator.
        shape: (height, width) of the result.
        feature_size: Distance in pixels between independent samples.
    """
    height, width = shape[:2]
    coarse_shape = (int(height / feature_size) + 2, int(width / feature_size) + 2)
    coarse_noise = rng.standard_normal(coarse_shape, np.float32)
    return cv2.resize(coarse_noise, (width, height), interpolation=cv2.INTER_CUBIC)


def make_grid(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the x and y coordinates (side, side) of a sprite's pixel centres."""
    y, x = (np.mgrid[:side, :side].astype(np.float32) + 0.5) * 2 / side - 1
    return x, y


def make_rotated_grid(rng: Generator, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the coordinates of `make_grid`, rotated by a random angle."""
    x, y = make_grid(side)
    angle = rng.uniform(0, 2 * np.pi)
    cos = float(np.cos(angle))
    sin = float(np.sin(angle))
    return cos * x + sin * y, cos * y - sin * x


def blend_colors(first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Interpolate linearly between two colours (3,) or images (H, W, 3).

    `weight` (H, W) is the weight of `second`. It is clipped to [0, 1], so a steep ramp gives a sharp edge.
    """
    return first + (second - first) * weight.clip(0, 1)[..., None]


def shade_height_field(height: np.ndarray, color: np.ndarray) -> Sprite:
    """Apply Lambertian shading to a surface.

    Args:
        height: (side, side) height field. The sprite is opaque where it is positive.
        color: (side, side, 3) BGR albedo.
    """
    slope_y, slope_x = np.gradient(height.clip(min=0) * len(height) / 2)
    light_x, light_y, light_z = _LIGHT_DIRECTION
    normal_length = np.sqrt(1 + slope_x**2 + slope_y**2)
    incidence_cosine = (light_z - slope_x * light_x - slope_y * light_y) / normal_length
    intensity = _AMBIENT_INTENSITY + _DIFFUSE_INTENSITY * incidence_cosine.clip(min=0)
    alpha = cv2.GaussianBlur((height > 0).astype(np.float32), (3, 3), sigmaX=0.6)
    return Sprite((color * intensity[..., None]).astype(np.float32), alpha)


def render_stone(rng: Generator, side: int) -> Sprite:
    """Render an angular stone with flat faces, `side` pixels square."""
    x, y = make_rotated_grid(rng, side)
    aspect_ratio = rng.uniform(1, 1.7)
    y = y * aspect_ratio

    # The surface is the minimum of sloping planes and of a dome that keeps the stone inside the sprite.
    face_count = int(rng.integers(4, 8))
    azimuths = (np.arange(face_count) + rng.uniform(-0.2, 0.2, face_count)) * 2 * np.pi / face_count
    face_heights = []
    for azimuth in azimuths:
        slope = rng.uniform(0.6, 1.6)
        edge_distance = rng.uniform(0.5, 0.7)
        face_heights.append(slope * (edge_distance - x * np.cos(azimuth) - y * np.sin(azimuth)))
    dome_height = 0.9 - x**2 - y**2
    roughness = 0.015 * generate_noise(rng, x.shape, side / 8)
    height = np.minimum(np.min(face_heights, axis=0), dome_height) + roughness

    base_color = rng.uniform(0.35, 0.65) * rng.uniform((0.75, 0.9, 0.9), (1.0, 1.0, 1.1))
    speckles = 0.1 * generate_noise(rng, x.shape, 2)
    patches = 0.1 * generate_noise(rng, x.shape, 9)
    return shade_height_field(height, base_color * (1 + speckles + patches)[..., None])
