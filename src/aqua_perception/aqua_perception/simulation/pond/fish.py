"""A procedural fish cut-out."""

import numpy as np
from numpy.random import Generator

from aqua_perception.simulation.pond.cutouts import GRID_X, GRID_Y, apply_mottling, make_ellipsoid, shade_cutout
from aqua_perception.simulation.sprites import blend_colors

_SNOUT_X = -0.95
_BODY_LENGTH = 1.55
_BODY_END_X = 0.62
_TAIL_START_X = 0.58
_TAIL_END_X = 0.96
_TAIL_ROOT_RATIO = 0.27  # the body's half depth at the tail, relative to its nominal half depth
_IRIS_RADIUS = 0.042
_PUPIL_RADIUS = 0.026
_EYE_EDGE_SLOPE = 80  # of the blend weight; the edge is about one pixel wide


def render_fish(rng: Generator) -> np.ndarray:
    """Render the cut-out of a fish on its side, with its head to the left and its back to the top."""
    half_depth = rng.uniform(0.16, 0.3)
    profile = _make_body_profile(rng, half_depth)
    body_height = np.where(GRID_X < _BODY_END_X, 0.6 * np.sqrt((profile**2 - GRID_Y**2).clip(min=0)), 0)
    fin_height = _make_fins(rng, half_depth)

    back_color = rng.uniform(0.15, 0.55) * rng.uniform((0.6, 0.9, 0.8), (1.1, 1.0, 1.15))
    belly_color = rng.uniform(0.8, 1) * rng.uniform((0.8, 0.92, 0.95), (1, 1, 1))
    belly_weight = GRID_Y / profile.clip(min=0.02) * 0.7 + rng.uniform(0.5, 0.9)
    color = blend_colors(back_color, belly_color, belly_weight)
    color = color * _make_skin_pattern(rng)[..., None]
    color = apply_mottling(rng, color, amplitude=0.05, feature_size=14)

    fin_color = (back_color + belly_color) / 2 * rng.uniform((0.5, 0.6, 0.7), (0.9, 0.9, 1.1))
    fin_rays = 1 + 0.12 * np.cos(150 * GRID_Y - 40 * GRID_X)
    is_pectoral_fin = make_ellipsoid((-0.42, 0.45 * half_depth), (0.13, 0.035), angle=0.4) > 0
    fin_weight = np.select((body_height == 0, is_pectoral_fin), (1.0, 0.6))
    color = blend_colors(color, fin_color * fin_rays[..., None], fin_weight)

    eye_distance = np.hypot(GRID_X + 0.79, GRID_Y + 0.15 * half_depth)
    pupil_color = back_color * rng.uniform(0.2, 1)
    color = blend_colors(color, belly_color, (_IRIS_RADIUS - eye_distance) * _EYE_EDGE_SLOPE)
    color = blend_colors(color, pupil_color, (_PUPIL_RADIUS - eye_distance) * _EYE_EDGE_SLOPE)
    return shade_cutout(np.maximum(body_height, fin_height), color)


def _make_body_profile(rng: Generator, half_depth: float) -> np.ndarray:
    """Return the distance from the body's axis to its outline, at the x coordinate of each grid point."""
    length_fraction = ((GRID_X - _SNOUT_X) / _BODY_LENGTH).clip(0, 1)
    skew_exponent = rng.uniform(0.6, 0.8)  # below 1, it moves the deepest point towards the head
    bulge = np.sin(np.pi * length_fraction**skew_exponent).clip(min=0) ** 0.75
    return half_depth * (bulge + _TAIL_ROOT_RATIO * length_fraction)


def _make_fins(rng: Generator, half_depth: float) -> np.ndarray:
    """Return the height field of the tail and of the dorsal, pelvic and anal fins."""
    tail_flare = rng.uniform(0.35, 0.65)
    tail_half_depth = _TAIL_ROOT_RATIO * half_depth + (GRID_X - _TAIL_START_X) * tail_flare
    fork_depth = rng.uniform(0, 0.2)
    trailing_edge_x = _TAIL_END_X - fork_depth * (1 - np.abs(GRID_Y) / 0.22).clip(0, 1)
    is_tail = (np.abs(GRID_Y) < tail_half_depth) & (GRID_X > _TAIL_START_X) & (trailing_edge_x > GRID_X)
    height = np.where(is_tail, np.float32(0.02), np.float32(0))

    dorsal_fin = (-0.05, -1, rng.uniform(0.15, 0.35))
    pelvic_fin = (0, 0.95, 0.12)
    anal_fin = (0.36, 0.65, 0.12)
    for center_x, relative_y, half_length in (dorsal_fin, pelvic_fin, anal_fin):
        half_width = rng.uniform(0.04, 0.08)
        fin = make_ellipsoid((center_x, relative_y * half_depth), (half_length, half_width), angle=relative_y * 0.45)
        height = np.maximum(height, 0.2 * fin)
    return height


def _make_skin_pattern(rng: Generator) -> np.ndarray:
    """Return a brightness map, around 1, of the gill cover's edge and of the scales behind it."""
    scale_frequency = rng.uniform(45, 90)
    head_radius = rng.uniform(0.28, 0.36)
    scale_contrast = rng.uniform(0.02, 0.14)
    gill_distance = np.hypot(GRID_X + 0.85, GRID_Y) - head_radius  # negative on the head
    lattice = np.cos(scale_frequency * (GRID_X + GRID_Y)) * np.cos(scale_frequency * (GRID_X - GRID_Y))
    scales = np.where(gill_distance > 0, lattice * scale_contrast, 0)
    gill_line = 0.4 * np.exp(-((gill_distance / 0.012) ** 2))
    return 1 + scales - gill_line
