"""Localization and the map, observed through the counter's topics and services."""

import csv
import itertools
import signal
from pathlib import Path

import numpy as np
import pytest
from aqua_perception_msgs.msg import Counts, Densities
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import CameraInfo, Range
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray
from visualization_msgs.msg import Marker, MarkerArray

from aqua_perception.ros.conversions.detections import build_detections_message
from aqua_perception.storage.map_file import read_map
from helpers.fixtures import CLASSES, make_detections
from helpers.ros_client import TRANSIENT_LOCAL_QOS, make_header, make_transform, sum_totals

CAMERA_MATRIX = [500.0, 0, 319.5, 0, 500, 239.5, 0, 0, 1]
PIXELS_PER_METER = (250, -250)  # at an altitude of 2 m; the image's y axis opposes the fixed frame's
DOWNWARD_CAMERA_QUATERNION = (1.0, 0.0, 0.0, 0.0)
DOWNWARD_ALTIMETER_QUATERNION = (0.0, 0.5**0.5, 0.0, 0.5**0.5)
SEABED_Z = -10
ANIMAL_POSITIONS = np.array(((0.2, 0.1), (-0.5, -0.4)))  # a holothurian and an echinus
GRID_CELL_AREA = 0.01  # square metres


def get_positions(objects):
    points = [detection.bbox.center.position for detection in objects]
    return np.array([(point.x, point.y, point.z) for point in points])


class SwayingVehicle:
    """Oscillates along x, 2 m above two animals. Its TF is published after each frame, stamped between frames."""

    def __init__(self, client):
        message_types = {"camera_info": CameraInfo, "altitude": Range, "detections": Detection2DArray, "/tf": TFMessage}
        self.enabled_topics = set(message_types)
        self.are_animals_visible = True
        self._publishers = {
            topic: client.create_publisher(topic, message_type, 10) for topic, message_type in message_types.items()
        }
        self._base_frame = f"{client.name}_base"
        self._camera_frame = f"{client.name}_camera"
        self._altimeter_frame = f"{client.name}_altimeter"
        self._frame_indices = itertools.count()
        mounts = [
            make_transform(0, self._base_frame, self._camera_frame, (0, 0, 0), DOWNWARD_CAMERA_QUATERNION),
            make_transform(0, self._base_frame, self._altimeter_frame, (0, 0, -0.5), DOWNWARD_ALTIMETER_QUATERNION),
        ]
        client.create_publisher("/tf_static", TFMessage, TRANSIENT_LOCAL_QOS).publish(TFMessage(transforms=mounts))

    def publish_frame(self):
        stamp = 100 + next(self._frame_indices) / 10
        animal_positions = ANIMAL_POSITIONS if self.are_animals_visible else np.empty((0, 2))
        pixels = (animal_positions - (0.4 * np.sin(stamp), 0)) * PIXELS_PER_METER + (320, 240)
        detections = make_detections(pixels, class_id=range(len(pixels)))
        pose_stamp = stamp + 0.05
        pose = make_transform(pose_stamp, "odom", self._base_frame, (0.4 * np.sin(pose_stamp), 0, SEABED_Z + 2))
        camera_header = make_header(stamp, self._camera_frame)
        messages = {
            "camera_info": CameraInfo(header=camera_header, width=640, height=480, k=CAMERA_MATRIX),
            "altitude": Range(header=make_header(stamp, self._altimeter_frame), range=1.5, max_range=30.0),
            "detections": build_detections_message(camera_header, detections),
            "/tf": TFMessage(transforms=[pose]),
        }
        for topic, message in messages.items():
            if topic in self.enabled_topics:
                self._publishers[topic].publish(message)


