"""Finding the water in a photo."""

import numpy as np

from aqua_perception.simulation.pond.water import BANK_HEIGHT_FRACTION, Water
from aqua_perception.simulation.pond.water_mask import estimate_water_mask


def test_estimate_water_mask_separates_water_from_banks(rng):
    image = Water(rng, (640, 360)).render_frame(0)
    grass = image[: int(BANK_HEIGHT_FRACTION * 360), :160]
    image[:, :160] = np.tile(grass, (8, 1, 1))[:360]
    water_mask = estimate_water_mask(image)
    assert water_mask[200:, 200:].mean() > 0.9
    assert water_mask[:, :140].mean() < 0.02
    assert not water_mask[:100].any()
