"""The polygons that select the monitored part of an image."""

import re
import zlib
from collections.abc import Mapping
from typing import Annotated, Any

import cv2
import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from aqua_perception.core.image_ops import Size

MAX_POLYGONS = 100
MAX_VERTICES = 500
_ASPECT_TOLERANCE = 0.02


def _flatten_coordinates(value: Any) -> Any:
    """Accept a flat list, as a ROS parameter stores it, or x, y pairs in any brackets."""
    if not isinstance(value, str | list | tuple):
        return value
    if any(isinstance(vertex, list | tuple) and len(vertex) != 2 for vertex in value):
        raise ValueError("each vertex must be an x and a y")
    return re.findall(r"[^\s,;()\[\]']+", str(value))


def _validate_polygon(coordinates: list[float]) -> list[float]:
    if len(coordinates) < 6 or len(coordinates) % 2:
        raise ValueError("a polygon needs the x and y of at least three vertices")
    if max(coordinates) <= 1:
        raise ValueError("vertices must be in pixels, not in fractions of the image")
    if cv2.contourArea(_to_vertices(coordinates)) < 1:
        raise ValueError("the polygon has no area; list its vertices in order along the boundary")
    return coordinates


def _to_vertices(coordinates: list[float]) -> np.ndarray:
    return np.array(coordinates, np.float32).reshape(-1, 2)


Polygon = Annotated[
    list[Annotated[float, Field(ge=-1e6, le=1e6)]],
    Field(max_length=2 * MAX_VERTICES),
    BeforeValidator(_flatten_coordinates),
    AfterValidator(_validate_polygon),
]


class Regions:
    """Named ponds, minus the masks. Without ponds, the whole image is one pond with an empty name.

    Vertices are in pixels of `reference_size`, which defaults to the first image size. They are scaled when the
    resolution changes, so that they stay on the same water.
    """

    def __init__(self, ponds: Mapping[str, list[float]], masks: Mapping[str, list[float]]) -> None:
        self._ponds = {name: _to_vertices(coordinates) for name, coordinates in ponds.items()}
        self._masks = [_to_vertices(coordinates) for coordinates in masks.values()]
        self._scale = np.ones(2)  # from the current image to `reference_size`
        self.reference_size: Size | None = None
        self.checksum = zlib.crc32(repr(sorted((*ponds.values(), *masks.values()))).encode())

    @property
    def has_polygons(self) -> bool:
        """Whether any pond or mask is defined."""
        return bool(self._ponds or self._masks)

    def set_image_size(self, size: Size) -> None:
        """Set the (width, height) of the image in which later points are measured."""
        self.reference_size = self.reference_size or size
        self._scale = np.divide(self.reference_size, size)

    def find_pond(self, point: np.ndarray) -> str | None:
        """Return the name of the pond that contains `point` (x, y), or None if the point is not monitored."""
        reference_point = (point * self._scale).tolist()
        if any(cv2.pointPolygonTest(mask, reference_point, False) >= 0 for mask in self._masks):
            return None
        for name, pond in self._ponds.items():
            if cv2.pointPolygonTest(pond, reference_point, False) >= 0:
                return name
        return None if self._ponds else ""

    def contains_points(self, points: np.ndarray) -> np.ndarray:
        """Return an (N,) bool mask of the `points` (N, 2) that are monitored."""
        if not self.has_polygons:
            return np.ones(len(points), bool)
        return np.array([self.find_pond(point) is not None for point in points], bool)

    def rasterize(self, grid_size: Size) -> np.ndarray:
        """Return a bool mask (rows, columns) of the monitored cells of a grid that covers the whole image."""
        cell_centers = np.indices(grid_size).T.reshape(-1, 2) + 0.5
        image_size = np.divide(self.reference_size or grid_size, self._scale)
        return self.contains_points(cell_centers * image_size / grid_size).reshape(grid_size[::-1])

    def describe_mismatch(self) -> str | None:
        """Return why the polygons cannot be applied to the current image, or None if they can."""
        if not self.has_polygons or self.reference_size is None:
            return None
        width, height = self.reference_size
        if abs(self._scale[0] / self._scale[1] - 1) > _ASPECT_TOLERANCE:
            return f"ponds and masks were defined for {width}x{height} images, and the aspect ratio has changed"
        outside_names = [
            name
            for name, pond in self._ponds.items()
            if (pond.min(0) >= self.reference_size).any() or (pond.max(0) <= 0).any()
        ]
        return f"the {width}x{height} image does not contain {', '.join(outside_names)}" if outside_names else None
