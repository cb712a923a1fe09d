import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from aqua_perception.mapping.camera_model import CameraModel
from aqua_perception.mapping.camera_view import MAX_RANGE, CameraView
from aqua_perception.mapping.coverage import CELL_SIZE, Coverage
from helpers.moving_camera import CAMERA_MATRIX, PINHOLE

WIDE_MATRIX = np.array(((286.0, 0, 423.5), (0, 286, 401.8), (0, 0, 1)))
CAMERA_MODELS = {
    "pinhole": PINHOLE,
    "barrel": CameraModel((800, 600), CAMERA_MATRIX, np.array((-0.33, 0.1, 0.0025, -0.0008, 0))),
    "pincushion": CameraModel((640, 480), CAMERA_MATRIX, np.array((0.2, 0, 0, 0, 0))),
    "rational": CameraModel((848, 800), WIDE_MATRIX, np.array((0.5, 0.02, 0, 0, 0, 0.7, 0.05, 0))),
    "fisheye": CameraModel((848, 800), WIDE_MATRIX, np.array((-0.009, 0.046, -0.043, 0.008)), "equidistant"),
    "off-centre crop": CameraModel((200, 150), CAMERA_MATRIX),
}


def make_view(camera_model, rotation, position):
    pose = np.eye(4)
    pose[:3, :3] = rotation.as_matrix()
    pose[:3, 3] = position
    return CameraView(camera_model, pose, 0.0)


def project_seabed_cells(view):
    """Return the area of the cells in range that OpenCV projects into the image."""
    model = view.camera_model
    centers = np.arange(-MAX_RANGE, MAX_RANGE, CELL_SIZE) + CELL_SIZE / 2
    points = np.stack(np.meshgrid(centers, centers, 0), -1).reshape(-1, 3)
    rays = (points - view.position) @ view.pose[:3, :3]
    rays = rays[(np.linalg.norm(rays, axis=1) < MAX_RANGE) & (rays[:, 2] > 0)]
    if not len(rays):
        return 0
    project_points = cv2.fisheye.projectPoints if model.distortion_model == "equidistant" else cv2.projectPoints
    pixels = project_points(rays[:, None], np.zeros(3), np.zeros(3), model.matrix, model.distortion)[0][:, 0] + 0.5
    return ((pixels > 0) & (pixels < model.size)).all(1).sum() * CELL_SIZE**2


@pytest.mark.parametrize("name", CAMERA_MODELS)
@pytest.mark.parametrize("tilt_degrees", [0, 45, 75, 90, 110, 180])
def test_covered_area_equals_the_projected_area(name, tilt_degrees):
    rng = np.random.default_rng(tilt_degrees)
    angles = (rng.uniform(0, 360), 180 + tilt_degrees, rng.uniform(0, 360))
    view = make_view(CAMERA_MODELS[name], Rotation.from_euler("ZXZ", angles, degrees=True), (0, 0, rng.uniform(1, 4)))
    coverage = Coverage()
    coverage.add_view(view)
    assert coverage.area == pytest.approx(project_seabed_cells(view), rel=0.02, abs=0.03)


def test_polynomial_that_folds_back_covers_only_its_invertible_disc():
    camera_model = CameraModel((848, 800), WIDE_MATRIX, np.array((-1 / 3, 0, 0, 0, 0)))  # folds at 45 degrees
    view = make_view(camera_model, Rotation.from_euler("x", np.pi), (0, 0, 2))
    coverage = Coverage()
    coverage.add_view(view)
    assert 0.7 * np.pi * 2**2 < coverage.area < np.pi * 2**2
    assert view.locate_boxes(np.array([(400.0, 400, 440, 440), (0, 0, 40, 40)])).is_valid.tolist() == [True, False]


@pytest.mark.parametrize("altitude", [0, MAX_RANGE, 50])
def test_seabed_out_of_range_is_not_covered(altitude):
    coverage = Coverage()
    coverage.add_view(make_view(PINHOLE, Rotation.from_euler("x", np.pi), (0, 0, altitude)))
    assert coverage.area == 0


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_footprints_are_counted_once_at_any_pose(seed):
    rng = np.random.default_rng(seed)
    heading = Rotation.from_euler("z", rng.uniform(0, 7))
    origin = np.append(rng.normal(0, 1e5, 2), 0)
    camera_model = CameraModel((600, 400), np.array(((400.0, 0, 299.5), (0, 400, 199.5), (0, 0, 1))))  # sees 3 x 2 m
    coverage = Coverage()
    for x in (*np.arange(0, 12.1, 0.5), 3):
        position = origin + heading.apply((x + 1.5, 1, 2))
        coverage.add_view(make_view(camera_model, heading * Rotation.from_euler("x", np.pi), position))
    assert coverage.area == pytest.approx(30, rel=0.02)

    cells, grid_origin = coverage.get_local_grid(origin, 8)
    assert cells.sum() == round(100 * coverage.area)
    centroid = grid_origin + (np.argwhere(cells.T).mean(0) + 0.5) / 10
    assert np.allclose(centroid, (origin + heading.apply((7.5, 1, 0)))[:2], atol=0.1)
