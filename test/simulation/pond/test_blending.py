"""Blending a cut-out into water."""

import numpy as np

from aqua_perception.simulation.pond.blending import SceneConditions, render_floating_object


def test_render_floating_object_does_not_darken_water_under_a_transparent_cutout(rng):
    image = np.full((100, 100, 3), 90, np.uint8)
    nearly_transparent_cutout = np.full((20, 60, 4), 2, np.uint8)
    conditions = SceneConditions(water_color=np.full(3, 0.3), brightness=1, foreshortening=1, blur_sigma=0.5)
    floating_object = render_floating_object(nearly_transparent_cutout, 40, conditions, rng)
    floating_object.draw_on(image, np.array((50, 50)))
    assert image.min() > 85
