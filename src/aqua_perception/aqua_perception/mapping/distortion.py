"""The lens distortion models of `sensor_msgs/CameraInfo`, applied to normalized image points (x / z, y / z)."""

from functools import cached_property

import cv2
import numpy as np

from aqua_perception.errors import AquaError

_PINHOLE_MODELS = ("plumb_bob", "rational_polynomial", "")
_PINHOLE_COEFFICIENT_COUNTS = (5, 8, 12, 14)
_FISHEYE_MODELS = ("equidistant", "fisheye")
_FISHEYE_COEFFICIENT_COUNTS = (4,)
_MAX_COEFFICIENT = 1e6
_UNDISTORT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-6)
_IDENTITY = np.eye(3)

# Radians from the optical axis. A normalized point cannot represent 90 degrees or more.
_PROFILE_ANGLES = np.radians(np.linspace(0, 89.5, 512))
_FOLD_MARGIN = 0.98  # of the distorted radius at a fold, where OpenCV's iteration does not converge

_undistort_points = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # OpenCV 5 merged the two


class Distortion:
    """A distortion polynomial, restricted to the angles at which it is invertible.

    A polynomial that was fitted to a wide lens often folds back before it reaches the image's corners.

    Args:
        model_name: The `distortion_model` of a `CameraInfo`.
        coefficients: Its `d`. Trailing zeros may be added or omitted.

    Raises:
        AquaError: If the model is not supported, or a coefficient is out of range.
    """

    def __init__(self, model_name: str, coefficients: np.ndarray) -> None:
        largest = np.abs(coefficients).max(initial=0)
        if not largest <= _MAX_COEFFICIENT:
            raise AquaError(f"camera_info: the distortion coefficient {largest:g} is out of range")
        normalized_name = model_name.strip().lower()
        self._is_fisheye = normalized_name in _FISHEYE_MODELS
        self._is_identity = not self._is_fisheye and largest == 0
        is_known_model = self._is_fisheye or self._is_identity or normalized_name in _PINHOLE_MODELS

        significant = np.trim_zeros(np.asarray(coefficients, float), "b")
        counts = _FISHEYE_COEFFICIENT_COUNTS if self._is_fisheye else _PINHOLE_COEFFICIENT_COUNTS
        if not is_known_model or len(significant) > counts[-1]:
            raise AquaError(
                f"camera_info: the distortion model '{model_name[:40]}' "
                f"with {len(significant)} coefficients is not supported"
            )
        padded_count = min(count for count in counts if count >= len(significant))
        self._coefficients = np.pad(significant, (0, padded_count - len(significant)))

    def distort_points(self, points: np.ndarray) -> np.ndarray:
        """Return the distorted positions of `points` (N, 2), which are first clamped to the invertible region."""
        if self._is_identity or not len(points):
            return points
        angles, _ = self._radial_profile
        return self._apply_polynomial(clamp_radii(points, np.tan(angles[-1])))

    def undistort_points(self, points: np.ndarray) -> np.ndarray:
        """Return the undistorted positions of `points` (N, 2), which are first clamped to the invertible region."""
        if self._is_identity or not len(points):
            return points
        angles, radii = self._radial_profile
        if self._is_fisheye:  # OpenCV's solver returns a sentinel near 90 degrees
            point_radii = np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-9)
            return points * np.tan(np.interp(point_radii, radii, angles)) / point_radii
        clamped = clamp_radii(points, radii[-1])[:, None]
        undistorted = _undistort_points(
            clamped, _IDENTITY, self._coefficients, R=None, P=None, criteria=_UNDISTORT_CRITERIA
        )
        return clamp_radii(undistorted[:, 0], np.tan(angles[-1]))

    def is_invertible(self, points: np.ndarray) -> np.ndarray:
        """Return an (N,) bool mask of the distorted `points` (N, 2) that `undistort_points` does not clamp."""
        if self._is_identity:
            return np.ones(len(points), bool)
        _, radii = self._radial_profile
        return np.linalg.norm(points, axis=1) <= radii[-1]

    @cached_property
    def _radial_profile(self) -> tuple[np.ndarray, np.ndarray]:
        """Angles from the optical axis and their distorted radii, as far as the radii increase."""
        points = np.column_stack((np.tan(_PROFILE_ANGLES), np.zeros_like(_PROFILE_ANGLES)))
        radii = (self._apply_polynomial(points) - self._apply_polynomial(-points))[:, 0] / 2  # without tangential terms
        fold_indices = np.flatnonzero(np.diff(radii) <= 0)
        if not len(fold_indices):
            return _PROFILE_ANGLES, radii
        increasing_radii = radii[: fold_indices[0] + 1]
        count = np.searchsorted(increasing_radii, _FOLD_MARGIN * increasing_radii[-1], "right")
        return _PROFILE_ANGLES[:count], radii[:count]

    def _apply_polynomial(self, points: np.ndarray) -> np.ndarray:
        if self._is_fisheye:
            return cv2.fisheye.distortPoints(points[:, None], _IDENTITY, self._coefficients)[:, 0]
        rays = np.column_stack((points, np.ones(len(points))))
        projected, _ = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), _IDENTITY, self._coefficients)
        return projected[:, 0]


def clamp_radii(points: np.ndarray, max_radius: float) -> np.ndarray:
    """Return `points` (N, 2), with those beyond `max_radius` from the origin moved onto that circle."""
    radii = np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-9)
    return points * (max_radius / radii).clip(max=1)
