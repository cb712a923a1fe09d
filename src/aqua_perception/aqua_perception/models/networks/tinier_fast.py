"""`tinier-fast`: YOLOv4-Tinier's Ghost and CBAM neck, on a truncated MobileNetV4-Conv-S backbone."""

import torch
from torch import Tensor, nn

from aqua_perception.models.networks.blocks import CBAM, Conv, Ghost, run_stages
from aqua_perception.models.networks.head import DistanceHead, DistillableNetwork
from aqua_perception.models.networks.mobilenet import MobileNet


class TinierFast(DistillableNetwork):
    """The fast network for cameras under water. Seabed animals are small, so it has no output at stride 32."""

    neck_channels = (48, 96)

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.backbone = MobileNet(is_full_depth=False)
        self.upsample = nn.Upsample(scale_factor=2)
        self.context = nn.Sequential(CBAM(128), Conv(128, 96))
        self.merge16 = nn.Sequential(Conv(192, 96), Ghost(96, 96))
        self.narrow16 = Conv(96, 48)
        self.merge8 = nn.Sequential(Conv(112, 48), Conv(48, 48, 3))
        self.refine16 = Conv(96, 64, 3)
        self.refine8 = Conv(48, 32, 3)
        self.head = DistanceHead((32, 64), (8, 16), class_count)

    def predict_with_features(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        _, backbone8, backbone16, backbone32 = run_stages(self.backbone, images)
        neck32 = self.context(backbone32)
        neck16 = self.merge16(torch.cat((self.upsample(neck32), backbone16), dim=1))
        neck8 = self.merge8(torch.cat((self.upsample(self.narrow16(neck16)), backbone8), dim=1))
        boxes, logits = self.head((self.refine8(neck8), self.refine16(neck16)))
        return boxes, logits, neck8, neck16
