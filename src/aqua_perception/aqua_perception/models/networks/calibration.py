"""Measures the activation ranges that int8 quantization needs."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from aqua_perception.models.model_file import ActivationRanges
from aqua_perception.models.networks.blocks import Conv
from aqua_perception.models.networks.head import Network

_SAMPLES_PER_IMAGE = 20_000  # of each layer's input
_OUTLIER_FRACTION = 1e-4  # clipped at each end of a range; including outliers would coarsen the quantization step
_RANGE_MARGIN = 1.3  # a factor, for scenes unlike the calibration images
_MIN_RANGE_MAXIMUM = 1e-3
_RANGE_DECIMALS = 4
_UINT8_MAX = 255
_MAX_STEP_TO_STD_RATIO = 0.65  # a layer stays in floating point if its step exceeds this, relative to a median channel


def measure_activation_ranges(network: Network, images: Iterable[np.ndarray]) -> ActivationRanges:
    """Measure the range of each convolution's input.

    Args:
        network: The network, in evaluation mode.
        images: BGR `uint8` images (H, W, 3), where H and W are multiples of 32.

    Returns:
        The (minimum, maximum) of each layer that tolerates 8 bits, keyed by module name.
    """
    samples, channel_stds = _sample_layer_inputs(network, images)
    ranges: ActivationRanges = {}
    for layer_index, (name, layer_samples) in enumerate(samples.items()):
        quantiles = np.quantile(torch.cat(layer_samples).numpy(), (_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION))
        if layer_index == 0:
            # The image must be quantized without loss. Some networks scale it to 0-1 before their first layer.
            ranges[name] = (0, _UINT8_MAX if quantiles[1] > 1 else 1)
            continue
        low, high = (_RANGE_MARGIN * quantiles).tolist()
        low = round(min(low, 0), _RANGE_DECIMALS)
        high = max(round(high, _RANGE_DECIMALS), _MIN_RANGE_MAXIMUM)
        step = (high - low) / _UINT8_MAX
        if step <= _MAX_STEP_TO_STD_RATIO * np.mean(channel_stds[name]):
            ranges[name] = (low, high)
    return ranges


def _sample_layer_inputs(
    network: Network, images: Iterable[np.ndarray]
) -> tuple[dict[str, list[Tensor]], dict[str, list[float]]]:
    """Return, for each layer in execution order and each image, input samples and the median channel deviation."""
    samples: dict[str, list[Tensor]] = defaultdict(list)
    channel_stds: dict[str, list[float]] = defaultdict(list)
    rng = torch.Generator().manual_seed(0)

    def record_input(name: str, _: nn.Module, inputs: tuple[Tensor]) -> None:
        features = inputs[0]
        indices = torch.randint(features.numel(), (_SAMPLES_PER_IMAGE,), generator=rng)
        samples[name].append(features.flatten()[indices])
        channel_stds[name].append(float(features.std(dim=(0, 2, 3)).median()))

    hooks = [
        module.register_forward_pre_hook(partial(record_input, name))
        for name, module in network.named_modules()
        if isinstance(module, Conv)
    ]
    with torch.no_grad():
        for image in images:
            network(torch.from_numpy(image).permute(2, 0, 1)[None].float())
    for hook in hooks:
        hook.remove()
    return samples, channel_stds
