"""MobileNetV4-Conv-S (Qin et al., 2024), the backbone of the fast networks. ImageNet weights exist for it."""

from torch import nn

from aqua_perception.models.networks.blocks import Conv, InvertedBottleneck


class MobileNet(nn.ModuleList):
    """Four stages, which end at strides 4, 8, 16 and 32 with 32, 64, 96 and 128 channels.

    The first two stages use standard convolutions, because depthwise ones are memory-bound on large feature maps.

    Args:
        is_full_depth: Whether to include the last three blocks, which expand the last stage to 960 channels.
    """

    def __init__(self, is_full_depth: bool) -> None:
        stage32 = nn.Sequential(
            InvertedBottleneck(96, 576, 128, 3, 3, stride=2),
            InvertedBottleneck(128, 512, 128, 5, 5),
            InvertedBottleneck(128, 512, 128, 0, 5),
            InvertedBottleneck(128, 384, 128, 0, 5),
        )
        if is_full_depth:
            stage32.append(InvertedBottleneck(128, 512, 128, 0, 3))
            stage32.append(InvertedBottleneck(128, 512, 128, 0, 3))
            stage32.append(Conv(128, 960))
        stage4 = nn.Sequential(Conv(3, 32, 3, stride=2), Conv(32, 32, 3, stride=2), Conv(32, 32))
        stage8 = nn.Sequential(Conv(32, 96, 3, stride=2), Conv(96, 64))
        stage16 = nn.Sequential(
            InvertedBottleneck(64, 192, 96, 5, 5, stride=2),
            InvertedBottleneck(96, 192, 96, 0, 3),
            InvertedBottleneck(96, 192, 96, 0, 3),
            InvertedBottleneck(96, 192, 96, 0, 3),
            InvertedBottleneck(96, 192, 96, 0, 3),
            InvertedBottleneck(96, 384, 96, 3, 0),
        )
        super().__init__([stage4, stage8, stage16, stage32])
