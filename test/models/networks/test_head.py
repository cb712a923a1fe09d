import torch

from aqua_perception.models.networks.head import AnchorHead


def test_anchor_head_decodes_with_the_yolov5_formulas():
    torch.manual_seed(0)
    stride = 16
    head = AnchorHead(in_channels=[8], strides=[stride], class_count=2, anchors=[(10, 14), (23, 27), (37, 58)])
    raw_predictions = 3 * torch.randn(1, 1, 21)
    cell_xy = torch.tensor([[2, 1]])

    boxes, logits = head.decode_level(raw_predictions, (cell_xy + 0.5) * stride, level=0)

    probabilities = raw_predictions.view(3, 7).sigmoid()
    top_left = boxes[0, :, :2]
    bottom_right = boxes[0, :, 2:]
    assert torch.allclose((top_left + bottom_right) / 2, (2 * probabilities[:, :2] - 0.5 + cell_xy) * stride)
    assert torch.allclose(bottom_right - top_left, (2 * probabilities[:, 2:4]) ** 2 * head.anchors[0], atol=1e-4)
    assert torch.allclose(logits[0].sigmoid(), probabilities[:, 4:5] * probabilities[:, 5:], atol=1e-6)
