import pytest
import torch
from torch import nn

from aqua_perception.training.optimizer import OptimizerConfig, ScheduledOptimizer


def measure_learning_rate(step_count, progress):
    """Return the size of AdamW's first update of a bias, which equals the learning rate."""
    layer = nn.Linear(1, 1)
    nn.init.zeros_(layer.bias)
    optimizer = ScheduledOptimizer(layer, peak_rate=1, config=OptimizerConfig())
    optimizer.update_learning_rates(step_count, progress)
    layer.bias.grad = torch.ones(1)
    optimizer.apply_gradients()
    return -layer.bias.item()


@pytest.mark.parametrize(
    ("step_count", "progress", "expected_rate"),
    [(5, 0.1, 0.2 * 0.976), (25, 0.05, 0.994), (75, 0.001, 0.5), (5000, 0.5, 0.505), (5000, 1, 0.01)],
    ids=["short run", "medium run", "long run", "middle", "end"],
)
def test_learning_rate_warms_up_for_at_least_25_steps_then_decays(step_count, progress, expected_rate):
    assert measure_learning_rate(step_count, progress) == pytest.approx(expected_rate, abs=1e-3)
