"""Seabed points are projected as `sensor_msgs/CameraInfo` defines, and must be located where they were."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from aqua_perception.counting.settings import CounterSettings
from aqua_perception.sensors.localization_error import LocalizationError
from aqua_perception.sensors.localizer import Localizer
from helpers.fixtures import make_detections
from helpers.moving_camera import CAMERA_MATRIX
from helpers.sensor_messages import make_camera_info, make_header, make_tf_message

SEABED_Z = 2.0
POINTS = np.array(((0.0, 0.0, SEABED_Z), (0.3, -0.2, SEABED_Z), (0.5, 0.3, SEABED_Z)))  # in the camera's TF frame
RECTIFICATION = Rotation.from_rotvec((0.03, -0.05, 0.02)).as_matrix()
RECTIFIED_MATRIX = np.array(((450.0, 0, 330), (0, 450, 235), (0, 0, 1)))
BARREL = np.array((-0.25, 0.06, 0, 0, 0))
FISHEYE = [0.05, -0.01, 0.002, 0.001]


def make_info(**fields):
    return SimpleNamespace(**vars(make_camera_info()) | fields)


def make_stereo_info(camera_position=(0, 0, 0), **fields):
    projection = RECTIFIED_MATRIX @ np.column_stack((np.eye(3), np.negative(camera_position)))
    return make_info(**{"d": BARREL, "r": RECTIFICATION.ravel(), "p": projection.ravel(), **fields})


def make_roi(x_offset, y_offset, width, height, do_rectify):
    return SimpleNamespace(x_offset=x_offset, y_offset=y_offset, width=width, height=height, do_rectify=do_rectify)


def project_points(points, matrix, distortion=None):
    return cv2.projectPoints(points, np.zeros(3), np.zeros(3), matrix, distortion)[0][:, 0] + 0.5


def locate_pixels(infos, pixels, frame_id="camera", image_size=None, stamp=0, rectified=False):
    localizer = Localizer("camera_info", "altitude")
    localizer.tf_buffer.add_message(make_tf_message("odom", frame_id), is_static=True)
    for info in infos:
        localizer.calibration_source.add_message(info)
    view = localizer.locate_camera(frame_id, stamp, image_size, CounterSettings(seabed_z=SEABED_Z, rectified=rectified))
    return view.locate_boxes(make_detections(pixels).boxes).positions


def test_raw_image_of_the_first_camera_is_not_rotated():
    pixels = project_points(POINTS, CAMERA_MATRIX, BARREL)
    assert np.allclose(locate_pixels([make_stereo_info()], pixels), POINTS, atol=1e-3)


def test_rectified_image_of_the_first_camera_is_rotated_by_r():
    pixels = project_points(POINTS @ RECTIFICATION.T, RECTIFIED_MATRIX)
    assert np.allclose(locate_pixels([make_stereo_info()], pixels, rectified=True), POINTS, atol=1e-3)


@pytest.mark.parametrize("camera_position", [(0.2, 0, 0), (0, 0.1, 0)], ids=["Tx", "Ty"])
def test_second_camera_is_offset_from_the_frame_of_the_first(camera_position):
    info = make_stereo_info(camera_position)
    projected = np.column_stack((POINTS, np.ones(len(POINTS)))) @ info.p.reshape(3, 4).T
    rectified_pixels = projected[:, :2] / projected[:, 2:] + 0.5
    raw_pixels = project_points((POINTS - camera_position) @ RECTIFICATION, CAMERA_MATRIX, BARREL)
    assert np.allclose(locate_pixels([info], rectified_pixels, "left_optical", rectified=True), POINTS, atol=1e-3)
    assert np.allclose(locate_pixels([info], raw_pixels, "left_optical"), POINTS, atol=1e-3)


@pytest.mark.parametrize("frame_id", ["zed_right_camera_optical_frame", "camera_infra2_optical_frame"])
def test_baseline_is_not_added_to_the_second_cameras_own_frame(frame_id):
    pixels = project_points(POINTS @ RECTIFICATION.T, RECTIFIED_MATRIX)
    positions = locate_pixels([make_stereo_info((0.2, 0, 0))], pixels, frame_id, rectified=True)
    assert np.allclose(positions, POINTS, atol=1e-3)


@pytest.mark.parametrize("binning", [(1, 1), (2, 2), (4, 1)])
def test_do_rectify_selects_the_rectangle_inscribed_in_the_rectified_window(binning):
    roi = make_roi(280, 120, 320, 300, do_rectify=True)
    info = make_stereo_info(roi=roi, r=np.eye(3).ravel(), binning_x=binning[0], binning_y=binning[1])
    raw_x, raw_y = cv2.initUndistortRectifyMap(CAMERA_MATRIX, BARREL, None, RECTIFIED_MATRIX, (640, 480), cv2.CV_32F)
    rows, columns = np.nonzero((raw_x > 279.5) & (raw_x < 599.5) & (raw_y > 119.5) & (raw_y < 419.5))
    left = max(columns[rows == row].min() for row in range(150, 380))
    top = max(rows[columns == column].min() for column in range(300, 580))
    pixels = (project_points(POINTS, RECTIFIED_MATRIX) - (left, top)) / binning
    assert np.allclose(locate_pixels([info], pixels, rectified=True), POINTS, atol=0.005)


@pytest.mark.parametrize("do_rectify", [False, True])
def test_rectified_image_with_the_size_of_the_raw_window_has_its_offset(do_rectify):
    info = make_stereo_info(roi=make_roi(280, 120, 320, 300, do_rectify))
    pixels = project_points(POINTS @ RECTIFICATION.T, RECTIFIED_MATRIX) - (280, 120)
    assert np.allclose(locate_pixels([info], pixels, image_size=(320, 300), rectified=True), POINTS, atol=1e-3)


def test_image_uses_the_camera_info_of_its_own_time():
    infos = [make_info(header=make_header("camera", stamp), binning_x=stamp, binning_y=stamp) for stamp in (1, 2, 3)]
    assert np.allclose(locate_pixels(infos, project_points(POINTS, CAMERA_MATRIX) / 2, stamp=2), POINTS, atol=1e-3)


@pytest.mark.parametrize(
    ("coefficients", "padded"),
    [([*FISHEYE, 0], FISHEYE), ([*FISHEYE, 0, 0, 0, 0], FISHEYE), ([0.05], [0.05, 0, 0, 0]), ([], [0.0] * 4)],
)
def test_trailing_zeros_of_fisheye_coefficients_are_optional(coefficients, padded):
    pixels, _ = cv2.fisheye.projectPoints(POINTS[:, None], np.zeros(3), np.zeros(3), CAMERA_MATRIX, np.array(padded))
    info = make_info(distortion_model="equidistant", d=np.array(coefficients))
    assert np.allclose(locate_pixels([info], pixels[:, 0] + 0.5), POINTS, atol=1e-3)


@pytest.mark.parametrize("count", [2, 4, 6, 8, 20])
def test_trailing_zeros_of_pinhole_coefficients_are_optional(count):
    info = make_info(d=np.pad(BARREL[:2], (0, count - 2)))
    assert np.allclose(locate_pixels([info], project_points(POINTS, CAMERA_MATRIX, BARREL)), POINTS, atol=1e-3)


@pytest.mark.parametrize(
    ("info", "rectified", "expected_error"),
    [
        (make_info(distortion_model="equidistant", d=np.full(5, 0.01)), False, "with 5 coefficients"),
        (make_stereo_info(r=np.ones(9)), True, "not a rotation"),
        (make_stereo_info((120, 0, 0)), True, "baseline"),
        (make_stereo_info(roi=make_roi(5000, 0, 10, 10, do_rectify=True)), True, "outside the rectified image"),
    ],
)
def test_invalid_calibration_is_reported(info, rectified, expected_error):
    with pytest.raises(LocalizationError, match=expected_error):
        locate_pixels([info], [(320, 240)], rectified=rectified)
