"""The area of seabed that has been in view."""

import itertools

import numpy as np

from aqua_perception.mapping.camera_view import CameraView

CELL_SIZE = 0.1  # metres
TILE_CELLS = 64  # along each side of a tile
MAX_TILES = 50_000  # two square kilometres
MIN_DENSITY_AREA = 1.0  # square metres; a density over less is not meaningful
_MIN_RELATIVE_MOTION = 0.01  # of a large footprint's extent; a view that has moved less is skipped

Tiles = dict[tuple[int, int], np.ndarray]  # bool cells (y, x), by tile index (x, y)


class Coverage:
    """A sparse grid in which a cell is covered once its centre has been in view."""

    def __init__(self, tiles: Tiles | None = None) -> None:
        self.tiles = tiles or {}
        self._covered_cell_count = sum(int(tile.sum()) for tile in self.tiles.values())
        self._previous_outline = np.zeros((0, 2))

    @property
    def area(self) -> float:
        """The covered area, in square metres."""
        return self._covered_cell_count * CELL_SIZE**2

    @property
    def is_full(self) -> bool:
        """Whether no tile can be added."""
        return len(self.tiles) >= MAX_TILES

    def add_view(self, view: CameraView) -> None:
        """Mark the seabed that is in view and in range as covered."""
        outline, _ = view.intersect_border_rays()
        if self._is_near_previous(outline):
            return
        self._previous_outline = outline
        bounds = view.compute_footprint_bounds()
        if bounds is None:
            return
        first_cell, last_cell = np.floor(np.divide(bounds, CELL_SIZE)).astype(int)
        center_x = (np.arange(first_cell[0], last_cell[0] + 1) + 0.5) * CELL_SIZE
        center_y = (np.arange(first_cell[1], last_cell[1] + 1) + 0.5) * CELL_SIZE
        footprint = view.compute_visibility(center_x, center_y)

        first_x, first_y = (first_cell // TILE_CELLS).tolist()
        last_x, last_y = (last_cell // TILE_CELLS).tolist()
        for tile_index in itertools.product(range(first_x, last_x + 1), range(first_y, last_y + 1)):
            tile_origin = np.multiply(tile_index, TILE_CELLS)
            start = np.maximum(first_cell, tile_origin)
            stop = np.minimum(last_cell + 1, tile_origin + TILE_CELLS)
            new_cells = footprint[_to_slices(start - first_cell, stop - first_cell)]
            if tile_index not in self.tiles:
                if not new_cells.any() or self.is_full:
                    continue
                self.tiles[tile_index] = np.zeros((TILE_CELLS, TILE_CELLS), bool)
            cells = self.tiles[tile_index][_to_slices(start - tile_origin, stop - tile_origin)]
            self._covered_cell_count += int((new_cells & ~cells).sum())
            cells |= new_cells

    def get_local_grid(self, position: np.ndarray, radius_tiles: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the bool cells (y, x) of the existing tiles near `position`, and their origin (x, y) in metres."""
        center_x, center_y = np.floor(position[:2] / (CELL_SIZE * TILE_CELLS)).astype(int).tolist()
        offsets = range(-radius_tiles, radius_tiles + 1)
        nearby = [(center_x + offset_x, center_y + offset_y) for offset_x in offsets for offset_y in offsets]
        tile_indices = np.array([index for index in nearby if index in self.tiles] or [(center_x, center_y)])
        first_index = tile_indices.min(0)
        cells = np.zeros((tile_indices.max(0) - first_index + 1)[::-1] * TILE_CELLS, bool)
        for index in tile_indices:
            start = (index - first_index) * TILE_CELLS
            cells[_to_slices(start, start + TILE_CELLS)] = self.tiles.get(tuple(index), False)
        return cells, first_index * TILE_CELLS * CELL_SIZE

    def _is_near_previous(self, outline: np.ndarray) -> bool:
        previous = self._previous_outline
        min_motion = max(CELL_SIZE / 2, _MIN_RELATIVE_MOTION * np.ptp(outline, axis=0).max())
        return outline.shape == previous.shape and np.abs(outline - previous).max() < min_motion


def _to_slices(start: np.ndarray, stop: np.ndarray) -> tuple[slice, slice]:
    return slice(start[1], stop[1]), slice(start[0], stop[0])
