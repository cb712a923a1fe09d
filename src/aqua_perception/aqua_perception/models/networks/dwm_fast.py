"""`dwm-fast`: a top-down neck with YOLO-DWM's pooling pyramid, on the full MobileNetV4-Conv-S backbone."""

import torch
from torch import Tensor, nn

from aqua_perception.models.networks.blocks import Conv, run_stages
from aqua_perception.models.networks.dwm import Sppf
from aqua_perception.models.networks.head import DistanceHead, DistillableNetwork
from aqua_perception.models.networks.mobilenet import MobileNet


class DwmFast(DistillableNetwork):
    """The fast network for cameras above water.

    It retains the backbone's last layers: their ImageNet features recognise birds and boats, which composite images
    cannot teach.
    """

    neck_channels = (32, 64)

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.backbone = MobileNet(is_full_depth=True)
        self.upsample = nn.Upsample(scale_factor=2)
        self.context = nn.Sequential(Conv(960, 128), Sppf(128), Conv(128, 96, 3))
        self.merge16 = nn.Sequential(Conv(192, 96), Conv(96, 64, 3))
        self.narrow16 = Conv(64, 32)
        self.merge8 = nn.Sequential(Conv(96, 32), Conv(32, 32, 3))
        self.refine16 = Conv(64, 64, 3)
        self.head = DistanceHead((32, 64, 96), (8, 16, 32), class_count)

    def predict_with_features(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        _, backbone8, backbone16, backbone32 = run_stages(self.backbone, images)
        neck32 = self.context(backbone32)
        neck16 = self.merge16(torch.cat((self.upsample(neck32), backbone16), dim=1))
        neck8 = self.merge8(torch.cat((self.upsample(self.narrow16(neck16)), backbone8), dim=1))
        boxes, logits = self.head((neck8, self.refine16(neck16), neck32))
        return boxes, logits, neck8, neck16