def test_counter_maps_animals_once_each_reported_missing_input_arrives(ros_client, tmp_path):
    ros_client.start_node("counter", parameters={"state_folder": tmp_path, "wanted": "Echinus"})
    vehicle = SwayingVehicle(ros_client)
    diagnostics = ros_client.collect_messages("/diagnostics", DiagnosticArray)
    counts = ros_client.collect_messages("counts", Counts)
    objects = ros_client.collect_messages("objects", Detection3DArray)
    goals = ros_client.collect_messages("nearest", PoseStamped)
    markers = ros_client.collect_messages("markers", MarkerArray)
    densities = ros_client.collect_messages("density", Densities)
    grids = ros_client.collect_messages("coverage", OccupancyGrid, TRANSIENT_LOCAL_QOS)

    def wait_until(condition):
        ros_client.wait_until(condition, vehicle.publish_frame)

    def wait_for_diagnostic(text):
        wait_until(lambda: any(text in message.status[0].message for message in diagnostics))

    vehicle.enabled_topics = {"detections"}
    missing_input_messages = {"camera_info": "no camera_info", "/tf": "no TF from", "altitude": "no valid altitude"}
    for topic, expected_message in missing_input_messages.items():
        wait_for_diagnostic(expected_message)
        vehicle.enabled_topics.add(topic)

    marker_count = 4  # DELETEALL, the sphere list and two labels
    wait_until(lambda: all((objects, goals, densities, grids, markers)) and len(markers[-1].markers) == marker_count)
    assert [entry.total for entry in counts[-1].classes] == [1, 1]
    animals = sorted(objects[-1].detections, key=lambda animal: CLASSES.index(animal.results[0].hypothesis.class_id))
    assert np.allclose(get_positions(animals), np.column_stack((ANIMAL_POSITIONS, (SEABED_Z, SEABED_Z))), atol=0.01)
    assert objects[-1].header.frame_id == "odom"
    assert animals[0].bbox.size.x == pytest.approx(0.16)
    assert goals[-1].pose.position.x == pytest.approx(-0.5, abs=0.01)
    covered_area = densities[-1].area
    assert covered_area > 4.9
    assert covered_area == pytest.approx(1 / densities[-1].classes[0].per_square_metre)
    assert grids[-1].data.count(0) * GRID_CELL_AREA == pytest.approx(covered_area, rel=0.2)

    vehicle.are_animals_visible = False
    wait_until(lambda: [marker.action for marker in markers[-1].markers] == [Marker.DELETEALL])
    csv_path = Path(ros_client.call_service(Trigger, "save_map").message)
    assert len(list(csv.DictReader(csv_path.read_text().splitlines()))) == 2
    assert ros_client.call_service(Trigger, "reset").success
    wait_until(lambda: not objects[-1].detections and sum_totals(counts[-1]) == 0)


def test_counter_reidentifies_mapped_animals_after_sigkill(ros_client, tmp_path):
    parameters = {"state_folder": tmp_path, "seabed_z": SEABED_Z}
    first_counter = ros_client.start_node("counter", parameters=parameters)
    counts = ros_client.collect_messages("counts", Counts)
    vehicle = SwayingVehicle(ros_client)
    vehicle.enabled_topics.remove("altitude")

    def wait_until(condition):
        ros_client.wait_until(condition, vehicle.publish_frame)

    wait_until(lambda: any(len(read_map(path).animals) == 2 for path in tmp_path.rglob("map.*")))
    first_counter.send_signal_to_group(signal.SIGKILL)
    ros_client.wait_until(lambda: first_counter.has_exited)

    ros_client.start_node("counter", parameters=parameters)
    objects = ros_client.collect_messages("objects", Detection3DArray)
    vehicle.are_animals_visible = False
    wait_until(lambda: objects and objects[-1].header.stamp.sec)  # a stamp shows that frames are localized again
    vehicle.are_animals_visible = True
    counts.clear()
    wait_until(lambda: counts and [entry.visible for entry in counts[-1].classes] == [1, 1])
    assert [entry.total for entry in counts[-1].classes] == [1, 1]


@pytest.mark.parametrize("composed", ["true", "false"])
def test_demo_map_matches_the_ground_truth(ros_client, composed, dive):
    ros_client.start_launch(source="demo", composed=composed)
    objects = ros_client.collect_messages("objects", Detection3DArray)
    markers = ros_client.collect_messages("map_markers", MarkerArray)
    ros_client.wait_until(lambda: objects and len(objects[-1].detections) >= 8)
    ros_client.wait_until(lambda: markers and markers[-1].markers[-1].type == Marker.TEXT_VIEW_FACING)

    # The seabed texture has 1 mm pixels and repeats, so offsets are wrapped to its period.
    texture_height, texture_width = dive.seabed.texture.shape[:2]
    period = np.array((texture_width, texture_height)) / 1000
    offsets = get_positions(objects[-1].detections)[:, None, :2] - dive.seabed.animal_positions
    wrapped_offsets = (offsets + period / 2) % period - period / 2
    position_errors = np.linalg.norm(wrapped_offsets, axis=2).min(1)
    assert np.median(position_errors) < 0.03
    assert markers[-1].markers[-1].text.split()[0] in CLASSES
