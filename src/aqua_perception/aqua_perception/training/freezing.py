"""Freezing of pretrained layers that are unstable or slow to train."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from aqua_perception.models.networks.blocks import Conv
from aqua_perception.models.networks.head import Network


def freeze_stem_convolution(network: Network) -> None:
    """Freeze the first convolution of a pretrained `MobileNet` backbone.

    It reads pixel values from 0 to 255, so its weights are about 1/255 the size of other layers' weights. AdamW's
    step size does not depend on that scale and would destroy them within a few steps, and their gradient would
    dominate the norm that is clipped.
    """
    stem = next(module for module in network.backbone.modules() if isinstance(module, Conv))
    stem.conv.requires_grad_(False)


def freeze_slow_layers(network: Network) -> None:
    """Freeze the backbone's first stage and depthwise kernels, whose gradients dominate the step time on a CPU."""
    network.backbone[0].requires_grad_(False)
    for module in network.backbone.modules():
        if isinstance(module, Conv) and module.conv.groups > 1:
            module.conv = FrozenDepthwiseConv(module.conv)


class FrozenDepthwiseConv(nn.Conv2d):
    """A replacement for the depthwise convolution `conv` that computes only the gradient of its input."""

    def __init__(self, conv: nn.Conv2d) -> None:
        channel_count = conv.groups
        super().__init__(
            channel_count, channel_count, conv.kernel_size[0], conv.stride[0], groups=channel_count, bias=False
        )
        self.weight = conv.weight.requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        return _FrozenDepthwiseFunction.apply(x, self.weight.to(x.dtype), self.stride[0])


class _FrozenDepthwiseFunction(torch.autograd.Function):
    """Computes the input gradient as a forward convolution, which oneDNN runs many times faster."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        context.weight = weight
        context.stride = stride
        context.input_shape = x.shape
        return _convolve_depthwise(x, weight, stride)

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor, None, None]:
        gradient = output_gradients[0]
        stride = context.stride
        if stride > 1:
            dilated_gradient = torch.empty(
                context.input_shape, dtype=gradient.dtype, device=gradient.device, memory_format=torch.channels_last
            ).zero_()
            dilated_gradient[..., ::stride, ::stride] = gradient
            gradient = dilated_gradient
        return _convolve_depthwise(gradient, context.weight.flip(2, 3), stride=1), None, None


def _convolve_depthwise(x: Tensor, weight: Tensor, stride: int) -> Tensor:
    return functional.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2, groups=len(weight))
