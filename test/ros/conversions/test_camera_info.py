"""Camera models and depth images from real `sensor_msgs` messages."""

import numpy as np
import pytest
from sensor_msgs.msg import CameraInfo, Image

from aqua_perception.counting.settings import CounterSettings
from aqua_perception.errors import AquaError
from aqua_perception.sensors.camera_info import create_camera_model, decode_depth_image

CAMERA_MATRIX = [500.0, 0, 319.5, 0, 500, 239.5, 0, 0, 1]
PROJECTION_MATRIX = [400.0, 0, 319.5, 0, 0, 400, 239.5, 0, 0, 0, 1, 0]
EXPECTED_RAY = (0.2, 0, 1)


def make_camera_info(**fields):
    return CameraInfo(width=640, height=480, k=CAMERA_MATRIX, **fields)


@pytest.mark.parametrize(
    ("fields", "image_size", "pixel"),
    [({}, None, (420, 240)), ({"binning_x": 2, "binning_y": 2}, None, (210, 120)), ({}, (1280, 960), (840, 480))],
)
def test_camera_model_accounts_for_binning_and_scaling(fields, image_size, pixel):
    camera_model = create_camera_model(make_camera_info(**fields), image_size, CounterSettings())
    assert np.allclose(camera_model.unproject_pixels(np.array([pixel])), EXPECTED_RAY)


def test_camera_model_accounts_for_a_rectified_region_of_interest():
    camera_info = make_camera_info(d=[-0.3, 0, 0, 0, 0], p=PROJECTION_MATRIX)
    camera_info.roi.x_offset = 100
    camera_info.roi.width = 400
    camera_info.roi.height = 480
    camera_model = create_camera_model(camera_info, None, CounterSettings(rectified=True))
    assert np.allclose(camera_model.unproject_pixels(np.array([(300, 240)])), EXPECTED_RAY)


@pytest.mark.parametrize(
    ("camera_info", "image_size", "expected_error"),
    [
        (CameraInfo(), None, "not calibrated"),
        (CameraInfo(width=640, height=480), (640, 480), "not calibrated"),
        (make_camera_info(), (1280, 720), "is for 640x480"),
        (make_camera_info(d=[0.1], distortion_model="fov"), None, "'fov'"),
    ],
)
def test_invalid_camera_info_is_rejected(camera_info, image_size, expected_error):
    with pytest.raises(AquaError, match=expected_error):
        create_camera_model(camera_info, image_size, CounterSettings())


@pytest.mark.parametrize(("encoding", "dtype", "value"), [("16UC1", ">u2", 1500), ("32FC1", "<f4", 1.5)])
def test_depth_image_is_converted_to_meters(encoding, dtype, value):
    padded_rows = np.full((2, 4), value, dtype)
    message = Image(width=3, height=2, step=padded_rows.strides[0], encoding=encoding, is_bigendian=dtype[0] == ">")
    message.data.frombytes(padded_rows.tobytes())
    assert np.allclose(decode_depth_image(message), np.full((2, 3), 1.5))
