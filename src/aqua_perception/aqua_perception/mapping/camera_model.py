"""Converts between pixels and rays. Rays are in the optical frame (REP 103): x right, y down, z forward."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from aqua_perception.core.image_ops import Size
from aqua_perception.errors import AquaError
from aqua_perception.mapping.distortion import Distortion, clamp_radii
from aqua_perception.mapping.field_of_view import FieldOfView

_UNIT_CORNERS = np.array(((0, 0), (1, 0), (1, 1), (0, 1)))
_POINTS_PER_EDGE = 32
# (4, _POINTS_PER_EDGE, 2) in image sizes: the top, right, bottom and left edges, clockwise.
EDGE_POINTS = np.linspace(_UNIT_CORNERS, np.roll(_UNIT_CORNERS, -1, 0), _POINTS_PER_EDGE, endpoint=False, axis=1)
_MAX_IMAGE_WIDTHS = 1000  # bounds the focal length and the principal point
_MAX_EXTRAPOLATION = 1.2  # times the radius of the image's corners


@dataclass(frozen=True, eq=False)
class CameraModel:
    """A camera's intrinsic calibration.

    Pixel coordinates are measured from the image's top left corner, as boxes are; OpenCV's are half a pixel less.

    Attributes:
        size: The image's (width, height).
        matrix: The camera matrix (3, 3), in OpenCV's convention.
        distortion: The coefficients of `distortion_model`.
        distortion_model: A name from `sensor_msgs/CameraInfo`.
        water_index: The water's refractive index for a flat port that was calibrated in air, otherwise 1.

    Raises:
        AquaError: If the calibration is missing or out of range.
    """

    size: Size
    matrix: np.ndarray
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(5))
    distortion_model: str = "plumb_bob"
    water_index: float = 1.0
    _lens: Distortion = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._validate_matrix()
        object.__setattr__(self, "_lens", Distortion(self.distortion_model, self.distortion))

    @cached_property
    def border_rays(self) -> np.ndarray:
        """The rays (N, 3) along the image's border, in order."""
        return self.unproject_pixels(EDGE_POINTS.reshape(-1, 2) * self.size)

    @cached_property
    def field_of_view(self) -> FieldOfView:
        """The directions that `border_rays` enclose."""
        return FieldOfView(self.border_rays)

    def is_calibrated_at(self, pixels: np.ndarray) -> np.ndarray:
        """Return an (N,) bool mask of the `pixels` (N, 2) that have a ray. A wide lens's corners may have none."""
        return self._lens.is_invertible(self._normalize_pixels(pixels))

    def unproject_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Return the ray (x, y, 1) in the water through each of `pixels` (N, 2), or the nearest calibrated ray."""
        refracted = _refract_points(self._lens.undistort_points(self._normalize_pixels(pixels)), self.water_index)
        return np.column_stack((refracted, np.ones(len(refracted))))

    def project_rays(self, rays: np.ndarray) -> np.ndarray:
        """Return the pixels (N, 2) of `rays` (N, 3). Rays far outside the view map to points just outside it."""
        normalized = clamp_radii(rays[:, :2] / rays[:, 2:].clip(min=1e-6), self._max_projected_radius)
        distorted = self._lens.distort_points(_refract_points(normalized, 1 / self.water_index))
        return distorted * self.matrix.diagonal()[:2] + self.matrix[:2, 2] + 0.5

    @cached_property
    def _max_projected_radius(self) -> float:
        return _MAX_EXTRAPOLATION * np.linalg.norm(self.border_rays[:, :2], axis=1).max()

    def _normalize_pixels(self, pixels: np.ndarray) -> np.ndarray:
        return (np.reshape(pixels, (-1, 2)) - 0.5 - self.matrix[:2, 2]) / self.matrix.diagonal()[:2]

    def _validate_matrix(self) -> None:
        focal_lengths = {"fx": self.matrix[0, 0], "fy": self.matrix[1, 1]}
        if not np.isfinite(self.matrix).all() or min(*focal_lengths.values(), *self.size) <= 0:
            raise AquaError("the camera is not calibrated: camera_info has no size or focal length")
        upper_limit = max(self.size) * _MAX_IMAGE_WIDTHS
        for name, value in {**focal_lengths, "cx": self.matrix[0, 2], "cy": self.matrix[1, 2]}.items():
            lower_limit = max(self.size) / _MAX_IMAGE_WIDTHS if name in focal_lengths else -upper_limit
            if not lower_limit <= value <= upper_limit:
                raise AquaError(
                    f"camera_info: {name}={value:g} is out of range; expected {lower_limit:g} to {upper_limit:g} "
                    f"pixels for a {self.size[0]}x{self.size[1]} image"
                )


def _refract_points(points: np.ndarray, refractive_index: float) -> np.ndarray:
    """Apply Snell's law to normalized image points (N, 2), at a plane perpendicular to the optical axis."""
    squared_radii = (points**2).sum(1, keepdims=True)
    squared_index = refractive_index**2
    return points / np.sqrt((squared_index + (squared_index - 1) * squared_radii).clip(min=1e-3))
