"""The optimisation step, and the state that it updates."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from aqua_perception.errors import AquaError
from aqua_perception.models.networks.head import Network
from aqua_perception.training.augment import WEIGHT_STRIDE
from aqua_perception.training.distributed import DistributedContext
from aqua_perception.training.freezing import freeze_slow_layers
from aqua_perception.training.graph_step import GraphStep
from aqua_perception.training.hardware import retain_freed_memory, run_in_mixed_precision
from aqua_perception.training.loss import compute_detection_loss, pad_targets
from aqua_perception.training.optimizer import OptimizerConfig, ScheduledOptimizer
from aqua_perception.training.replay_buffer import ReplayBuffer
from aqua_perception.training.settings import TrainingSettings
from aqua_perception.training.weight_average import WeightAverage

_MAX_GRADIENT_NORM = 10.0
_UNFREEZE_PROGRESS = 0.5
_TARGET_CAPACITY_GROWTH = 1.5  # a graph has a fixed number of target rows, and is captured again if they overflow


class Trainer:
    """Trains a network with AdamW, and keeps the moving average of its weights that is deployed.

    Args:
        network: The network to train in place. It is moved to the context's device.
        settings: Supplies the learning rate and `freeze`.
        context: The device and process group.
        has_pretrained_backbone: Whether the layers that are slow to train on a CPU may be frozen there.
        config: The optimiser's hyperparameters. Default: `OptimizerConfig()`.

    Attributes:
        step_count: The number of optimisation steps so far, including those before `load_state`.
        graph_step: Replays the step as a CUDA graph. It is `None` unless `context.should_use_graph`.
    """

    def __init__(
        self,
        network: Network,
        settings: TrainingSettings,
        context: DistributedContext,
        has_pretrained_backbone: bool,
        config: OptimizerConfig | None = None,
    ) -> None:
        config = config or OptimizerConfig()
        self._settings = settings
        self._context = context
        if context.device.type == "cpu":
            retain_freed_memory()
            if has_pretrained_backbone:
                freeze_slow_layers(network)
        self._network = network.to(context.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self._parallel_network = context.wrap_module(network)
        self._trainable_parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._backbone_parameters = [
            parameter for parameter in network.backbone.parameters() if parameter.requires_grad
        ]
        self._optimizer = ScheduledOptimizer(network, settings.learning_rate, config)
        self._average = WeightAverage(network, config.max_average_decay)
        self._totals = torch.zeros(2, device=context.device)  # of the loss and the gradient norm
        self._summed_step_count = 0
        self._target_capacity = 1
        self._replay_buffer: ReplayBuffer | None = None  # appends a frozen network's outputs to each batch
        self.graph_step = GraphStep(self._take_step, context.device) if context.should_use_graph else None
        self.step_count = 0

    def fetch_batch(self, batches: Iterator[Sequence[Tensor]]) -> Sequence[Tensor]:
        """Return the next argument for `train_batch`, given a stream of `CropDataset` batches."""
        return next(batches) if self._replay_buffer is None else self._replay_buffer.fetch_batch(batches)

    def train_batch(self, batch: Sequence[Tensor], progress: float) -> None:
        """Take one optimisation step. On a GPU, it may still be running when this method returns.

        Args:
            batch: The result of `fetch_batch`.
            progress: The completed fraction of the run, from 0 to 1. It must be equal in all processes.
        """
        self.step_count += 1
        self._summed_step_count += 1
        self._optimizer.update_learning_rates(self.step_count, progress)
        self._set_backbone_trainable(not self._settings.freeze or progress >= _UNFREEZE_PROGRESS)
        if self.graph_step is None:
            self._take_step(*(tensor.to(self._context.device, non_blocking=True) for tensor in batch))
        else:
            pixels, targets, *other_tensors = batch
            self.graph_step.run_step((pixels, self._pad_to_capacity(targets), *other_tensors))
        self._average.update(self.step_count)

    def pop_mean_loss(self) -> float:
        """Wait for all steps, and return their mean loss since the previous call. Every process must call this.

        Raises:
            AquaError: If a loss or gradient was not finite. The weights must then not be saved.
        """
        loss_sum, norm_sum = self._context.compute_mean(self._totals).tolist()
        if not math.isfinite(loss_sum + norm_sum):
            raise AquaError(
                f"training diverged by step {self.step_count}; "
                f"try a --learning-rate below {self._settings.learning_rate:g}"
            )
        mean_loss = loss_sum / self._summed_step_count
        self._totals.zero_()
        self._summed_step_count = 0
        return mean_loss

    def export_weights(self) -> dict[str, np.ndarray]:
        """Return the averaged weights for a model file, with the convolution kernels in float16."""
        weights = {}
        for name, tensor in self._average.tensors.items():
            is_kernel = tensor.ndim == 4
            weights[name] = (tensor.half() if is_kernel else tensor).cpu().numpy()
        return weights

    def get_state(self) -> dict[str, Tensor]:
        """Return the CPU tensors that `load_state` needs. They may share memory with the trainer.

        The keys, which checkpoints store, are `network/<name>`, `average/<name>`, `run/steps` and, for the
        optimiser, `<parameter index>/<name>`.
        """
        sections = {
            "network": self._network.state_dict(),
            "average": self._average.tensors,
            "run": {"steps": torch.tensor(self.step_count)},
            **{str(index): tensors for index, tensors in self._optimizer.get_state().items()},
        }
        return {
            f"{section}/{name}": tensor.cpu().contiguous()
            for section, tensors in sections.items()
            for name, tensor in tensors.items()
        }

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        """Resume from the result of `get_state`, before the first step."""
        sections: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in state.items():
            section, _, name = key.partition("/")
            sections[section][name] = tensor
        self._network.load_state_dict(sections["network"])
        self._average.load_tensors(sections["average"])
        optimizer_state = {int(section): tensors for section, tensors in sections.items() if section.isdigit()}
        self._optimizer.load_state(optimizer_state)
        self.step_count = int(sections["run"]["steps"])

    def _set_backbone_trainable(self, is_trainable: bool) -> None:
        if is_trainable == self._network.backbone.training:
            return
        self._network.backbone.train(is_trainable)
        for parameter in self._backbone_parameters:
            parameter.requires_grad_(is_trainable)
        self._rebuild_step()

    def _rebuild_step(self) -> None:
        """Adapt to a change in the set of parameters that require gradients."""
        self._parallel_network = self._context.wrap_module(self._network)
        if self.graph_step is not None:
            self.graph_step.discard_graph()

    def _pad_to_capacity(self, targets: Tensor) -> Tensor:
        if len(targets) > self._target_capacity:
            self._target_capacity = math.ceil(_TARGET_CAPACITY_GROWTH * len(targets))
        return pad_targets(targets.to(self._context.device, non_blocking=True), self._target_capacity)

    def _take_step(self, *batch: Tensor) -> None:
        """Update the weights. Nothing here may read a tensor's value on the host, or a graph could not replay it."""
        self._optimizer.clear_gradients()
        loss = self._compute_loss(*batch)
        loss.backward()
        gradient_norm = torch.nn.utils.clip_grad_norm_(self._trainable_parameters, _MAX_GRADIENT_NORM, foreach=True)
        self._optimizer.apply_gradients()
        self._totals += torch.stack((loss.detach(), gradient_norm))

    def _compute_loss(self, pixels: Tensor, targets: Tensor, loss_weights: Tensor, *other_tensors: Tensor) -> Tensor:
        boxes, logits = run_in_mixed_precision(self._parallel_network, pixels, *other_tensors)
        cell_centers, weights = self._locate_predictions(loss_weights)
        return compute_detection_loss(boxes, logits, cell_centers, min(self._network.head.strides), targets, weights)

    def _locate_predictions(self, loss_weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the cell centre (P, 2) of each prediction, and its weights (N, P, classes) from a batch's grid."""
        crop_size = WEIGHT_STRIDE * loss_weights.shape[-1]
        cell_centers = self._network.head.compute_prediction_centers(crop_size, loss_weights.device)
        columns, rows = (cell_centers // WEIGHT_STRIDE).long().T
        return cell_centers, loss_weights[..., rows, columns].mT.float()
