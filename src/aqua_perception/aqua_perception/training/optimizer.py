"""AdamW with warm-up and cosine decay, whose step a CUDA graph can capture."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

_FIRST_MOMENT_DECAY = 0.9
_WARMUP_PROGRESS = 0.05
_MIN_WARMUP_STEP_COUNT = 25  # the first updates are large, because the moments are estimated from few gradients
# The cosine schedule falls from 1 to 0.01 times the peak learning rate.
_COSINE_MEAN = 0.505
_COSINE_AMPLITUDE = 0.495


@dataclass(frozen=True)
class OptimizerConfig:
    """The hyperparameters that depend on the type of run. The defaults are for training on labels alone.

    Attributes:
        weight_decay: Applies to the parameters that have more than one dimension.
        second_moment_decay: AdamW's second beta.
        warmup_step_count: The warm-up ends after this many steps or 5% of the run, but takes at least 25 steps.
        max_average_decay: The final decay per step of the weights' moving average.
        get_rate_factor: Maps a parameter's name to the factor of its learning rate.
    """

    weight_decay: float = 0.04
    second_moment_decay: float = 0.999
    warmup_step_count: int = 150
    max_average_decay: float = 0.999
    get_rate_factor: Callable[[str], float] = lambda _: 1.0


class ScheduledOptimizer:
    """Fused AdamW for `network`, which must be on its final device. The learning rates are tensors on that device.

    Frozen parameters are included. Checkpoints identify a parameter by its index in the groups, which must not
    depend on the device or on which layers are frozen.
    """

    def __init__(self, network: nn.Module, peak_rate: float, config: OptimizerConfig) -> None:
        self._peak_rate = peak_rate
        self._config = config
        device = next(network.parameters()).device
        groups = [
            {
                "params": parameters,
                "lr": torch.zeros((), device=device),
                "rate_factor": rate_factor,
                "weight_decay": config.weight_decay if is_kernel else 0,
            }
            for (is_kernel, rate_factor), parameters in _group_parameters(network, config)
        ]
        betas = (_FIRST_MOMENT_DECAY, config.second_moment_decay)
        self._optimizer = torch.optim.AdamW(groups, betas=betas, fused=True, capturable=device.type == "cuda")

    def update_learning_rates(self, step_count: int, progress: float) -> None:
        """Set the rates, in place, for step number `step_count` at the fraction `progress` of the run."""
        warmup_factor = max(step_count / self._config.warmup_step_count, progress / _WARMUP_PROGRESS)
        warmup_factor = min(1, warmup_factor, step_count / _MIN_WARMUP_STEP_COUNT)
        cosine_factor = _COSINE_MEAN + _COSINE_AMPLITUDE * math.cos(math.pi * progress)
        for group in self._optimizer.param_groups:
            group["lr"].fill_(self._peak_rate * group["rate_factor"] * warmup_factor * cosine_factor)

    def clear_gradients(self) -> None:
        """Discard the gradients of all parameters."""
        self._optimizer.zero_grad()

    def apply_gradients(self) -> None:
        """Update the parameters that have a gradient."""
        self._optimizer.step()

    def get_state(self) -> dict[int, dict[str, Tensor]]:
        """Return the step count and moments of each updated parameter, keyed by its index."""
        return self._optimizer.state_dict()["state"]

    def load_state(self, state: Mapping[int, dict[str, Tensor]]) -> None:
        """Resume from the result of `get_state`, whose tensors may have any device and memory layout."""
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": state})
        # The fused kernel pairs elements by their position in memory, so a moment needs its parameter's layout.
        for parameter, parameter_state in self._optimizer.state.items():
            for name in ("exp_avg", "exp_avg_sq"):
                parameter_state[name] = torch.empty_like(parameter).copy_(parameter_state[name])


def _group_parameters(network: nn.Module, config: OptimizerConfig) -> list[tuple[tuple[bool, float], list[Tensor]]]:
    """Group the parameters by whether they are kernels and by their rate factor. The groups of kernels are first."""
    groups: dict[tuple[bool, float], list[Tensor]] = defaultdict(list)
    for name, parameter in network.named_parameters():
        groups[parameter.ndim > 1, config.get_rate_factor(name)].append(parameter)
    return [(key, groups[key]) for key in sorted(groups, reverse=True)]
