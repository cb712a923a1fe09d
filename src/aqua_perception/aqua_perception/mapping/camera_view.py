"""Projects pixels onto the seabed from a known camera pose. Positions are in metres, in the fixed frame."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aqua_perception.core.box_ops import get_box_centers, get_box_sizes
from aqua_perception.mapping.camera_model import CameraModel

MAX_RANGE = 10.0  # metres; farther than a camera resolves animals under water

# Standard deviations of the measurement errors.
_ANGLE_ERROR = 0.008  # radians
_RANGE_ERROR = 0.02  # a fraction of the range
_BOX_ERROR = 0.1  # a fraction of the animal's size
_TRUNCATED_BOX_ERROR = 0.35

_RANGE_CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, 256, endpoint=False)
_UNIT_CIRCLE = np.column_stack((np.cos(_RANGE_CIRCLE_ANGLES), np.sin(_RANGE_CIRCLE_ANGLES)))
_RANGE_CIRCLE_SPACING = MAX_RANGE * float(_RANGE_CIRCLE_ANGLES[1])  # metres

_BORDER_PIXELS = 4  # a box this close to the image's border may be truncated
_BOX_DEPTH_OFFSETS = np.stack(np.meshgrid((-0.2, 0, 0.2), (-0.2, 0, 0.2)), -1).reshape(-1, 2)  # in box sizes
_DEPTH_GRID_STEPS = np.linspace(0.05, 0.95, 12)
_DEPTH_GRID = np.stack(np.meshgrid(_DEPTH_GRID_STEPS, _DEPTH_GRID_STEPS), -1).reshape(-1, 2)  # in image sizes


class Observations(NamedTuple):
    """The seabed positions of N boxes."""

    positions: np.ndarray  # (N, 3)
    covariances: np.ndarray  # (N, 3, 3)
    sizes: np.ndarray  # (N,) the longer side of each box, in metres
    is_valid: np.ndarray  # (N,) false where there is no ray that reaches the seabed within `MAX_RANGE`

    def select_rows(self, rows: np.ndarray) -> "Observations":
        """Return the observations that a mask or an index array selects."""
        return Observations(*(values[rows] for values in self))


@dataclass(frozen=True, eq=False)
class CameraView:
    """A calibrated camera at a known pose above the seabed.

    Attributes:
        camera_model: The intrinsic calibration.
        pose: The transform (4, 4) from the optical frame to the fixed frame.
        seabed_z: The height of the seabed, which is assumed to be level.
        depth_image: Optional depths along the optical axis, in metres, at any resolution; 0 where unknown. They
            override `seabed_z` when boxes are located.
        fixed_frame: The name of the fixed frame, if it is known.
    """

    camera_model: CameraModel
    pose: np.ndarray
    seabed_z: float
    depth_image: np.ndarray | None = None
    fixed_frame: str = ""

    @classmethod
    def from_depth_image(
        cls, camera_model: CameraModel, pose: np.ndarray, depth_image: np.ndarray
    ) -> "CameraView | None":
        """Return the view whose `seabed_z` is the median height in `depth_image`, or None if that has no depths."""
        pixels = _DEPTH_GRID * camera_model.size
        depths = _sample_depths(depth_image, pixels, camera_model)
        heights = pose[2, 3] + depths * (camera_model.unproject_pixels(pixels) @ pose[2, :3])
        heights = heights[depths > 0]
        return cls(camera_model, pose, float(np.median(heights)), depth_image) if len(heights) else None

    @property
    def position(self) -> np.ndarray:
        """The camera's position (3,)."""
        return self.pose[:3, 3]

    @property
    def is_seabed_in_range(self) -> bool:
        """Whether some seabed is in view and within `MAX_RANGE`."""
        return self.compute_footprint_bounds() is not None

    def locate_boxes(self, boxes: np.ndarray) -> Observations:
        """Return the seabed positions of the centres of xyxy `boxes` (N, 4)."""
        centers = get_box_centers(boxes)
        box_sizes = get_box_sizes(boxes)
        is_longer_axis = box_sizes.argmax(1)[:, None] == (0, 1)
        end_points = centers + np.where(is_longer_axis, box_sizes / 2, 0)
        center_rays, end_rays = np.split(self.camera_model.unproject_pixels(np.vstack((centers, end_points))), 2)

        directions = center_rays @ self.pose[:3, :3].T
        depths, is_valid = self._intersect_seabed(directions)
        if self.depth_image is not None:
            measured = _measure_box_depths(self.depth_image, boxes, self.camera_model)
            depths = np.where(measured > 0, measured, depths)
            is_valid = np.where(measured > 0, measured < MAX_RANGE, is_valid)
        is_valid &= self.camera_model.is_calibrated_at(centers)

        offsets = directions * depths[:, None]
        sizes = 2 * np.linalg.norm(end_rays - center_rays, axis=1) * depths
        covariances = self._estimate_covariances(boxes, offsets, sizes)
        return Observations(self.position + offsets, covariances, sizes, is_valid)

    def intersect_border_rays(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the x and y (N, 2) where border rays reach the seabed or `MAX_RANGE`, and a mask of the former."""
        directions = self.camera_model.border_rays @ self.pose[:3, :3].T
        depths, is_valid = self._intersect_seabed(directions)
        return self.position[:2] + directions[:, :2] * depths[:, None], is_valid

    def compute_footprint_bounds(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return a lower and an upper bound (x, y) of the seabed that is in view and in range, if there is any."""
        points, is_valid = self.intersect_border_rays()
        if is_valid.all():
            return points.min(0), points.max(0)
        altitude = abs(self.seabed_z - self.position[2])
        if not 0 < altitude < MAX_RANGE:
            return None
        circle = _UNIT_CIRCLE * np.sqrt(MAX_RANGE**2 - altitude**2)
        is_circle_in_view, _ = self._test_seabed_points(circle[None, :, 0], circle[None, :, 1])
        points = np.vstack((points[is_valid], self.position[:2] + circle[is_circle_in_view[0]]))
        if not len(points):
            return None
        return points.min(0) - _RANGE_CIRCLE_SPACING, points.max(0) + _RANGE_CIRCLE_SPACING

    def compute_visibility(self, grid_x: np.ndarray, grid_y: np.ndarray) -> np.ndarray:
        """Return a bool mask (H, W) of the seabed points at `grid_x` (W,) and `grid_y` (H,) in view and in range."""
        is_in_view, ranges = self._test_seabed_points(
            grid_x[None] - self.position[0], grid_y[:, None] - self.position[1]
        )
        return is_in_view & (ranges < MAX_RANGE)

    def reproject_pixels(self, source_view: "CameraView", pixels: np.ndarray) -> np.ndarray:
        """Return where this view sees the seabed points that `source_view` sees at `pixels` (N, 2)."""
        directions = source_view.camera_model.unproject_pixels(pixels) @ source_view.pose[:3, :3].T
        depths, _ = source_view._intersect_seabed(directions)
        points = source_view.position + directions * depths[:, None]
        return self.camera_model.project_rays((points - self.position) @ self.pose[:3, :3])

    def _test_seabed_points(self, x_offsets: np.ndarray, y_offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return whether seabed points are in view, and their ranges. The 2D offsets from the camera broadcast."""
        x_offsets = x_offsets.astype(np.float32)
        y_offsets = y_offsets.astype(np.float32)
        z_offset = np.float32(self.seabed_z - self.position[2])
        x_axis, y_axis, z_axis = self.pose[:3, :3, None, None].astype(np.float32)  # in the optical frame
        rays = x_axis * x_offsets + (y_axis * y_offsets + z_axis * z_offset)
        ranges = np.sqrt(x_offsets**2 + (y_offsets**2 + z_offset**2))
        return self.camera_model.field_of_view.contains_rays(rays, ranges), ranges

    def _intersect_seabed(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the multiple of each direction that reaches the seabed or `MAX_RANGE`, and a mask of the former."""
        max_depths = MAX_RANGE / np.linalg.norm(directions, axis=1)
        vertical = np.where(directions[:, 2] != 0, directions[:, 2], 1e-12)
        depths = (self.seabed_z - self.position[2]) / vertical
        is_valid = (depths > 0) & (depths < max_depths)
        return np.where(is_valid, depths, max_depths), is_valid

    def _estimate_covariances(self, boxes: np.ndarray, offsets: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        ranges = np.linalg.norm(offsets, axis=1).clip(min=1e-6)
        inner_limits = np.subtract(self.camera_model.size, _BORDER_PIXELS)
        is_truncated = ((boxes[:, :2] < _BORDER_PIXELS) | (boxes[:, 2:] > inner_limits)).any(1)
        box_errors = np.where(is_truncated, _TRUNCATED_BOX_ERROR, _BOX_ERROR) * sizes
        lateral_errors = np.hypot(_ANGLE_ERROR * ranges, box_errors)

        # A ray that grazes the seabed turns a small lateral error into a large error along the ray.
        obliquities = np.linalg.norm(offsets[:, :2], axis=1) / np.abs(offsets[:, 2]).clip(min=0.1 * ranges)
        axial_errors = offsets * np.hypot(_RANGE_ERROR, lateral_errors * obliquities / ranges)[:, None]
        return axial_errors[:, :, None] * axial_errors[:, None] + np.eye(3) * (lateral_errors**2)[:, None, None]


def _measure_box_depths(depth_image: np.ndarray, boxes: np.ndarray, camera_model: CameraModel) -> np.ndarray:
    """Return the median known depth (N,) near each box's centre, or 0 where none is known."""
    pixels = get_box_centers(boxes)[:, None] + _BOX_DEPTH_OFFSETS * get_box_sizes(boxes)[:, None]
    samples = np.sort(_sample_depths(depth_image, pixels, camera_model))  # the unknown zeros come first
    known_counts = (samples > 0).sum(1)
    return samples[np.arange(len(boxes)), -1 - known_counts // 2]


def _sample_depths(depth_image: np.ndarray, pixels: np.ndarray, camera_model: CameraModel) -> np.ndarray:
    depth_size = np.array(depth_image.shape[::-1])
    indices = (pixels * depth_size / camera_model.size).astype(int).clip(0, depth_size - 1)
    return np.nan_to_num(depth_image[indices[..., 1], indices[..., 0]], posinf=0).clip(min=0)
