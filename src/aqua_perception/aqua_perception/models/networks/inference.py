"""The inference form of a network, which every back end runs."""

import io
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from aqua_perception.models.exports import INPUT_TENSOR_NAME, OUTPUT_TENSOR_NAME
from aqua_perception.models.networks import load_network
from aqua_perception.models.networks.blocks import Conv

_ONNX_OPSET_VERSION = 17
_TRACE_INPUT_SHAPE = (1, 64, 64, 3)


class InferenceNetwork(nn.Module):
    """The network of the model file at `model_path`, with its batch norms folded and its class scores reduced."""

    def __init__(self, model_path: Path) -> None:
        super().__init__()
        self.network = load_network(model_path)
        for module in list(self.network.modules()):
            if isinstance(module, Conv):
                module.fuse_batch_norm()
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        """Run the network.

        Args:
            images: BGR images (N, H, W, 3) with values 0-255. H and W are multiples of 32.

        Returns:
            Predictions (N, P, 6) before NMS: the xyxy box in input pixels, the highest score and its class ID.
        """
        weight_dtype = next(self.parameters()).dtype
        boxes, logits = self.network(images.to(weight_dtype).permute(0, 3, 1, 2))
        return pack_predictions(boxes, logits)


def pack_predictions(boxes: Tensor, logits: Tensor) -> Tensor:
    """Return rows (N, P, 6) of box, highest score and its class ID, from boxes (N, P, 4) and logits (N, P, classes)."""
    scores = logits.amax(dim=2, keepdim=True).sigmoid()
    class_ids = logits.argmax(dim=2, keepdim=True).float()
    return torch.cat((boxes, scores, class_ids), dim=2)


def convert_to_onnx(model_path: Path) -> bytes:
    """Return a model file's `InferenceNetwork` as serialized ONNX, for one `uint8` image of any height and width."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracing exporter is deprecated, but ten times faster than its successor
        torch.onnx.export(
            InferenceNetwork(model_path),
            (torch.zeros(_TRACE_INPUT_SHAPE, dtype=torch.uint8),),
            buffer,  # type: ignore[arg-type]
            input_names=[INPUT_TENSOR_NAME],
            output_names=[OUTPUT_TENSOR_NAME],
            dynamic_axes={INPUT_TENSOR_NAME: {1: "height", 2: "width"}, OUTPUT_TENSOR_NAME: {1: "count"}},
            opset_version=_ONNX_OPSET_VERSION,
            dynamo=False,
        )
    return buffer.getvalue()
