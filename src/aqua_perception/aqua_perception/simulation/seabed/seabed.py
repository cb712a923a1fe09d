"""The top-down texture of a flat seabed. It tiles seamlessly."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from aqua_perception.simulation.seabed.animals import ANIMALS
from aqua_perception.simulation.sprites import generate_noise, render_stone

CELL_SIDE_METERS = 0.4  # a cell holds at most one animal, so animals never occlude each other
_STONES_PER_CELL = 2
_STONE_LOG_SIDE_RANGE = (2.8, 5.6)  # natural logarithm of millimetres: 16 to 270 mm
_RELIEF_OCTAVES = ((90, 0.06), (20, 0.04), (4, 0.03))  # feature size in pixels, and amplitude
_WEED_ABSORPTION = (0.45, 0.25, 0.35)  # BGR
_PIXELS_PER_SHELL_FRAGMENT = 2500


@dataclass(frozen=True)
class SeabedAnimal:
    """An animal that is drawn on the seabed's texture."""

    class_id: int  # index into `ANIMALS`
    outline: np.ndarray  # (N, 2) convex hull, as (x, y) texture pixels

    @property
    def center(self) -> np.ndarray:
        """The centre (x, y) of the outline's bounding box, in texture pixels."""
        return (self.outline.min(axis=0) + self.outline.max(axis=0)) / 2


class Seabed:
    """Sand, stones, shell fragments and animals on a grid of square cells.

    Args:
        rng: The random number generator.
        column_count: Number of cells from west to east.
        row_count: Number of cells from north to south.
        occupancy: Fraction of the cells that hold an animal.
        mm_per_pixel: Resolution of the texture.
        origin: Position (x, y) of the texture's top left corner in the fixed frame, in metres.

    Attributes:
        texture: (H, W, 3) uint8 BGR image, with north at the top.
        texture_to_world: (3, 3) transform from texture pixels to (x, y) metres in the fixed frame.
        animals: The animals. An index into this list is the animal's ground-truth id.
        animal_centers: (N, 2) centres of the animals, in texture pixels.
        places: (N, 2) centres of the animals, in metres in the fixed frame.
    """

    def __init__(
        self,
        rng: Generator,
        column_count: int = 6,
        row_count: int = 8,
        occupancy: float = 0.6,
        mm_per_pixel: int = 1,
        origin: Sequence[float] | np.ndarray = (0, 0),
    ) -> None:
        self._column_count = column_count
        self._cell_count = column_count * row_count
        self._mm_per_pixel = mm_per_pixel
        self._cell_side = round(1000 * CELL_SIDE_METERS) // mm_per_pixel

        self.texture = _render_sand(rng, row_count * self._cell_side, column_count * self._cell_side)
        self._draw_stones(rng)
        self.animals = self._draw_animals(rng, occupancy)

        meters_per_pixel = mm_per_pixel / 1000
        self.texture_to_world = np.array(
            (
                (meters_per_pixel, 0, origin[0]),
                (0, -meters_per_pixel, origin[1]),
                (0, 0, 1),
            )
        )
        self.animal_centers = np.array([animal.center for animal in self.animals])
        self.animal_positions = self.animal_centers * (meters_per_pixel, -meters_per_pixel) + origin

    def _draw_stones(self, rng: Generator) -> None:
        texture_size = np.array(self.texture.shape[1::-1])
        sides_mm = np.exp(rng.uniform(*_STONE_LOG_SIDE_RANGE, self._cell_count * _STONES_PER_CELL)).astype(int)
        for side in sides_mm // self._mm_per_pixel:
            stone = render_stone(rng, side)
            stone.draw_on(self.texture, rng.integers(0, texture_size - side))

    def _draw_animals(self, rng: Generator, occupancy: float) -> list[SeabedAnimal]:
        """Draw one animal in each of a random subset of the cells, cycling through the classes."""
        models = list(ANIMALS.values())
        cell_indices = rng.permutation(self._cell_count)[: round(self._cell_count * occupancy)]
        animals = []
        for animal_index, cell_index in enumerate(cell_indices):
            class_id = animal_index % len(models)
            model = models[class_id]
            side = int(rng.integers(*model.side_range_mm)) // self._mm_per_pixel
            sprite = model.render(rng, side)
            row, column = divmod(cell_index, self._column_count)
            top_left = np.array((column, row)) * self._cell_side + rng.integers(0, self._cell_side - side, 2)
            animals.append(SeabedAnimal(class_id, sprite.draw_on(self.texture, top_left)))
        return animals


def _render_sand(rng: Generator, height: int, width: int) -> np.ndarray:
    """Return a (height, width, 3) BGR texture of sand with weed and shell fragments."""
    # The large features are computed for one quadrant, at half resolution.
    quadrant_height = height // 4
    quadrant_width = width // 4
    shape = (quadrant_height, quadrant_width)
    octaves = [amplitude * generate_noise(rng, shape, feature_size) for feature_size, amplitude in _RELIEF_OCTAVES]
    relief = 1 + np.sum(octaves, axis=0)
    weed_cover = (generate_noise(rng, shape, 50) + 0.6 * generate_noise(rng, shape, 5) - 0.9).clip(0, 1)
    sand_color = rng.uniform(0.85, 1.1) * rng.uniform((115, 145, 160), (140, 160, 180))
    quadrant = (relief[..., None] * sand_color * (1 - weed_cover[..., None] * _WEED_ABSORPTION)).astype(np.uint8)

    # Mirroring the quadrant makes opposite edges match.
    mirrored = cv2.copyMakeBorder(quadrant, 0, quadrant_height, 0, quadrant_width, cv2.BORDER_REFLECT)
    sand = cv2.resize(mirrored, (width, height))

    grain = cv2.resize(rng.integers(205, 256, (height // 2, width // 2), np.uint8), (width, height))
    mean_grain_level = 230
    sand = cv2.multiply(sand, cv2.cvtColor(grain, cv2.COLOR_GRAY2BGR), scale=1 / mean_grain_level)
    _draw_shell_fragments(rng, sand, sand_color)
    return sand


def _draw_shell_fragments(rng: Generator, sand: np.ndarray, sand_color: np.ndarray) -> None:
    """Draw small ellipses, darker or lighter than `sand_color`, on `sand` in place."""
    height, width = sand.shape[:2]
    fragment_count = height * width // _PIXELS_PER_SHELL_FRAGMENT
    fragments = rng.uniform((0, 0, 1, 1, 0, 0.5), (width, height, 7, 4, 180, 1.5), (fragment_count, 6))
    for x, y, half_length, half_width, angle_degrees, brightness in fragments.tolist():
        ellipse = ((x, y), (2 * half_length, 2 * half_width), angle_degrees)
        cv2.ellipse(sand, ellipse, (sand_color * brightness).tolist(), cv2.FILLED, cv2.LINE_AA)
