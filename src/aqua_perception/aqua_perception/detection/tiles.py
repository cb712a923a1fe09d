"""Splits a large frame into overlapping tiles, so that small objects are detected at full resolution."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aqua_perception.core.box_ops import get_box_sizes
from aqua_perception.core.image_ops import Size, fit_size_any_orientation

# Lengths are in the network's input pixels.
_MAX_OBJECT_LENGTH = 192  # an object up to this long is complete in some tile; a longer one is left to a coarser level
_EDGE_MARGIN = 3  # a box this close to a tile's edge counts as truncated
_TILE_OVERLAP = _MAX_OBJECT_LENGTH + 4 * _EDGE_MARGIN
_MAX_TILE_SIDE = 1536

_LEVEL_SCALE_FACTOR = 3
# A level is used only if its resolution exceeds that of the untiled frame by more than these factors.
_MIN_FULL_RESOLUTION_GAIN = 2.05  # so that 720p is not tiled
_MIN_COARSE_LEVEL_GAIN = 1.5


class Tile(NamedTuple):
    """A region of a frame.

    Attributes:
        window: The region's (left, top, right, bottom), in frame pixels.
        size: The (width, height) to which the region is resized for the network.
    """

    window: tuple[int, int, int, int]
    size: Size

    def crop_image(self, image: np.ndarray) -> np.ndarray:
        """Return the tile's region of the full-resolution `image` (H, W, 3), as a view."""
        left, top, right, bottom = self.window
        return image[top:bottom, left:right]

    def get_valid_box_mask(self, boxes: np.ndarray, frame_size: Size) -> np.ndarray:
        """Return a mask (N,) of the boxes that are small enough for this tile's level and not truncated by its edges.

        Args:
            boxes: The xyxy boxes (N, 4) detected in this tile, in frame pixels.
            frame_size: The frame's (width, height). An edge that the tile shares with the frame truncates nothing.
        """
        left, _, right, _ = self.window
        downscale = (right - left) / self.size[0]
        window = np.array(self.window)
        is_interior_edge = window != (0, 0, *frame_size)
        is_near_edge = np.abs(boxes - window) < _EDGE_MARGIN * downscale
        is_truncated = (is_near_edge & is_interior_edge).any(axis=1)
        is_small = get_box_sizes(boxes).max(axis=1, initial=0) <= _MAX_OBJECT_LENGTH * downscale
        return is_small & ~is_truncated


def generate_tiles(frame_size: Size, input_size: Size) -> Iterator[Tile]:
    """Yield tiles at full resolution, then at coarser levels, as long as they are much finer than the untiled frame.

    Args:
        frame_size: The frame's (width, height).
        input_size: The (width, height) within which the untiled frame is fitted for the network.
    """
    frame_width, frame_height = frame_size
    frame_downscale = max(frame_size) / max(fit_size_any_orientation(frame_size, input_size))
    downscale = 1
    min_gain = _MIN_FULL_RESOLUTION_GAIN
    while downscale * min_gain < frame_downscale:
        column_intervals = _split_axis(frame_width, downscale)
        row_intervals = _split_axis(frame_height, downscale)
        for (left, right), (top, bottom) in itertools.product(column_intervals, row_intervals):
            width = max(1, (right - left) // downscale)
            height = max(1, (bottom - top) // downscale)
            yield Tile((left, top, right, bottom), (width, height))
        downscale *= _LEVEL_SCALE_FACTOR
        min_gain = _MIN_COARSE_LEVEL_GAIN


def _split_axis(axis_length: int, downscale: int) -> list[tuple[int, int]]:
    """Cover an axis with overlapping (start, end) intervals. They have one length, since each shape is compiled."""
    overlap = _TILE_OVERLAP * downscale
    max_tile_length = _MAX_TILE_SIDE * downscale
    tile_count = max(1, math.ceil((axis_length - overlap) / (max_tile_length - overlap)))
    tile_length = math.ceil((axis_length + (tile_count - 1) * overlap) / tile_count)
    starts = np.linspace(0, axis_length - tile_length, tile_count).round().astype(int).tolist()
    return [(start, start + tile_length) for start in starts]
