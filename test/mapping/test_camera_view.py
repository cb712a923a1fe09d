import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from aqua_perception.errors import AquaError
from aqua_perception.mapping.camera_model import CameraModel
from aqua_perception.mapping.camera_view import CameraView
from helpers.fixtures import make_detections
from helpers.moving_camera import CAMERA_MATRIX, PINHOLE, make_downward_view

CAMERA_MODELS = {
    "pinhole": PINHOLE,
    "barrel": CameraModel((640, 480), CAMERA_MATRIX, np.array((-0.3, 0.1, 0.002, -0.001, 0))),
    "fisheye": CameraModel((640, 480), CAMERA_MATRIX, np.array((0.05, -0.01, 0, 0)), "equidistant"),
    "flat port": CameraModel((640, 480), CAMERA_MATRIX, np.array((-0.1, 0, 0, 0)), water_index=1.34),
}


@pytest.mark.parametrize("name", CAMERA_MODELS)
def test_locate_boxes_inverts_opencv_projection_and_refraction(name, rng):
    camera_model = CAMERA_MODELS[name]
    pose = make_downward_view(5, 3).pose
    pose[:3, :3] = Rotation.from_rotvec(rng.normal(0, 0.2, 3)).as_matrix() @ pose[:3, :3]
    rays = np.column_stack((rng.uniform(-0.3, 0.3, (30, 2)), np.ones(30)))
    directions = rays @ pose[:3, :3].T
    expected_positions = pose[:3, 3] + directions * -2 / directions[:, 2:]

    tangents = np.linalg.norm(rays[:, :2], axis=1, keepdims=True)
    rays[:, :2] *= np.tan(np.arcsin(camera_model.water_index * np.sin(np.arctan(tangents)))) / tangents
    project_points = cv2.fisheye.projectPoints if name == "fisheye" else cv2.projectPoints
    projected, _ = project_points(rays[:, None], np.zeros(3), np.zeros(3), CAMERA_MATRIX, camera_model.distortion)
    pixels = projected[:, 0] + 0.5

    view = CameraView(camera_model, pose, -10)
    assert np.allclose(view.locate_boxes(make_detections(pixels).boxes).positions, expected_positions, atol=1e-3)
    assert np.allclose(view.reproject_pixels(view, pixels), pixels, atol=0.05)


@pytest.mark.parametrize(
    ("fx", "cx", "coefficient", "expected_message"),
    [(1e-300, 320, 0, "fx=1e-300"), (1e300, 320, 0, "fx=1e.300"), (500, 1e7, 0, "cx=1e.07"), (500, 320, 1e7, "1e.07")],
)
def test_out_of_range_calibration_is_rejected(fx, cx, coefficient, expected_message):
    with pytest.raises(AquaError, match=f"{expected_message} is out of range"):
        CameraModel((640, 480), np.array(((fx, 0, cx), (0, 500, 240), (0, 0, 1))), np.full(5, coefficient))


def test_truncated_box_has_the_same_size_and_a_larger_covariance():
    observations = make_downward_view(0).locate_boxes(np.array([(300.0, 230, 350, 250), (0, 230, 50, 250)]))
    assert observations.sizes == pytest.approx([0.2, 0.2])
    central_error, truncated_error = np.sqrt(observations.covariances[:, 0, 0])
    assert 0.01 < central_error < 0.05 < truncated_error


def test_rays_above_the_horizon_or_out_of_range_are_invalid():
    level_view = CameraView(PINHOLE, np.array(((1, 0, 0, 0), (0, 0, 1, 0), (0, -1, 0, 1), (0, 0, 0, 1.0))), 0)
    observations = level_view.locate_boxes(make_detections([(320, 100), (320, 250), (320, 440)]).boxes)
    assert observations.is_valid.tolist() == [False, False, True]


def test_depth_image_overrides_the_seabed_where_it_is_known():
    depth_image = np.full((120, 160), 2, np.float32)
    depth_image[50:70, 70:90] = 1.5
    depth_image[58:62, 78:82] = np.nan
    depth_image[:30] = 0
    view = CameraView.from_depth_image(PINHOLE, make_downward_view(0).pose, depth_image)
    positions = view.locate_boxes(make_detections([(320, 240), (320, 50)]).boxes).positions
    assert positions[:, 2] == pytest.approx([-9.5, -10])


def test_empty_depth_image_gives_no_view():
    assert CameraView.from_depth_image(PINHOLE, make_downward_view(0).pose, np.zeros((120, 160))) is None
