"""Primitives for rendering cut-outs.

A cut-out is an (H, W, 4) uint8 BGRA image of one object, cropped to its outline. An object that floats flat has its
long axis along x. `simulation.sprites` defines the coordinates and colours in which the objects are modelled.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from aqua_perception.simulation.sprites import Sprite, generate_noise, make_grid, shade_height_field

GRID_SIDE = 192  # pixels
GRID_SHAPE = (GRID_SIDE, GRID_SIDE)
GRID_X, GRID_Y = make_grid(GRID_SIDE)
_MAX_TRANSPARENT_ALPHA = 16

CutoutRenderer = Callable[[Generator], np.ndarray]


def crop_to_alpha(image: np.ndarray) -> np.ndarray:
    """Return a view of a uint8 BGRA image without its transparent border."""
    left, top, width, height = cv2.boundingRect((image[..., 3] > _MAX_TRANSPARENT_ALPHA).astype(np.uint8))
    return image[top : top + height, left : left + width]


def convert_to_cutout(sprite: Sprite) -> np.ndarray:
    """Quantize a sprite to uint8 BGRA, and crop it."""
    return crop_to_alpha((255 * np.dstack((sprite.color, sprite.alpha))).clip(0, 255).astype(np.uint8))


def shade_cutout(height: np.ndarray, color: np.ndarray) -> np.ndarray:
    """Return the cut-out of a height field on the grid. The arguments are those of `shade_height_field`."""
    return convert_to_cutout(shade_height_field(height, color))


def make_ellipsoid(center: tuple[float, float], radii: tuple[float, float], angle: float = 0) -> np.ndarray:
    """Return the height field of the upper half of an ellipsoid on the grid.

    Args:
        center: The position (x, y).
        radii: The semi-axes along x and y before rotation. The smaller is also the height.
        angle: The rotation in radians, clockwise in the image.
    """
    center_x, center_y = center
    radius_x, radius_y = radii
    offset = ((GRID_X - center_x) + 1j * (GRID_Y - center_y)) * np.exp(-1j * angle)
    return min(radii) * np.sqrt((1 - (offset.real / radius_x) ** 2 - (offset.imag / radius_y) ** 2).clip(min=0))


def apply_mottling(rng: Generator, color: np.ndarray, amplitude: float, feature_size: float) -> np.ndarray:
    """Modulate the brightness of a colour or of a colour map on the grid, and return a colour map.

    Args:
        rng: The random number generator.
        color: A BGR colour (3,) or colour map (GRID_SIDE, GRID_SIDE, 3).
        amplitude: Standard deviation of the patches, relative to `color`. Fine speckles have half of it.
        feature_size: Size of the patches, in pixels.
    """
    patches = amplitude * generate_noise(rng, GRID_SHAPE, feature_size)
    speckles = amplitude / 2 * generate_noise(rng, GRID_SHAPE, 2)
    return color * (1 + patches + speckles)[..., None]
