"""Composing one training image."""

import numpy as np

from aqua_perception.simulation.pond.composite import compose_image


def test_compose_image_is_deterministic(assets):
    first = compose_image(assets["train"], np.random.default_rng(1))
    second = compose_image(assets["train"], np.random.default_rng(1))
    assert np.array_equal(first.image, second.image)
    assert np.array_equal(first.boxes, second.boxes)
