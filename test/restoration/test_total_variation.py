import numpy as np
import pytest

from aqua_perception.restoration.total_variation import smooth_map

EDGE_COLUMN = 30
STEP_MAP = np.tile(np.repeat(np.float32((0.3, 0.8)), EDGE_COLUMN), (40, 1))


@pytest.fixture
def noisy_map(rng):
    return STEP_MAP + rng.normal(0, 0.03, STEP_MAP.shape).astype(np.float32)


def measure_edge_height(values):
    return (values[:, EDGE_COLUMN] - values[:, EDGE_COLUMN - 1]).mean()


def test_smooth_map_removes_noise(noisy_map):
    assert np.abs(smooth_map(noisy_map, STEP_MAP) - STEP_MAP).mean() < 0.01


def test_smooth_map_preserves_edge_present_in_luminance(noisy_map):
    guided_map = smooth_map(noisy_map, STEP_MAP)
    unguided_map = smooth_map(noisy_map, np.zeros_like(STEP_MAP))
    assert measure_edge_height(guided_map) > 1.2 * measure_edge_height(unguided_map)
