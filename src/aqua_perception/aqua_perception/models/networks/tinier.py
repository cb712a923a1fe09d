"""YOLOv4-Tinier (Yu et al., J. Mar. Sci. Eng. 10(12):1821, 2022), reconstructed from the paper's text."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from aqua_perception.models.networks.blocks import CBAM, Conv, Ghost
from aqua_perception.models.networks.head import AnchorHead, Network

_ANCHORS = ((10, 14), (23, 27), (37, 58), (81, 82), (135, 169), (344, 319))

_create_leaky_relu = partial(nn.LeakyReLU, negative_slope=0.1, inplace=True)
_create_conv = partial(Conv, activation=_create_leaky_relu)
_create_conv3x3 = partial(_create_conv, kernel_size=3)
_create_ghost = partial(Ghost, activation=_create_leaky_relu)


class CspBlock(nn.Module):
    """YOLOv4-tiny's cross-stage partial block.

    Args:
        channels: The input's channel count, C.
        create_layer: Builds a 3x3 layer from its input and output channel counts.
    """

    def __init__(self, channels: int, create_layer: Callable[[int, int], nn.Module]) -> None:
        super().__init__()
        self.half_channels = channels // 2
        self.whole = create_layer(channels, channels)
        self.first = create_layer(self.half_channels, self.half_channels)
        self.second = create_layer(self.half_channels, self.half_channels)
        self.merge = _create_conv(channels, channels)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the pooled output (N, 2C, H/2, W/2), and the route features (N, C, H, W) that it includes."""
        x = self.whole(x)
        branch = self.first(x[:, self.half_channels :])
        route = self.merge(torch.cat((self.second(branch), branch), dim=1))
        return functional.max_pool2d(torch.cat((x, route), dim=1), kernel_size=2), route


class Tinier(Network):
    """YOLOv4-tiny with the paper's two modifications.

    Args:
        class_count: The number of classes.
        has_ghost: Whether Ghost modules replace the backbone's 3x3 convolutions.
        has_cbam: Whether CBAM attention is applied to the neck's inputs.
    """

    def __init__(self, class_count: int, *, has_ghost: bool = True, has_cbam: bool = True) -> None:
        super().__init__()
        create_layer = _create_ghost if has_ghost else _create_conv3x3
        create_attention = CBAM if has_cbam else nn.Identity
        self.backbone = nn.ModuleList(
            [
                nn.Sequential(_create_conv(3, 32, 3, stride=2), _create_conv(32, 64, 3, stride=2)),
                CspBlock(64, create_layer),
                CspBlock(128, create_layer),
                CspBlock(256, create_layer),
                create_layer(512, 512),
            ]
        )
        self.context = nn.Sequential(create_attention(512), _create_conv(512, 256))
        self.upsample = nn.Sequential(_create_conv(256, 128), nn.Upsample(scale_factor=2), create_attention(128))
        self.lateral = create_attention(256)
        self.refine16 = _create_conv(384, 256, 3)
        self.refine32 = _create_conv(256, 512, 3)
        self.head = AnchorHead((256, 512), (16, 32), class_count, _ANCHORS)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        stem, *csp_blocks, last_layer = self.backbone
        x = stem(images / 255)
        for block in csp_blocks:
            x, route = block(x)
        neck32 = self.context(last_layer(x))
        neck16 = torch.cat((self.upsample(neck32), self.lateral(route)), dim=1)
        return self.head((self.refine16(neck16), self.refine32(neck32)))
