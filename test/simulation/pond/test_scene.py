"""Placing and labelling fish in a composite."""

import numpy as np
import pytest

from aqua_perception.simulation.pond.backgrounds import Background
from aqua_perception.simulation.pond.fish import render_fish
from aqua_perception.simulation.pond.scene import CompositeScene

BACKGROUND_LEVEL = 30
WATER_LEFT = 320


@pytest.fixture(scope="module", params=range(10))
def scene(request):
    """A uniform scene whose right half is water, with one fish."""
    rng = np.random.default_rng(request.param)
    image = np.full((360, 640, 3), BACKGROUND_LEVEL, np.uint8)
    water_mask = np.zeros((360, 640), np.uint8)
    water_mask[:, WATER_LEFT:] = 1
    scene = CompositeScene(Background(image, water_mask, scale=1), rng)
    while len(scene.compute_labels()[0]) == 0:
        scene.add_object(render_fish(rng), rng.uniform(30, 200), is_fish=True)
    return scene


def compute_added_brightness(scene):
    return scene.image.max(axis=2).astype(int) - BACKGROUND_LEVEL


def test_add_object_places_the_fish_on_water(scene):
    brightness = compute_added_brightness(scene)
    assert brightness[:, WATER_LEFT:].sum() > 0.85 * brightness.sum()


def test_compute_labels_returns_a_tight_box(scene):
    boxes, _ = scene.compute_labels()
    assert len(boxes) == 1
    left, top, right, bottom = boxes[0].astype(int)
    brightness = compute_added_brightness(scene)
    box_brightness = brightness[top:bottom, left:right]
    assert box_brightness.sum() > 0.85 * brightness.clip(min=0).sum()
    for edge in (box_brightness[0], box_brightness[-1], box_brightness[:, 0], box_brightness[:, -1]):
        assert edge.max() > 5
