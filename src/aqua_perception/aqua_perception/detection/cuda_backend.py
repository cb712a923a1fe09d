"""The PyTorch back end: resizing, restoration, network and box decoding in one CUDA graph."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from aqua_perception.core.frame import Frame
from aqua_perception.core.image_ops import Size, get_resize_steps
from aqua_perception.detection.backend import PADDING_VALUE, BackendInput, get_padded_size
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.models.networks.inference import InferenceNetwork
from aqua_perception.restoration.gpu import (
    ArrayLayout,
    apply_correction,
    create_blank_batch,
    get_array_layout,
    get_upload_arrays,
)
from aqua_perception.restoration.restorer import Restorer
from aqua_perception.utils.cuda_graph import CudaGraphRunner

_MAX_CACHED_GRAPHS = 16


class TorchBackend:
    """A `Backend` that uploads each frame once, as `uint8`, and preprocesses it on the device.

    Frames of one size run as a batch, through a CUDA graph that is captured for that size.

    Args:
        model_path: A `.safetensors` model file.
        input_size: The (width, height) for which the network is warmed up.
        settings: Supplies `precision`. Any value but `float32` selects float16.
        device: `cuda:N`, or `cpu` to run the same operations without a CUDA graph, as a reference.
    """

    def __init__(self, model_path: Path, input_size: Size, settings: DetectorSettings, device: str) -> None:
        is_float32 = settings.precision == "float32"
        self._device = device
        self._get_runner = lru_cache(_MAX_CACHED_GRAPHS)(self._create_runner)
        self._network = InferenceNetwork(model_path).to(device, torch.float32 if is_float32 else torch.float16)
        self._network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.description = f"{device} (CUDA graph, {'f32' if is_float32 else 'f16'})"
        self._warm_up(input_size)

    def __call__(self, inputs: Sequence[BackendInput]) -> list[np.ndarray]:
        """Return each input's predictions (P, 6)."""
        batches: dict[tuple[ArrayLayout, Size], dict[int, list[np.ndarray]]] = defaultdict(dict)
        for index, (frame, size) in enumerate(inputs):
            arrays = get_upload_arrays(frame.get_image_for_size(size), frame.correction)
            batches[get_array_layout(arrays), size][index] = arrays
        predictions_by_index: dict[int, np.ndarray] = {}
        for (layout, size), arrays_by_index in batches.items():
            # Rounding up to a power of two lets a few graphs serve every batch size.
            capacity = 1 << (len(arrays_by_index) - 1).bit_length()
            runner = self._get_runner(layout, size, capacity)
            batch_predictions = runner(list(arrays_by_index.values()))
            predictions_by_index.update(zip(arrays_by_index, batch_predictions, strict=True))
        return [predictions_by_index[index] for index in range(len(inputs))]

    def prepare(self, frame: Frame, size: Size) -> None:
        """Do nothing: all preprocessing runs on the device."""

    def _warm_up(self, input_size: Size) -> None:
        width, height = input_size
        blank_frame = Restorer()(np.zeros((height, width, 3), np.uint8))
        self([(blank_frame, input_size)])

    def _create_runner(self, layout: ArrayLayout, size: Size, capacity: int) -> CudaGraphRunner:
        return CudaGraphRunner(partial(self._predict_batch, size), create_blank_batch(layout, capacity), self._device)

    def _predict_batch(self, size: Size, raw_images: Tensor, *correction: Tensor) -> Tensor:
        """Resize BGR `uint8` images (N, H, W, 3) to `size`, restore and pad them, and return predictions (N, P, 6)."""
        images = raw_images.permute(0, 3, 1, 2).float()
        source_size = (raw_images.shape[2], raw_images.shape[1])
        for step_width, step_height in get_resize_steps(source_size, size):
            images = functional.interpolate(images, (step_height, step_width), mode="bilinear")
        if correction:
            images = apply_correction(images, *correction)
        width, height = size
        padded_width, padded_height = get_padded_size(size)
        images = functional.pad(images, (0, padded_width - width, 0, padded_height - height), value=PADDING_VALUE)
        return self._network(images.permute(0, 2, 3, 1).contiguous())
