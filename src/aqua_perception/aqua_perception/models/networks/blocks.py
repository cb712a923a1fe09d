"""Building blocks that several networks share. Each maps feature maps (N, C, H, W) to feature maps."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

BATCH_NORM_MOMENTUM = 0.03
_CBAM_CHANNEL_REDUCTION = 8

ActivationFactory = Callable[[], nn.Module]
_create_relu = partial(nn.ReLU, inplace=True)


class Conv(nn.Module):
    """A convolution, a batch norm and an activation. The padding divides the input size exactly by `stride`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 1,
        stride: int = 1,
        groups: int = 1,
        activation: ActivationFactory = _create_relu,
    ) -> None:
        super().__init__()
        padding = (kernel_size - 1) // 2
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, groups=groups, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(out_channels, momentum=BATCH_NORM_MOMENTUM)
        self.activation = activation()

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.norm(self.conv(x)))

    def fuse_batch_norm(self) -> None:
        """Fold the batch norm into the convolution, for inference. The module must be in evaluation mode."""
        if isinstance(self.norm, nn.BatchNorm2d):
            self.conv = fuse_conv_bn_eval(self.conv, self.norm)
            self.norm = nn.Identity()


class InvertedBottleneck(nn.Sequential):
    """MobileNetV4's universal inverted bottleneck: a 1x1 expansion and projection, with optional depthwise layers.

    Args:
        in_channels: The input's channel count.
        hidden_channels: The channel count after the expansion.
        out_channels: The output's channel count.
        start_kernel_size: The size of the depthwise kernel before the expansion; 0 omits the layer.
        middle_kernel_size: The size of the depthwise kernel after the expansion; 0 omits the layer.
        stride: The stride of the middle depthwise layer.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        start_kernel_size: int,
        middle_kernel_size: int,
        stride: int = 1,
    ) -> None:
        super().__init__()
        if start_kernel_size:
            self.append(Conv(in_channels, in_channels, start_kernel_size, groups=in_channels, activation=nn.Identity))
        self.append(Conv(in_channels, hidden_channels))
        if middle_kernel_size:
            self.append(Conv(hidden_channels, hidden_channels, middle_kernel_size, stride, groups=hidden_channels))
        self.append(Conv(hidden_channels, out_channels, activation=nn.Identity))
        self.has_residual = in_channels == out_channels and stride == 1

    def forward(self, x: Tensor) -> Tensor:
        y = super().forward(x)
        return x + y if self.has_residual else y


class Ghost(nn.Module):
    """A Ghost module: a 3x3 convolution computes half the channels, and a depthwise one derives the rest from them."""

    def __init__(self, in_channels: int, out_channels: int, activation: ActivationFactory = _create_relu) -> None:
        super().__init__()
        half_channels = out_channels // 2
        self.primary = Conv(in_channels, half_channels, 3, activation=activation)
        self.cheap = Conv(half_channels, half_channels, 3, groups=half_channels, activation=activation)

    def forward(self, x: Tensor) -> Tensor:
        primary_features = self.primary(x)
        return torch.cat((primary_features, self.cheap(primary_features)), dim=1)


class CBAM(nn.Module):
    """The convolutional block attention module: channel attention, then spatial attention."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden_channels = channels // _CBAM_CHANNEL_REDUCTION
        self.channel = nn.Sequential(
            nn.Conv2d(channels, hidden_channels, 1, bias=False),
            nn.ReLU(),
            nn.Conv2d(hidden_channels, channels, 1, bias=False),
        )
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        mean_logits = self.channel(x.mean(dim=(2, 3), keepdim=True))
        max_logits = self.channel(x.amax(dim=(2, 3), keepdim=True))
        x = x * (mean_logits + max_logits).sigmoid()
        pooled_channels = torch.cat((x.mean(dim=1, keepdim=True), x.amax(dim=1, keepdim=True)), dim=1)
        return x * self.spatial(pooled_channels).sigmoid()


def run_stages(stages: nn.ModuleList, x: Tensor) -> list[Tensor]:
    """Apply `stages` to `x` in sequence, and return the output of each."""
    feature_maps = []
    for stage in stages:
        x = stage(x)
        feature_maps.append(x)
    return feature_maps
