"""Segmentation of boxed objects with SAM 2.1."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch

from aqua_perception.core.box_ops import get_box_centers, get_box_sizes
from aqua_perception.training.pretrained import load_transformers_model, standardize_images

SAM_REPOSITORY = "facebook/sam2.1-hiera-tiny"
_GRID_SIDE = 4
MAX_WINDOW_COUNT = _GRID_SIDE**2
_CELL_SIDE = 256  # pixels; the grid fills the model's input
_WINDOW_SCALE = 1.4  # the side of a window, relative to the longer side of its box


class ObjectWindow(NamedTuple):
    """A square region of an image, centred on an object."""

    pixels: np.ndarray  # (S, S, 3) uint8 BGR, with S at most 256
    box: np.ndarray  # the object's xyxy box, as fractions of S


class ObjectMask(NamedTuple):
    """The segmentation of an `ObjectWindow`."""

    is_object: np.ndarray  # (S, S) bool
    quality: float  # the model's estimate of the mask's IoU with the object


def extract_window(pixels: np.ndarray, box: np.ndarray) -> ObjectWindow:
    """Return the window around an xyxy `box` of the BGR image `pixels`, whose border is replicated if necessary."""
    half_side = int(np.ceil(_WINDOW_SCALE * get_box_sizes(box).max() / 2))
    side = 2 * half_side
    top_left = get_box_centers(box).round() - half_side
    window = cv2.getRectSubPix(pixels, (side, side), (top_left + (side - 1) / 2).tolist())
    if side > _CELL_SIDE:
        window = cv2.resize(window, (_CELL_SIDE, _CELL_SIDE), interpolation=cv2.INTER_AREA)
    return ObjectWindow(window, (box - np.tile(top_left, 2)) / side)


class Segmenter:
    """Segments 16 windows at a time in one mosaic, because the model's cost does not depend on the image's content.

    Args:
        device: The device on which the model runs.

    Raises:
        AquaError: If the model cannot be downloaded.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._model = load_transformers_model("Sam2Model", SAM_REPOSITORY).to(device).eval()

    def segment_windows(self, windows: Sequence[ObjectWindow]) -> list[ObjectMask]:
        """Return the mask of the object in each of at most `MAX_WINDOW_COUNT` windows."""
        mosaic = np.zeros((_GRID_SIDE * _CELL_SIDE, _GRID_SIDE * _CELL_SIDE, 3), np.uint8)
        boxes = []
        for index, window in enumerate(windows):
            cell = cv2.resize(window.pixels, (_CELL_SIDE, _CELL_SIDE), interpolation=cv2.INTER_CUBIC)
            _get_cell(mosaic, index)[:] = cell
            row, column = divmod(index, _GRID_SIDE)
            boxes.append((window.box + np.array((column, row, column, row))) * _CELL_SIDE)

        mosaic_logits, qualities = self._predict_masks(mosaic, np.array(boxes, np.float32))
        masks = []
        for index, window in enumerate(windows):
            side = len(window.pixels)
            logits = cv2.resize(_get_cell(mosaic_logits[index], index), (side, side), interpolation=cv2.INTER_CUBIC)
            masks.append(ObjectMask(logits > 0, float(qualities[index])))
        return masks

    @torch.inference_mode()
    def _predict_masks(self, mosaic: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mask logits (N, 256, 256) over the whole mosaic, and the qualities (N,), for N xyxy boxes."""
        images = torch.from_numpy(mosaic).to(self._device).permute(2, 0, 1)[None]
        output = self._model(
            pixel_values=standardize_images(images),
            input_boxes=torch.from_numpy(boxes).to(self._device)[None],
            multimask_output=False,
        )
        return output.pred_masks[0, :, 0].cpu().numpy(), output.iou_scores[0, :, 0].cpu().numpy()


def _get_cell(mosaic: np.ndarray, index: int) -> np.ndarray:
    """Return a view of the cell `index`, in row-major order, of a square mosaic of any resolution."""
    side = len(mosaic) // _GRID_SIDE
    row, column = divmod(index, _GRID_SIDE)
    return mosaic[row * side : (row + 1) * side, column * side : (column + 1) * side]
