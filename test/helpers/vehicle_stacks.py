"""A short transect, and the messages that common vehicle stacks publish for it, as dictionaries of fields."""

import numpy as np
from scipy.spatial.transform import Rotation

from aqua_perception.simulation.seabed.sensors import build_header
from helpers.fixtures import make_detections

SEABED_Z = -12.0
ANIMALS = np.array(((3.3, 5.5, SEABED_Z), (3.9, 5.4, SEABED_Z), (3.5, 6.0, SEABED_Z)))  # east, north and up
IMAGE_SIZE = (160, 120)
FIELD_OF_VIEW = 90
CAMERA_MATRIX = np.array(((80.0, 0, 79.5), (0, 80, 59.5), (0, 0, 1)))
CAMERA_MOUNT = "0.2,0.05,-0.1,0,70,10"

CALIBRATION_YAML = """
image_width: 320
image_height: 240
camera_name: down
camera_matrix: {rows: 3, cols: 3, data: [160, 0, 159.5, 0, 160, 119.5, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [0, 0, 0, 0, 0]}
rectification_matrix: {rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}
projection_matrix: {rows: 3, cols: 4, data: [160, 0, 159.5, 0, 0, 160, 119.5, 0, 0, 0, 1, 0]}
"""


def make_pose(translation=(0, 0, 0), roll=0, pitch=0, yaw=0):
    """Return a transform (4, 4) from metres and degrees."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("ZYX", (yaw, pitch, roll), degrees=True).as_matrix()
    pose[:3, 3] = translation
    return pose


CAMERA_BODY_POSE = make_pose((0.2, 0.05, -0.1), 0, 70, 10)  # `CAMERA_MOUNT`
OPTICAL_ROTATION = make_pose(roll=-90, yaw=-90)
FRD_ROTATION = make_pose(roll=180)
NED_ROTATION = make_pose(roll=180, yaw=90)


def compute_base_pose(seconds):
    """Return the ENU pose of a vehicle that advances, climbs and turns while it is tilted."""
    return make_pose((3 + 0.2 * seconds, 5 + 0.15 * seconds, -10 + 0.1 * seconds), 8, -12, 30 + 10 * seconds)


def compute_beam_length(seconds, sensor_position=(0, 0, 0)):
    """Return the distance to the seabed along the vehicle's downward axis."""
    sensor_pose = compute_base_pose(seconds) @ make_pose(sensor_position)
    return float((sensor_pose[2, 3] - SEABED_Z) / sensor_pose[2, 2])


def detect_animals(seconds, camera_body_pose=CAMERA_BODY_POSE):
    """Return exact detections of `ANIMALS`."""
    camera_pose = compute_base_pose(seconds) @ camera_body_pose @ OPTICAL_ROTATION
    projected = (ANIMALS - camera_pose[:3, 3]) @ camera_pose[:3, :3] @ CAMERA_MATRIX.T
    return make_detections(projected[:, :2] / projected[:, 2:] + 0.5, side=8)


def assert_animal_positions(positions, expected_positions=ANIMALS):
    assert len(positions) == len(expected_positions)
    distances = np.linalg.norm(np.asarray(positions)[:, None] - expected_positions, axis=2)
    assert distances.min(axis=0).max() < 0.01


def build_vector(values, names="xyz"):
    return dict(zip(names, map(float, values), strict=True))


def build_pose(pose):
    quaternion = Rotation.from_matrix(pose[:3, :3]).as_quat()
    return {"position": build_vector(pose[:3, 3]), "orientation": build_vector(quaternion, "xyzw")}


def build_odometry(stamp_ns, frame_id, child_frame_id, pose):
    return {
        "header": build_header(stamp_ns, frame_id),
        "child_frame_id": child_frame_id,
        "pose": {"pose": build_pose(pose), "covariance": np.zeros(36)},
        "twist": {"covariance": np.zeros(36)},
    }


def build_tf(stamp_ns, *links):
    """Return a `TFMessage` with a transform for each parent, child and pose."""
    transforms = []
    for parent, child, pose in links:
        translation, rotation = build_pose(pose).values()
        transform = {"translation": translation, "rotation": rotation}
        transforms.append({"header": build_header(stamp_ns, parent), "child_frame_id": child, "transform": transform})
    return {"transforms": transforms}


def build_mavros_static_tf():
    links = [("map", "map_ned", NED_ROTATION), ("odom", "odom_ned", NED_ROTATION)]
    return build_tf(0, *links, ("base_link", "base_link_frd", FRD_ROTATION))


def build_range(stamp_ns, distance, frame_id="/rangefinder"):
    """Return a `Range` with the limits, and by default the frame, of MAVROS's rangefinder plugin."""
    return {"header": build_header(stamp_ns, frame_id), "min_range": 0.0, "max_range": 1000.0, "range": distance}


def build_camera_info(stamp_ns, frame_id):
    """Return a `CameraInfo` whose `r` is zero, as that of `blue` is."""
    return {
        "header": build_header(stamp_ns, frame_id),
        "width": IMAGE_SIZE[0],
        "height": IMAGE_SIZE[1],
        "distortion_model": "plumb_bob",
        "d": [0.0] * 5,
        "k": CAMERA_MATRIX.ravel(),
        "r": np.zeros(9),
        "p": np.column_stack((CAMERA_MATRIX, np.zeros(3))).ravel(),
    }
