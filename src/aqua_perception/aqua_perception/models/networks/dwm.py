"""YOLO-DWM (Appl. Sci. 15(7):3463, 2025), reconstructed from the paper's text."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from aqua_perception.models.networks.blocks import BATCH_NORM_MOMENTUM, Conv, run_stages
from aqua_perception.models.networks.head import AnchorHead, Network

_ANCHORS = ((10, 13), (16, 30), (33, 23), (30, 61), (62, 45), (59, 119), (116, 90), (156, 198), (373, 326))
_DWM_HIDDEN_RATIO = 19 / 32  # of DWMConv's hidden channels to its output channels
_EMA_GROUP_COUNT = 4
_SPPF_POOL_COUNT = 3

_create_conv = partial(Conv, activation=nn.SiLU)


class DwmConv(nn.Module):
    """DWMConv: downsamples by 2, then adds three parallel convolutions with different receptive fields."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        hidden_channels = int(_DWM_HIDDEN_RATIO * out_channels)
        self.reduce = _create_conv(in_channels, hidden_channels, 3, stride=2)
        self.views = nn.ModuleList(
            [
                nn.Conv2d(hidden_channels, hidden_channels, 3, padding=1, bias=False),
                nn.Conv2d(hidden_channels, hidden_channels, 3, padding=1, groups=hidden_channels, bias=False),
                nn.Conv2d(hidden_channels, hidden_channels, 5, padding=2, groups=hidden_channels, bias=False),
            ]
        )
        self.merge = nn.Sequential(
            nn.BatchNorm2d(hidden_channels, momentum=BATCH_NORM_MOMENTUM),
            nn.SiLU(),
            _create_conv(hidden_channels, out_channels),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.reduce(x)
        total = x
        for branch in self.views:
            total = total + branch(x)
        return self.merge(total)


class Ema(nn.Module):
    """Efficient multi-scale attention (Ouyang et al., 2023): two branches give each other spatial weights."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.group_channels = channels // _EMA_GROUP_COUNT
        self.strips = nn.Conv2d(self.group_channels, self.group_channels, 1)
        self.local = nn.Conv2d(self.group_channels, self.group_channels, 3, padding=1)
        self.norm = nn.GroupNorm(self.group_channels, self.group_channels)

    def forward(self, x: Tensor) -> Tensor:
        groups = x.reshape(-1, self.group_channels, x.shape[2], x.shape[3])
        row_gates = self.strips(groups.mean(dim=3, keepdim=True)).sigmoid()
        column_gates = self.strips(groups.mean(dim=2, keepdim=True)).sigmoid()
        gated_branch = self.norm(groups * row_gates * column_gates)
        local_branch = self.local(groups)
        gated_weights = gated_branch.mean(dim=(2, 3), keepdim=True).softmax(dim=1)
        local_weights = local_branch.mean(dim=(2, 3), keepdim=True).softmax(dim=1)
        attention_logits = (gated_weights * local_branch + local_weights * gated_branch).sum(dim=1, keepdim=True)
        return (groups * attention_logits.sigmoid()).reshape(x.shape)


def _create_standard_layer(channels: int) -> nn.Module:
    return _create_conv(channels, channels, 3)


def _create_light_layer(channels: int) -> nn.Module:
    return nn.Sequential(_create_conv(channels, channels, 3, groups=channels), Ema(channels))


class C3(nn.Module):
    """YOLOv5's cross-stage partial block: half the channels pass through bottlenecks, and half bypass them.

    Args:
        in_channels: The input's channel count.
        out_channels: The output's channel count.
        depth: The number of bottlenecks.
        create_layer: Builds a bottleneck's second layer from its channel count.
        has_residual: Whether each bottleneck has a residual connection.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        depth: int = 1,
        create_layer: Callable[[int], nn.Module] = _create_standard_layer,
        has_residual: bool = True,
    ) -> None:
        super().__init__()
        half_channels = out_channels // 2
        self.has_residual = has_residual
        self.through = _create_conv(in_channels, half_channels)
        self.around = _create_conv(in_channels, half_channels)
        self.merge = _create_conv(out_channels, out_channels)
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(_create_conv(half_channels, half_channels), create_layer(half_channels)) for _ in range(depth)
        )

    def forward(self, x: Tensor) -> Tensor:
        y = self.through(x)
        for bottleneck in self.bottlenecks:
            y = y + bottleneck(y) if self.has_residual else bottleneck(y)
        return self.merge(torch.cat((y, self.around(x)), dim=1))


class Sppf(nn.Module):
    """Fast spatial pyramid pooling: concatenates a feature map with three successive 5x5 max pools of it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = _create_conv(channels, channels // 2)
        self.merge = _create_conv(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        feature_maps = [self.narrow(x)]
        for _ in range(_SPPF_POOL_COUNT):
            feature_maps.append(functional.max_pool2d(feature_maps[-1], kernel_size=5, stride=1, padding=2))
        return self.merge(torch.cat(feature_maps, dim=1))


class Dwm(Network):
    """YOLOv5s with the paper's three modifications.

    Args:
        class_count: The number of classes.
        has_dwm_conv: Whether DWMConv replaces the strided convolutions.
        has_ema: Whether the neck uses C3-EMA blocks.
        has_c3_light: Whether the backbone ends in a C3-Light block.
    """

    def __init__(
        self, class_count: int, *, has_dwm_conv: bool = True, has_ema: bool = True, has_c3_light: bool = True
    ) -> None:
        super().__init__()
        create_downsampler = DwmConv if has_dwm_conv else partial(_create_conv, kernel_size=3, stride=2)
        create_neck_block = partial(C3, create_layer=Ema if has_ema else _create_standard_layer, has_residual=False)
        create_last_layer = _create_light_layer if has_c3_light else _create_standard_layer
        self.backbone = nn.ModuleList(
            [
                nn.Sequential(
                    _create_conv(3, 32, 6, stride=2),
                    create_downsampler(32, 64),
                    C3(64, 64),
                    create_downsampler(64, 128),
                    C3(128, 128, depth=2),
                ),
                nn.Sequential(create_downsampler(128, 256), C3(256, 256, depth=3)),
                nn.Sequential(create_downsampler(256, 512), C3(512, 512, create_layer=create_last_layer), Sppf(512)),
            ]
        )
        self.upsample = nn.Upsample(scale_factor=2)
        self.top32 = _create_conv(512, 256)
        self.top16 = nn.Sequential(create_neck_block(512, 256), _create_conv(256, 128))
        self.merge8 = create_neck_block(256, 128)
        self.merge16 = create_neck_block(256, 256)
        self.merge32 = create_neck_block(512, 512)
        self.down16 = create_downsampler(128, 128)
        self.down32 = create_downsampler(256, 256)
        self.head = AnchorHead((128, 256, 512), (8, 16, 32), class_count, _ANCHORS)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        backbone8, backbone16, backbone32 = run_stages(self.backbone, images / 255)
        top_down32 = self.top32(backbone32)
        top_down16 = self.top16(torch.cat((self.upsample(top_down32), backbone16), dim=1))
        neck8 = self.merge8(torch.cat((self.upsample(top_down16), backbone8), dim=1))
        neck16 = self.merge16(torch.cat((self.down16(neck8), top_down16), dim=1))
        neck32 = self.merge32(torch.cat((self.down32(neck16), top_down32), dim=1))
        return self.head((neck8, neck16, neck32))
