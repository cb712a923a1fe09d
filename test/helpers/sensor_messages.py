"""Sensor messages as a bag reader deserializes them: plain objects with the message's fields."""

from types import SimpleNamespace

import numpy as np

from helpers.moving_camera import CAMERA_MATRIX


def make_header(frame_id, stamp):
    return SimpleNamespace(frame_id=frame_id, stamp=SimpleNamespace(sec=stamp, nanosec=0))


def make_tf_message(parent, child, stamp=0, translation=(0, 0, 0), quaternion=(0, 0, 0, 1)):
    transform = SimpleNamespace(
        translation=SimpleNamespace(**dict(zip("xyz", translation, strict=True))),
        rotation=SimpleNamespace(**dict(zip("xyzw", quaternion, strict=True))),
    )
    stamped = SimpleNamespace(header=make_header(parent, stamp), child_frame_id=child, transform=transform)
    return SimpleNamespace(transforms=[stamped])


def make_camera_info():
    return SimpleNamespace(
        header=make_header("camera", 0),
        width=640,
        height=480,
        distortion_model="plumb_bob",
        d=np.zeros(5),
        k=CAMERA_MATRIX.ravel(),
        r=np.eye(3).ravel(),
        p=np.column_stack((CAMERA_MATRIX, np.zeros(3))).ravel(),
        binning_x=0,
        binning_y=0,
        roi=SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0, do_rectify=False),
    )
