"""Procedural cut-outs of litter, foam and stones. They are hard negatives for the dead-fish detector."""

import cv2
import numpy as np
from numpy.random import Generator

from aqua_perception.simulation.pond.cutouts import (
    GRID_SHAPE,
    GRID_SIDE,
    GRID_X,
    GRID_Y,
    CutoutRenderer,
    apply_mottling,
    convert_to_cutout,
    make_ellipsoid,
    shade_cutout,
)
from aqua_perception.simulation.sprites import Sprite, blend_colors, generate_noise, render_stone

_LEAF_COLORS = (
    (0.15, 0.55, 0.3),  # green
    (0.2, 0.75, 0.9),  # yellow
    (0.2, 0.4, 0.6),  # brown
    (0.55, 0.72, 0.8),  # beige
    (0.85, 0.88, 0.9),  # white
)
_LEAF_HALF_LENGTH = 0.8
_MIDRIB_HALF_WIDTH = 0.015
_CYLINDER_HALF_LENGTH = 0.93  # of a bottle or a branch


def render_leaf(rng: Generator) -> np.ndarray:
    """Render the cut-out of a leaf or a feather, with a stalk and veins."""
    curvature = rng.uniform(-0.25, 0.25)
    midrib_distance = np.abs(GRID_Y - curvature * GRID_X**2)
    max_half_width = rng.uniform(0.13, 0.5)
    asymmetry = rng.uniform(-0.5, 0.5)
    half_width = max_half_width * (1 - (GRID_X / _LEAF_HALF_LENGTH) ** 2) * (1 + asymmetry * GRID_X)
    lobe_depth = rng.uniform(0, 0.15)
    lobe_frequency = rng.uniform(10, 40)
    half_width *= 1 + lobe_depth * np.cos(lobe_frequency * GRID_X)
    is_stalk = (midrib_distance < _MIDRIB_HALF_WIDTH) & (GRID_X > 0)
    is_leaf = (midrib_distance < half_width) | is_stalk

    midrib = np.exp(-((midrib_distance / _MIDRIB_HALF_WIDTH) ** 2))
    is_side_vein = np.cos(25 * (GRID_X + midrib_distance)) > 0.9
    blade_color = rng.choice(_LEAF_COLORS) * rng.uniform(0.75, 1.1, 3) ** 0.5
    vein_color = blade_color * rng.uniform(0.6, 1.3)
    color = blend_colors(blade_color, vein_color, midrib + np.where(is_side_vein, 0.5, 0.0))
    color = apply_mottling(rng, color, amplitude=0.08, feature_size=20)

    relief = (0.1 + 0.02 * generate_noise(rng, GRID_SHAPE, 40)).clip(min=0.01)
    return shade_cutout(np.where(is_leaf, relief, 0), color)


def render_bottle(rng: Generator) -> np.ndarray:
    """Render the cut-out of a bottle or a can, with a label and a cap."""
    body_radius = rng.uniform(0.2, 0.38)
    shoulder_x = rng.uniform(0.3, 1)
    neck_radius = 0.1
    profile_x = (-_CYLINDER_HALF_LENGTH, -0.88, shoulder_x, shoulder_x + 0.3)
    profile_radii = (0, body_radius, body_radius, neck_radius)
    radius = np.where(GRID_X < _CYLINDER_HALF_LENGTH, np.interp(GRID_X, profile_x, profile_radii), 0)

    rib_contrast = rng.uniform(0, 0.12)
    rib_frequency = rng.uniform(25, 50)
    ribs = 1 + rib_contrast * np.cos(rib_frequency * GRID_X)
    color = rng.uniform(0.55, 1) * rng.uniform(0.75, 1, 3) * ribs[..., None]

    label_center_x = -rng.uniform(0, 0.4)
    label_half_width = rng.uniform(0, 0.4)
    is_label = np.abs(GRID_X - label_center_x) < label_half_width
    label_color = apply_mottling(rng, rng.random(3), amplitude=0.3, feature_size=9)
    color = blend_colors(color, label_color, is_label.astype(float))
    color = apply_mottling(rng, color, amplitude=0.08, feature_size=12)

    is_cap = GRID_X > 0.8
    cap_color = rng.random(3)
    color = blend_colors(color, cap_color, is_cap.astype(float))
    return shade_cutout(np.sqrt((radius**2 - GRID_Y**2).clip(min=0)), color)


