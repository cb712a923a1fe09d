"""The exponential moving average of a network's weights."""

from collections.abc import Mapping

from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

_DECAY_WARMUP_STEP_COUNT = 9


class WeightAverage:
    """Averages the floating-point parameters and buffers of `network`, which must not move to another device.

    `swa_utils.AveragedModel` traverses both networks on every update. Measured on tinier-fast, that takes 3.1 ms of
    host time per step, against 0.4 ms for the same update function on the lists that this class builds once.

    Attributes:
        tensors: The averaged state dict. Integer buffers keep their initial values.
    """

    def __init__(self, network: nn.Module, max_decay: float) -> None:
        self._max_decay = max_decay
        network_state = network.state_dict()
        self.tensors = {name: tensor.clone() for name, tensor in network_state.items()}
        averaged_names = [name for name, tensor in network_state.items() if tensor.is_floating_point()]
        self._averages = [self.tensors[name] for name in averaged_names]
        self._sources = [network_state[name] for name in averaged_names]

    def update(self, step_count: int) -> None:
        """Add the network's current weights. The decay grows with `step_count` to `max_decay`."""
        decay = min(self._max_decay, step_count / (step_count + _DECAY_WARMUP_STEP_COUNT))
        update_averages = get_ema_multi_avg_fn(decay)
        update_averages(self._averages, self._sources, step_count)

    def load_tensors(self, tensors: Mapping[str, Tensor]) -> None:
        """Overwrite the average with stored `tensors`."""
        for name, tensor in self.tensors.items():
            tensor.copy_(tensors[name])
