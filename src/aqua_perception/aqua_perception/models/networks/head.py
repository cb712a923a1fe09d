"""Detection heads, which decode feature maps to boxes and class logits. Training and export use only `Head`."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_INITIAL_WEIGHT_STD = 0.01
_INITIAL_LOGIT = -5.0  # nearly every cell is background
_INITIAL_LOG_DISTANCE = 0.7
_MAX_LOG_DISTANCE = 6.0
_ANCHORS_PER_CELL = 3


def compute_cell_centers(height: int, width: int, stride: int, device: torch.device) -> Tensor:
    """Return the (x, y) centres (height * width, 2) of a feature map's cells, in input pixels and row-major order."""
    rows, columns = torch.meshgrid(
        torch.arange(height, device=device), torch.arange(width, device=device), indexing="ij"
    )
    return (torch.stack((columns, rows), dim=-1).reshape(-1, 2) + 0.5) * stride


class Head(nn.Module):
    """Maps feature maps to xyxy boxes (N, P, 4) in input pixels and class logits (N, P, classes), for P predictions.

    A raw prediction consists of class-agnostic values, followed by one value per class.

    Args:
        in_channels: The channel count of each level's feature map.
        strides: The stride of each level's feature map, in input pixels.
        predictions_per_cell: The number of predictions that each cell of a feature map makes.
        class_agnostic_biases: The initial biases of the class-agnostic values.
        class_biases: The initial biases of the per-class values.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        strides: Sequence[int],
        predictions_per_cell: int,
        class_agnostic_biases: list[float],
        class_biases: list[float],
    ) -> None:
        super().__init__()
        self.strides = tuple(strides)
        self.predictions_per_cell = predictions_per_cell
        self.class_agnostic_value_count = len(class_agnostic_biases)
        biases = torch.tensor(class_agnostic_biases + class_biases).repeat(predictions_per_cell)
        self.outputs = nn.ModuleList()
        for channels in in_channels:
            output_layer = nn.Conv2d(channels, len(biases), 1)
            nn.init.normal_(output_layer.weight, std=_INITIAL_WEIGHT_STD)
            output_layer.bias = nn.Parameter(biases.clone())
            self.outputs.append(output_layer)

    def forward(self, feature_maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        boxes = []
        logits = []
        for level, (features, output_layer) in enumerate(zip(feature_maps, self.outputs, strict=True)):
            # Half precision cannot represent pixel coordinates, so decoding is always in float32.
            raw_predictions = output_layer(features).permute(0, 2, 3, 1).flatten(1, 2).float()
            centers = compute_cell_centers(features.shape[2], features.shape[3], self.strides[level], features.device)
            level_boxes, level_logits = self.decode_level(raw_predictions, centers, level)
            boxes.append(level_boxes)
            logits.append(level_logits)
        return torch.cat(boxes, dim=1), torch.cat(logits, dim=1)

    def decode_level(self, raw_predictions: Tensor, centers: Tensor, level: int) -> tuple[Tensor, Tensor]:
        """Decode the predictions of one feature map.

        Args:
            raw_predictions: The output layer's values (N, cells, channels).
            centers: The (x, y) centres of the cells (cells, 2), in input pixels.
            level: The index of the feature map.

        Returns:
            The xyxy boxes (N, P, 4) in input pixels, and the class logits (N, P, classes).
        """
        raise NotImplementedError

    def compute_prediction_centers(self, image_side: int, device: torch.device) -> Tensor:
        """Return the (x, y) cell centre (P, 2) of each prediction, for a square input of `image_side` pixels."""
        level_centers = [
            compute_cell_centers(image_side // stride, image_side // stride, stride, device) for stride in self.strides
        ]
        return torch.cat(level_centers).repeat_interleave(self.predictions_per_cell, dim=0)


class DistanceHead(Head):
    """An anchor-free head: each cell predicts the logarithm of its distance, in strides, to the four box edges."""

    def __init__(self, in_channels: Sequence[int], strides: Sequence[int], class_count: int) -> None:
        super().__init__(
            in_channels,
            strides,
            predictions_per_cell=1,
            class_agnostic_biases=[_INITIAL_LOG_DISTANCE] * 4,
            class_biases=[_INITIAL_LOGIT] * class_count,
        )

    def decode_level(self, raw_predictions: Tensor, centers: Tensor, level: int) -> tuple[Tensor, Tensor]:
        distances = raw_predictions[..., :4].clamp(max=_MAX_LOG_DISTANCE).exp() * self.strides[level]
        boxes = torch.cat((centers - distances[..., :2], centers + distances[..., 2:]), dim=-1)
        return boxes, raw_predictions[..., 4:]


class AnchorHead(Head):
    """The YOLO head of both papers: each cell offsets and scales three anchors.

    A score is the product of the objectness and the class probability.

    Args:
        in_channels: The channel count of each level's feature map.
        strides: The stride of each level's feature map, in input pixels.
        class_count: The number of classes.
        anchors: Three (width, height) pairs for each level in turn, in input pixels.
    """

    anchors: Tensor  # (levels, 3, 2)

    def __init__(
        self, in_channels: Sequence[int], strides: Sequence[int], class_count: int, anchors: Sequence[tuple[int, int]]
    ) -> None:
        super().__init__(
            in_channels,
            strides,
            predictions_per_cell=_ANCHORS_PER_CELL,
            class_agnostic_biases=[0, 0, 0, 0, _INITIAL_LOGIT],  # x, y, width, height, objectness
            class_biases=[0.0] * class_count,
        )
        self.register_buffer("anchors", torch.tensor(anchors).float().view(len(strides), _ANCHORS_PER_CELL, 2))

    def decode_level(self, raw_predictions: Tensor, centers: Tensor, level: int) -> tuple[Tensor, Tensor]:
        values = raw_predictions.reshape(raw_predictions.shape[0], raw_predictions.shape[1], _ANCHORS_PER_CELL, -1)
        scales = 2 * values[..., :4].sigmoid()
        box_centers = centers[:, None] + (scales[..., :2] - 1) * self.strides[level]
        half_sizes = scales[..., 2:].square() * self.anchors[level] / 2
        objectness_logits = values[..., 4:5]
        class_logits = values[..., 5:]
        # This equals logit(sigmoid(objectness_logits) * sigmoid(class_logits)).
        logits = objectness_logits - functional.softplus(functional.softplus(objectness_logits) - class_logits)
        boxes = torch.cat((box_centers - half_sizes, box_centers + half_sizes), dim=-1)
        return boxes.flatten(1, 2), logits.flatten(1, 2)


class Network(nn.Module):
    """Maps BGR images (N, 3, H, W) with values 0-255 to the output of its `Head`. H and W are multiples of 32.

    In subclasses, the number at the end of a name is the stride of a feature map.
    """

    backbone: nn.ModuleList
    head: Head


class DistillableNetwork(Network):
    """A network with a `DistanceHead` that exposes its neck's feature maps at strides 8 and 16.

    Attributes:
        neck_channels: The channel counts of those two feature maps.
    """

    neck_channels: tuple[int, int]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        boxes, logits, _, _ = self.predict_with_features(images)
        return boxes, logits

    def predict_with_features(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the boxes and logits of `forward`, then the neck's feature maps at strides 8 and 16."""
        raise NotImplementedError
