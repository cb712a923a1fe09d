"""Procedural cut-outs of birds. They are hard negatives for the dead-fish detector, and are drawn upright."""

import numpy as np
from numpy.random import Generator

from aqua_perception.simulation.pond.cutouts import (
    GRID_X,
    GRID_Y,
    CutoutRenderer,
    apply_mottling,
    make_ellipsoid,
    shade_cutout,
)
from aqua_perception.simulation.sprites import blend_colors

_DUCK_WATERLINE_Y = 0.58
_HERON_COLORS = ((1, 1, 1), (1, 1, 1), (0.7, 0.68, 0.65), (0.6, 0.7, 1))  # white twice as often as grey or pink
_GULL_GRAY_LEVELS = (0.15, 0.6, 0.9, 1)


def render_duck(rng: Generator) -> np.ndarray:
    """Render the cut-out of a swimming duck, goose or swan, seen from the side."""
    neck_length = rng.uniform(0.1, 0.7)
    head_offset_x = rng.uniform(-0.15, 0.1)
    torso = make_ellipsoid((0.1, 0.4), (0.68, rng.uniform(0.22, 0.32)))
    tail = make_ellipsoid((0.68, 0.27), (0.28, 0.08), angle=-0.5)
    head = make_ellipsoid((-0.5 + head_offset_x, 0.1 - neck_length), (0.17, 0.12))
    neck = make_ellipsoid((-0.42, 0.25 - neck_length / 2), (0.08, neck_length / 2 + 0.2))
    beak = make_ellipsoid((-0.71 + head_offset_x, 0.14 - neck_length), (0.13, 0.04), angle=-0.25)
    wing = make_ellipsoid((0.25, 0.32), (0.45, 0.14), angle=-0.1)
    body = np.maximum(torso, tail)
    head_and_neck = np.maximum(head, neck)

    white = np.full(3, rng.uniform(0.85, 1.3))
    is_white = rng.random() < 0.5
    body_color = white if is_white else rng.uniform(0.15, 0.7) * np.array((0.65, 0.82, 1))
    is_single_color = rng.random() < 0.6
    head_color = body_color if is_single_color else rng.uniform(0.05, (0.2, 0.35, 0.2))
    wing_color = body_color * rng.uniform(0.5, 1)
    color = blend_colors(body_color, wing_color, 20 * wing)
    color = apply_mottling(rng, color, amplitude=0.03 if is_white else 0.18, feature_size=5)
    color = blend_colors(color, head_color, 30 * (head_and_neck - body))

    feather_count = rng.integers(0, 7)
    for feather_center in rng.uniform((-0.1, 0.12), (0.6, 0.4), (feather_count, 2)).tolist():
        body = body + 0.4 * make_ellipsoid(feather_center, (0.3, 0.06), angle=rng.uniform(-0.5, 0))

    beak_color = rng.uniform(0.3, 1) * np.array((0.1, 0.6, 1))
    color = blend_colors(color, beak_color, 60 * (beak - head_and_neck))
    height = np.where(GRID_Y < _DUCK_WATERLINE_Y, np.max((body, head_and_neck, beak), axis=0), 0)
    return shade_cutout(height, color)


def render_heron(rng: Generator) -> np.ndarray:
    """Render the cut-out of a wading bird, whose pale, tapered body resembles a fish."""
    body_angle = rng.uniform(0.3, 1.3)
    neck_length = rng.uniform(0.25, 0.55)
    shoulder_x = -0.3 * np.cos(body_angle)
    shoulder_y = 0.1 - 0.3 * np.sin(body_angle)
    head_y = shoulder_y - neck_length

    neck_fraction = (shoulder_y - GRID_Y) / neck_length  # 0 at the shoulder, 1 at the head
    neck_curve = rng.uniform(0, 0.08) * np.sin(6 * neck_fraction)
    is_neck = (np.abs(GRID_X - shoulder_x - neck_curve) < 0.035) & (neck_fraction > -0.1) & (neck_fraction < 1)
    neck = np.where(is_neck, 0.03, 0.0)
    torso = make_ellipsoid((0, 0.1), (0.42, rng.uniform(0.12, 0.2)), angle=body_angle)
    head = make_ellipsoid((shoulder_x - 0.03, head_y), (0.08, 0.05))
    beak = make_ellipsoid((shoulder_x - 0.17, head_y + 0.02), (0.11, 0.018))
    leg = make_ellipsoid((0.03, 0.6), (0.012, rng.uniform(0.1, 0.38)))
    feathered_height = np.max((torso, head, neck), axis=0)
    bare_height = np.maximum(beak, leg)

    feather_color = rng.choice(_HERON_COLORS) * rng.uniform(0.85, 1.3)
    color = apply_mottling(rng, feather_color, amplitude=0.04, feature_size=6)
    bare_color = rng.uniform(0, (0.2, 0.6, 0.8))
    color = blend_colors(color, bare_color, (feathered_height == 0).astype(float))
    return shade_cutout(np.maximum(feathered_height, bare_height), color)


def render_gull(rng: Generator) -> np.ndarray:
    """Render the cut-out of a flying bird with spread wings and dark wing tips."""
    wing_sweep = rng.uniform(-0.5, 0.6)
    height = make_ellipsoid((0, 0), (0.1, 0.36))
    for sign in (-1, 1):
        inner_wing = make_ellipsoid((0.28 * sign, -0.25 * wing_sweep), (0.34, 0.12), angle=-sign * wing_sweep)
        outer_wing = make_ellipsoid((0.68 * sign, 0.06 - 0.4 * wing_sweep), (0.3, 0.07), angle=sign * 0.35)
        height = np.maximum(height, 0.3 * np.maximum(inner_wing, outer_wing))

    feather_color = np.full(3, rng.choice(_GULL_GRAY_LEVELS))
    wing_tip_weight = 8 * (np.abs(GRID_X) - 0.75)
    color = blend_colors(feather_color, feather_color / 5, wing_tip_weight)
    return shade_cutout(height, apply_mottling(rng, color, amplitude=0.04, feature_size=8))


# A renderer that is listed twice is used twice as often.
BIRD_RENDERERS: tuple[CutoutRenderer, ...] = (render_duck, render_duck, render_heron, render_gull)
