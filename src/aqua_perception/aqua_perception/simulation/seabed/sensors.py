"""The simulated vehicle's TF, altitude and calibration messages, as nested dictionaries of ROS message fields."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from aqua_perception.mapping.camera_model import CameraModel
from aqua_perception.simulation.seabed.dive import ALTIMETER_MOUNT, CAMERA_MOUNT, compute_vehicle_pose
from aqua_perception.simulation.seabed.routes import VehicleState

_FIXED_FRAME_ID = "odom"

MessageFields = dict[str, Any]


class VehicleFrameIds(NamedTuple):
    """The vehicle's TF frame ids."""

    base: str = "base_link"
    camera: str = "camera_optical"
    altimeter: str = "altimeter"


def build_header(stamp_ns: int, frame_id: str) -> MessageFields:
    """Return the fields of a `Header`."""
    seconds, nanoseconds = divmod(stamp_ns, 10**9)
    return {"stamp": {"sec": seconds, "nanosec": nanoseconds}, "frame_id": frame_id}


def build_static_transforms(stamp_ns: int, frame_ids: VehicleFrameIds) -> MessageFields:
    """Return the fields of the static `TFMessage` that locates the camera and the altimeter on the vehicle."""
    return {
        "transforms": [
            _build_transform(stamp_ns, frame_ids.base, frame_ids.camera, CAMERA_MOUNT),
            _build_transform(stamp_ns, frame_ids.base, frame_ids.altimeter, ALTIMETER_MOUNT),
        ]
    }


def build_sensor_messages(
    stamp_ns: int, frame_ids: VehicleFrameIds, camera_model: CameraModel, odometry: VehicleState, altitude: float
) -> tuple[MessageFields, MessageFields, MessageFields]:
    """Build the messages that accompany one frame.

    Args:
        stamp_ns: The stamp of every message, in nanoseconds.
        frame_ids: The vehicle's TF frame ids.
        camera_model: The camera's calibration.
        odometry: The vehicle's estimated state in the `odom` frame.
        altitude: The altimeter's reading, in metres.

    Returns:
        The fields of a `TFMessage`, a `Range` and a `CameraInfo`.
    """
    transform = _build_transform(stamp_ns, _FIXED_FRAME_ID, frame_ids.base, compute_vehicle_pose(odometry))
    return (
        {"transforms": [transform]},
        _build_range(stamp_ns, frame_ids.altimeter, altitude),
        _build_camera_info(stamp_ns, frame_ids.camera, camera_model),
    )


def _build_transform(stamp_ns: int, parent_frame_id: str, child_frame_id: str, pose: np.ndarray) -> MessageFields:
    translation = pose[:3, 3].tolist()
    quaternion = Rotation.from_matrix(pose[:3, :3]).as_quat().tolist()
    return {
        "header": build_header(stamp_ns, parent_frame_id),
        "child_frame_id": child_frame_id,
        "transform": {
            "translation": dict(zip("xyz", translation, strict=True)),
            "rotation": dict(zip("xyzw", quaternion, strict=True)),
        },
    }


def _build_range(stamp_ns: int, frame_id: str, altitude: float) -> MessageFields:
    return {
        "header": build_header(stamp_ns, frame_id),
        "range": float(altitude),
        "field_of_view": 0.1,
        "min_range": 0.1,
        "max_range": 50.0,
    }


def _build_camera_info(stamp_ns: int, frame_id: str, camera_model: CameraModel) -> MessageFields:
    width, height = camera_model.size
    projection = np.column_stack((camera_model.matrix, np.zeros(3)))
    return {
        "header": build_header(stamp_ns, frame_id),
        "width": width,
        "height": height,
        "distortion_model": camera_model.distortion_model,
        "k": camera_model.matrix.ravel().tolist(),
        "d": camera_model.distortion.ravel().tolist(),
        "r": np.eye(3).ravel().tolist(),
        "p": projection.ravel().tolist(),
    }
