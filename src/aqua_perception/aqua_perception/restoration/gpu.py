"""The PyTorch implementation of `Correction.apply`, for GPUs."""

from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from aqua_perception.core.correction import Correction
from aqua_perception.core.frame import Frame
from aqua_perception.restoration.restorer import Restorer
from aqua_perception.utils.cuda_graph import CudaGraphRunner

ArrayLayout = tuple[tuple[tuple[int, ...], str], ...]  # the shape and dtype name of each array in a list

_MAX_CACHED_GRAPH_COUNT = 2
_WARM_UP_IMAGE_SHAPE = (64, 64, 3)


def get_upload_arrays(image: np.ndarray, correction: Correction | None) -> list[np.ndarray]:
    """Return `image`, followed by the fields of any `correction` as float32 arguments for `apply_correction`."""
    if correction is None:
        return [image]
    fields = (
        correction.gains,
        correction.background_light,
        correction.compensation,
        correction.tone_table,
        correction.strength,
    )
    return [image, *(np.array(field, np.float32, ndmin=1) for field in fields)]


def get_array_layout(arrays: list[np.ndarray]) -> ArrayLayout:
    """Return the shapes and dtypes of `arrays`. Frames with the same layout can share a CUDA graph."""
    return tuple((array.shape, array.dtype.name) for array in arrays)


def create_blank_batch(layout: ArrayLayout, batch_size: int) -> list[np.ndarray]:
    """Return zero-filled arrays of `layout`, each with a leading axis of `batch_size`."""
    return [np.zeros((batch_size, *shape), dtype) for shape, dtype in layout]


def apply_correction(
    images: Tensor, gains: Tensor, background_light: Tensor, compensation: Tensor, tone_table: Tensor, strength: Tensor
) -> Tensor:
    """Restore a batch of images. All tensors are floating point; `Correction` defines the parameters.

    Args:
        images: BGR images (N, 3, H, W), from 0 to 255.
        gains: Gain maps (N, 2, h, w) of any resolution.
        background_light: Colours (N, 3), from 0 to 1.
        compensation: Weights (N, 3).
        tone_table: Lookup tables (N, 3, 256).
        strength: Blend weights (N, 1).

    Returns:
        The restored BGR images (N, 3, H, W), from 0 to 255.
    """
    blue_green_gain, red_gain = functional.interpolate(gains, images.shape[2:], mode="bilinear").unbind(1)
    channel_gains = torch.stack((blue_green_gain, blue_green_gain, red_gain), dim=1)
    background = (background_light * 255).round()[..., None, None]
    dehazed = torch.addcmul(background, images - background, channel_gains).round().clamp(0, 255)
    green = dehazed[:, 1:2]
    compensated = torch.addcmul(dehazed, 255 - dehazed, green * (compensation[..., None, None] / 255))
    table_indices = compensated.round().long().clamp(0, 255).flatten(2)
    tone_mapped = tone_table.gather(2, table_indices).reshape(images.shape)
    return torch.lerp(images, tone_mapped, strength[..., None, None])


class GpuCorrector:
    """Restores frames at full resolution with PyTorch.

    Args:
        device: `cuda:N`, or `cpu` for tests. The constructor restores one image, so an unusable device raises at once.
    """

    def __init__(self, device: str) -> None:
        self._get_runner = lru_cache(_MAX_CACHED_GRAPH_COUNT)(partial(_create_runner, device))
        warm_up_frame = Restorer()(np.zeros(_WARM_UP_IMAGE_SHAPE, np.uint8))
        self(warm_up_frame)

    def __call__(self, frame: Frame) -> np.ndarray:
        """Return the equivalent of `frame.pixels`, up to rounding, for a frame that has a correction."""
        arrays = get_upload_arrays(frame.raw, frame.correction)
        runner = self._get_runner(get_array_layout(arrays))
        return runner([arrays])[0]


def _create_runner(device: str, layout: ArrayLayout) -> CudaGraphRunner:
    return CudaGraphRunner(_restore_uint8_images, create_blank_batch(layout, 1), device)


def _restore_uint8_images(images: Tensor, *correction: Tensor) -> Tensor:
    """Apply `apply_correction` to channels-last uint8 `images` (N, H, W, 3)."""
    restored = apply_correction(images.permute(0, 3, 1, 2).float(), *correction)
    return restored.round().byte().permute(0, 2, 3, 1).contiguous()