def render_branch(rng: Generator) -> np.ndarray:
    """Render the cut-out of a stick or a log, with one twig."""
    axis_y = rng.uniform(0, 0.05) * generate_noise(rng, (1, GRID_SIDE), 50)
    radius = rng.uniform(0.03, 0.18) * (1 + 0.1 * generate_noise(rng, (1, GRID_SIDE), 15))
    radius = np.where(np.abs(GRID_X) < _CYLINDER_HALF_LENGTH, radius, 0)
    trunk = np.sqrt((radius**2 - (GRID_Y - axis_y) ** 2).clip(min=0))

    twig_x = rng.uniform(-0.3, 0.4)
    twig_half_length = rng.uniform(0.05, 0.4)
    twig = make_ellipsoid((twig_x, 0.12), (twig_half_length, 0.03), angle=rng.uniform(0.4, 0.9))

    lengthwise_noise = cv2.resize(generate_noise(rng, (GRID_SIDE, 16), 2), GRID_SHAPE)
    wood_grain = 1 + 0.15 * lengthwise_noise[..., None]
    bark_color = rng.uniform(0.2, 0.85) * rng.uniform((0.55, 0.8, 1), (0.95, 0.95, 1))
    return shade_cutout(np.maximum(trunk, twig), bark_color * wood_grain)


def render_crumpled_sheet(rng: Generator) -> np.ndarray:
    """Render the cut-out of crumpled plastic or paper."""
    large_creases = np.abs(generate_noise(rng, GRID_SHAPE, 40)) * 40 / 700
    small_creases = np.abs(generate_noise(rng, GRID_SHAPE, 16)) * 16 / 700
    outline_radius = 0.7 + 0.16 * generate_noise(rng, GRID_SHAPE, 45)
    aspect_ratio = rng.uniform(1, 2.5)
    is_inside = np.hypot(GRID_X, GRID_Y * aspect_ratio) < outline_radius
    height = np.where(is_inside, 0.1 + (large_creases + small_creases), 0)

    brightness = rng.uniform(0.7, 1.05)
    is_white = rng.random() < 0.7
    tint = rng.uniform(0.9, 1, 3) if is_white else rng.random(3)
    return shade_cutout(height, np.broadcast_to(brightness * tint, (*GRID_SHAPE, 3)))


def render_foam(rng: Generator) -> np.ndarray:
    """Render the translucent cut-out of foam or a splash."""
    aspect_ratio = rng.uniform(1, 3.5)
    density = 1.4 - 2 * np.hypot(GRID_X, GRID_Y * aspect_ratio) + 0.3 * generate_noise(rng, GRID_SHAPE, 25)
    edge_sharpness = rng.uniform(1, 3)
    bubble_size = rng.uniform(2, 7)
    bubbles = 0.3 * generate_noise(rng, GRID_SHAPE, bubble_size)
    alpha = (edge_sharpness * (density + bubbles)).clip(0, 1)

    white = np.full(3, rng.uniform(0.8, 1))
    return convert_to_cutout(Sprite(apply_mottling(rng, white, amplitude=0.06, feature_size=4), alpha))


def render_rock(rng: Generator) -> np.ndarray:
    """Render the cut-out of an angular stone that protrudes from the water."""
    return convert_to_cutout(render_stone(rng, GRID_SIDE))


def render_pebble(rng: Generator) -> np.ndarray:
    """Render the cut-out of a rounded, speckled stone."""
    outline_level = 0.7 + 0.12 * generate_noise(rng, GRID_SHAPE, 70)
    aspect_ratio = rng.uniform(1, 2.5)
    superellipse = outline_level - np.abs(GRID_X) ** 2.5 - np.abs(GRID_Y * aspect_ratio) ** 2.5
    base_color = rng.uniform(0.3, 0.9) * rng.uniform((0.75, 0.92, 1), (1.05, 1, 1))
    color = apply_mottling(rng, base_color, amplitude=0.1, feature_size=6)
    return shade_cutout(0.4 * np.sqrt(superellipse.clip(min=0)), color)


# A renderer that is listed twice is used twice as often.
LITTER_RENDERERS: tuple[CutoutRenderer, ...] = (
    render_leaf,
    render_leaf,
    render_bottle,
    render_bottle,
    render_branch,
    render_crumpled_sheet,
    render_foam,
    render_rock,
    render_pebble,
)
