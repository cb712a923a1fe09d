"""Procedural sprites of the seabed animals. `simulation.sprites` defines the coordinates and colours."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from aqua_perception.simulation.sprites import (
    Sprite,
    blend_colors,
    generate_noise,
    make_rotated_grid,
    shade_height_field,
)

_HOLOTHURIAN_HALF_LENGTH = 0.8
_PAPILLA_ROW_OFFSETS = (-0.85, -0.35, 0.35, 0.85)  # from the body's axis, in body radii
_ECHINUS_SPINE_COUNT = 220
_STARFISH_ARM_COUNT = 5


def render_holothurian(rng: Generator, side: int) -> Sprite:
    """Render a sea cucumber, `side` pixels square: a curved, mottled body with rows of conical papillae."""
    x, y = make_rotated_grid(rng, side)
    curvature = rng.uniform(-0.4, 0.4)
    y = y - curvature * (x**2 - 0.25)
    body_radius = rng.uniform(0.17, 0.3)
    squared_radius = body_radius**2 * (1 - (x / _HOLOTHURIAN_HALF_LENGTH) ** 4)
    height = np.sqrt((squared_radius - y**2).clip(min=0))
    tip_weight = _add_papillae(rng, height, x, y, body_radius)

    skin_color = rng.uniform(0.16, 0.7) * rng.uniform((0.35, 0.7, 0.8), (0.75, 0.95, 1.1))
    patches = 0.16 * generate_noise(rng, x.shape, side / 14)
    speckles = 0.1 * generate_noise(rng, x.shape, 2)
    color = skin_color * (1 + patches + speckles)[..., None]
    tip_color = np.array((0.8, 0.93, 1)) * rng.uniform(0.75, 1)
    tip_contrast = rng.uniform(0.3, 1)
    return shade_height_field(height, blend_colors(color, tip_color, tip_weight * tip_contrast))


def _add_papillae(rng: Generator, height: np.ndarray, x: np.ndarray, y: np.ndarray, body_radius: float) -> np.ndarray:
    """Add rows of cones to `height` in place, and return a map that is 0 outside them and rises to 1 at their tips."""
    scale = rng.uniform(0.85, 1.6)
    base_radius = 0.055 * scale
    tip_weight = np.zeros_like(height)
    for row_offset in _PAPILLA_ROW_OFFSETS:
        papilla_count = round(rng.uniform(5, 9) / scale)
        for nominal_x in np.linspace(-0.65, 0.65, papilla_count):
            base_x = float(nominal_x) + rng.normal(0, 0.03)
            body_taper = max(0.1, 1 - (base_x / _HOLOTHURIAN_HALF_LENGTH) ** 4) ** 0.5
            base_y = (row_offset + rng.normal(0, 0.1)) * body_radius * body_taper

            # Vectors are complex numbers. `axis` runs from the cone's base to its tip, and points outwards.
            direction = complex(0.7 * base_x**3 + rng.normal(0, 0.2), row_offset)
            axis = direction * rng.uniform(0.1, 0.2) * scale
            offset = (x - base_x) + 1j * (y - base_y)
            axis_fraction = ((offset * axis.conjugate()).real / abs(axis) ** 2).clip(0, 1)
            axis_distance = np.abs(offset - axis_fraction * axis)
            cone_height = base_radius * (1 - 0.85 * axis_fraction) - axis_distance

            height += cone_height.clip(min=0)
            tip_weight = np.maximum(tip_weight, np.where(cone_height > 0, 0.25 + 0.75 * axis_fraction, 0))
    return tip_weight


def render_echinus(rng: Generator, side: int) -> Sprite:
    """Render a sea urchin, `side` pixels square: a dark disc with radial spines."""
    alpha = np.zeros((side, side), np.uint8)
    highlights = np.zeros((side, side), np.uint8)
    center = (side // 2, side // 2)
    spine_thickness = max(1, side // 80)
    for _ in range(_ECHINUS_SPINE_COUNT):
        direction = np.exp(2j * np.pi * rng.random())
        spine = direction * rng.uniform(0.55, 0.97) * side / 2
        tip = (center[0] + round(spine.real), center[1] + round(spine.imag))
        highlight_level = int(rng.integers(40, 255))
        cv2.line(alpha, center, tip, (255,), spine_thickness, cv2.LINE_AA)
        cv2.line(highlights, center, tip, (highlight_level,), 1, cv2.LINE_AA)
    body_radius = round(side * 0.27)
    cv2.circle(alpha, center, body_radius, (255,), cv2.FILLED, cv2.LINE_AA)

    base_color = rng.uniform(0.06, 0.16) * rng.uniform((0.9, 0.6, 0.8), (1.3, 0.9, 1.4))
    color = base_color * (0.4 + highlights / 255)[..., None]
    return Sprite(color.astype(np.float32), alpha / np.float32(255))


def render_scallop(rng: Generator, side: int) -> Sprite:
    """Render a scallop, `side` pixels square: a ribbed fan with growth rings and two ears at the hinge."""
    x, y = make_rotated_grid(rng, side)
    hinge_y = -0.75
    hinge_distance = np.hypot(x, y - hinge_y)
    hinge_angle = np.arctan2(x, y - hinge_y)
    rib_frequency = rng.uniform(18, 26)
    ribs = np.cos(hinge_angle * rib_frequency)

    # The fan is the intersection of a disc and a wedge that opens from the hinge.
    disc = 0.62 + 0.02 * ribs - x**2 - (y - 0.08) ** 2
    wedge = 0.7 * (y + 0.82) - 0.5 * np.abs(x)
    fan_height = np.sqrt(np.minimum(disc, wedge).clip(min=0)) * (0.3 + 0.016 * ribs * hinge_distance)
    is_ear = (np.abs(x) < 0.3) & (np.abs(y + 0.6) < 0.17)
    height = np.maximum(fan_height, np.where(is_ear, 0.03, 0.0))

    shell_color = rng.uniform((0.25, 0.33, 0.5), (0.45, 0.5, 0.75))
    pale_color = np.array((0.85, 0.88, 0.9))
    rim = (hinge_distance / 1.65) ** 6
    growth_rings = 0.15 * np.cos(hinge_distance * rng.uniform(12, 22))
    speckles = 0.12 * generate_noise(rng, x.shape, 4)
    pale_weight = rim + growth_rings + speckles + rng.uniform(0, 0.4)
    return shade_height_field(height, blend_colors(shell_color, pale_color, pale_weight))


def render_starfish(rng: Generator, side: int) -> Sprite:
    """Render a starfish, `side` pixels square: orange with slender arms, or blue and orange with a wide disc."""
    x, y = make_rotated_grid(rng, side)
    radius = np.hypot(x, y)
    arm_bend = radius**2 * 0.06 * generate_noise(rng, x.shape, side / 2)
    angle = np.arctan2(y, x) + arm_bend

    disc_radius = rng.uniform(0.28, 0.52)
    arm_radius = 0.95
    arm_phase = angle * (_STARFISH_ARM_COUNT / 2) / np.pi % 1
    arm_profile = np.abs(arm_phase * 2 - 1) ** 1.7  # 1 along an arm, 0 midway between two
    outline_radius = disc_radius + (arm_radius - disc_radius) * arm_profile
    roughness = 1 + 0.04 * generate_noise(rng, x.shape, 2)
    height = 0.22 * np.sqrt((outline_radius - radius).clip(min=0)) * roughness

    orange = rng.uniform((0.1, 0.3, 0.8), (0.3, 0.6, 1.0))
    is_blue = disc_radius > 0.38
    skin_color = rng.uniform((0.5, 0.25, 0.1), (0.75, 0.42, 0.25)) if is_blue else orange * 0.85
    patch_weight = 1.4 * generate_noise(rng, x.shape, side / 12) + 1.2 - 3.5 * radius  # densest at the centre
    return shade_height_field(height, blend_colors(skin_color, orange, patch_weight))


class AnimalModel(NamedTuple):
    """The renderer of one class, and the range of its sprite's side."""

    render: Callable[[Generator, int], Sprite]
    side_range_mm: tuple[int, int]


# By class name, in the order of the class ids.
ANIMALS = {
    "holothurian": AnimalModel(render_holothurian, (170, 250)),
    "echinus": AnimalModel(render_echinus, (85, 135)),
    "scallop": AnimalModel(render_scallop, (90, 130)),
    "starfish": AnimalModel(render_starfish, (100, 160)),
}
