"""The nodes on a vehicle that publishes what `blue` and MAVROS publish. Detections are exact, so no model is run."""

import itertools

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from rclpy.qos import qos_profile_sensor_data
from rosidl_runtime_py import set_message_fields
from sensor_msgs.msg import CameraInfo, Image, Range
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray

from aqua_perception.ros.conversions.detections import build_detections_message
from aqua_perception.ros.conversions.images import build_image_message
from aqua_perception.simulation.seabed.sensors import build_header
from helpers import vehicle_stacks as stacks
from helpers.ros_client import TRANSIENT_LOCAL_QOS, find_by_header, make_header


def build_message(message_type, fields):
    message = message_type()
    set_message_fields(message, fields)
    return message


class Vehicle:
    """Hovers, and publishes its sensors and exact detections while a test waits."""

    def __init__(self, client):
        self.client = client
        self._stamps = itertools.count(100, 0.1)
        self._rng = np.random.default_rng(0)
        self._images = client.create_publisher("camera/image_raw", Image, qos_profile_sensor_data)
        self._poses = client.create_publisher("mavros/local_position/pose", PoseStamped, qos_profile_sensor_data)
        self._detections = client.create_publisher("detections", Detection2DArray)
        self._ranges = None
        camera_info = build_message(CameraInfo, stacks.build_camera_info(10**9, "camera_link"))
        client.create_publisher("camera/camera_info", CameraInfo, TRANSIENT_LOCAL_QOS).publish(camera_info)
        static_tf = build_message(TFMessage, stacks.build_mavros_static_tf())
        client.create_publisher("/tf_static", TFMessage, TRANSIENT_LOCAL_QOS).publish(static_tf)

    def start_rangefinder(self):
        self._ranges = self.client.create_publisher("mavros/rangefinder/rangefinder", Range, 10)

    def wait_until(self, condition):
        return self.client.wait_until(condition, self._publish_messages)

    def wait_for_warning(self, text):
        diagnostics = self.client.collect_messages("/diagnostics", DiagnosticArray)

        def has_warning():
            statuses = (message.status[0] for message in diagnostics)
            return any(text in status.message and status.level == DiagnosticStatus.WARN for status in statuses)

        self.wait_until(has_warning)

    def _publish_messages(self):
        seconds = next(self._stamps)
        stamp_ns = round(seconds * 1e9)
        pose = {"header": build_header(stamp_ns, "map"), "pose": stacks.build_pose(stacks.compute_base_pose(0))}
        self._poses.publish(build_message(PoseStamped, pose))
        if self._ranges:
            self._ranges.publish(build_message(Range, stacks.build_range(stamp_ns, stacks.compute_beam_length(0))))
        header = make_header(seconds, "")
        self._images.publish(build_image_message(header, self._rng.integers(40, 200, (120, 160, 3), np.uint8)))
        self._detections.publish(build_detections_message(header, stacks.detect_animals(0)))


@pytest.fixture(scope="class")
def vehicle(shared_client):
    vehicle = Vehicle(shared_client)
    parameters = {
        "odometry_topic": "mavros/local_position/pose",
        "altitude_topic": "mavros/rangefinder/rangefinder",
        "camera_info_topic": "camera/camera_info",
        "camera_mount": stacks.CAMERA_MOUNT,
    }
    shared_client.start_node("counter", {"image": "camera/image_raw"}, parameters)
    shared_client.start_node("restoration", {"image": "camera/image_raw"}, {"device": "cpu"})
    return vehicle


class TestVehicle:
    def test_counter_warns_until_it_has_an_altitude_and_then_maps_the_animals(self, vehicle):
        namespace = vehicle.client.namespace
        vehicle.wait_for_warning(f"no seabed_z; no publisher on {namespace}/mavros/rangefinder/rangefinder")

        vehicle.start_rangefinder()
        maps = vehicle.client.collect_messages("objects", Detection3DArray)
        vehicle.wait_until(lambda: maps and len(maps[-1].detections) == len(stacks.ANIMALS))
        points = [detection.bbox.center.position for detection in maps[-1].detections]
        stacks.assert_animal_positions([(point.x, point.y, point.z) for point in points])
        assert maps[-1].header.frame_id == "map"

        assert vehicle.client.set_parameter("counter", "camera_mount", "0,0,0,0,-90,0").successful
        vehicle.wait_for_warning("no ray meets the seabed: the camera looks up")

    def test_restoration_publishes_camera_info_with_the_header_of_each_image(self, vehicle):
        infos = vehicle.client.collect_messages("camera_info", CameraInfo)
        images = vehicle.client.collect_messages("image_restored", Image, 5)
        info = vehicle.wait_until(lambda: images and find_by_header(infos, images[-1].header))
        assert (info.width, info.height) == stacks.IMAGE_SIZE
        assert np.array_equal(info.k, stacks.CAMERA_MATRIX.ravel())
