"""`examples/steer_to_nearest.py`: its controller in closed loop on the simulator, and its process."""

import copy
import itertools
import math
import runpy
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from aqua_perception_msgs.msg import Counts
from geometry_msgs.msg import Point, Twist
from scipy.spatial.transform import Rotation
from tf2_msgs.msg import TFMessage
from tf2_ros import Buffer
from vision_msgs.msg import Detection3DArray

from aqua_perception.core.detections import Detections
from aqua_perception.counting.counter import Counter
from aqua_perception.mapping.animal_map import ANIMAL_DTYPE
from aqua_perception.mapping.camera_view import CameraView
from aqua_perception.ros.conversions.maps import build_objects_message
from aqua_perception.simulation.seabed.dive import CAMERA_MOUNT, compute_vehicle_pose
from helpers.fixtures import CLASSES
from helpers.ros_client import make_header, make_transform

EXAMPLE_PATH = Path(__file__).resolve().parents[2] / "examples" / "steer_to_nearest.py"
EXAMPLE = runpy.run_path(str(EXAMPLE_PATH))
STEPS_PER_SECOND = 10
RESPONSE_TIME_SECONDS = 0.5  # the time constant of the vehicle's velocity


class ClosedLoop:
    """A simulated vehicle that follows the commands. The counter maps the animals that its camera sees.

    Attributes:
        failure: The input that has failed: `counts`, `stale`, `objects`, `altitude` or `pose`.
    """

    def __init__(self, dive, heading=0.0):
        self.state = dive.route(0)._replace(heading=heading)
        self.dive = copy.copy(dive)
        self.dive.route = lambda time: self.state
        self.failure = None
        self._velocity = np.zeros(2)  # forward speed and yaw rate
        self._counter = Counter()
        self._tf_buffer = Buffer()
        self._controller = EXAMPLE["SteeringController"](self._tf_buffer, "base_link")
        self._step_indices = itertools.count()
        self._localized_time = 0.0

    def run_steps(self, duration_seconds):
        """Return the commands, as rows of forward speed and yaw rate."""
        commands = []
        for step_index in itertools.islice(self._step_indices, round(duration_seconds * STEPS_PER_SECOND)):
            now = 1 + step_index / STEPS_PER_SECOND
            self._update_inputs(now, is_map_due=step_index % STEPS_PER_SECOND == 0)
            command = self._controller.compute_command(now)
            commands.append((command.linear.x, command.angular.z))
            self._move_vehicle(commands[-1])
        return np.array(commands)

    def measure_target_distance(self):
        """Return the true horizontal distance to the nearest holothurian, in metres."""
        seabed = self.dive.seabed
        is_target = [CLASSES[animal.class_id] == "holothurian" for animal in seabed.animals]
        texture_size = np.array(seabed.texture.shape[1::-1])
        vehicle_pixel = np.linalg.solve(seabed.texture_to_world, (self.state.x, self.state.y, 1))[:2]
        offsets = (seabed.animal_centers[is_target] - vehicle_pixel + texture_size / 2) % texture_size
        return np.linalg.norm(offsets - texture_size / 2, axis=1).min() * seabed.texture_to_world[0, 0]

    def _update_inputs(self, now, is_map_due):
        pose = compute_vehicle_pose(self.state)
        if self.failure != "pose":
            quaternion = Rotation.from_matrix(pose[:3, :3]).as_quat().tolist()
            self._tf_buffer.set_transform(make_transform(now, "odom", "base_link", pose[:3, 3], quaternion), "test")
        if self.failure not in ("pose", "altitude"):
            truth = self.dive.get_ground_truth(now)
            detections = Detections(truth.boxes, truth.scores, truth.class_ids, truth.classes)
            self._counter.update(detections, now, view=CameraView(self.dive.camera_model, pose @ CAMERA_MOUNT, 0))
            self._localized_time = now
        if self.failure != "counts":
            self._controller.update_counts(Counts(stale=self.failure == "stale"), now)
        if is_map_due and self.failure != "objects":
            animals = self._counter.animal_map.get_nearest_animals(100)
            objects = build_objects_message(make_header(self._localized_time, "odom"), animals, self._counter.classes)
            self._controller.update_objects(objects, now)

    def _move_vehicle(self, command):
        self._velocity += (command - self._velocity) / (RESPONSE_TIME_SECONDS * STEPS_PER_SECOND)
        distance, turn_angle = self._velocity / STEPS_PER_SECOND
        x, y, heading, altitude = self.state
        x -= distance * math.sin(heading)
        y += distance * math.cos(heading)
        self.state = self.state._replace(x=x, y=y, heading=heading + turn_angle, altitude=altitude)


@pytest.mark.parametrize("heading", [0.0, 2.0, -2.5])
def test_vehicle_stops_above_a_holothurian(dive, heading):
    loop = ClosedLoop(dive, heading)
    assert loop.measure_target_distance() > 0.3
    commands = loop.run_steps(20)
    assert loop.measure_target_distance() < 0.2
    assert not commands[-3 * STEPS_PER_SECOND :].any()
    assert (np.abs(commands) <= (0.3, 0.5)).all()


@pytest.mark.parametrize(
    ("failure", "timeout_seconds"), [("stale", 0), ("pose", 0.5), ("counts", 1), ("objects", 2.5), ("altitude", 3.5)]
)
def test_vehicle_stops_while_an_input_has_failed(dive, failure, timeout_seconds):
    loop = ClosedLoop(dive)
    assert loop.run_steps(1.5)[-1].any()
    loop.failure = failure
    start_state = loop.state
    for _ in range(round(timeout_seconds * STEPS_PER_SECOND)):
        loop.run_steps(1 / STEPS_PER_SECOND)
        loop.state = start_state  # reaching the goal must not be the reason for the stop
    assert not loop.run_steps(3).any()
    loop.state = start_state
    loop.failure = None
    assert loop.run_steps(1.5).any()


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (-5.0, 0.1, (0, 0.5)),
        (-5.0, -0.1, (0, -0.5)),
        (99.0, 0.0, (0.3, 0)),
        (math.nan, 1.0, (0, 0)),
        (math.inf, 0.0, (0, 0)),
    ],
)
def test_commands_are_clamped(x, y, expected):
    velocity = EXAMPLE["compute_velocity"](Point(x=x, y=y))
    assert (velocity.linear.x, velocity.angular.z) == expected


def test_process_steers_to_the_nearest_holothurian_and_stops_at_sigterm(ros_client):
    base_frame = f"{ros_client.name}_base"
    ros_arguments = ros_client.build_ros_arguments(parameters={"base_frame": base_frame})
    process = ros_client.start_process(sys.executable, EXAMPLE_PATH, *ros_arguments)
    tf_publisher = ros_client.create_publisher("/tf", TFMessage)
    objects_publisher = ros_client.create_publisher("aqua/objects", Detection3DArray, 1)
    counts_publisher = ros_client.create_publisher("aqua/counts", Counts, 1)
    commands = ros_client.collect_messages("cmd_vel", Twist)
    animals = np.zeros(3, ANIMAL_DTYPE)
    animals["class_id"] = (1, 0, 0)
    animals["position"] = ((5, 4, 0), (7, 6, 0), (5, -9, 0))
    stamps = itertools.count(1, 0.1)

    def publish_inputs():
        stamp = next(stamps)
        tf_publisher.publish(TFMessage(transforms=[make_transform(stamp, "odom", base_frame, (5, 5, 2))]))
        objects_publisher.publish(build_objects_message(make_header(stamp, "odom"), animals, CLASSES))
        counts_publisher.publish(Counts())

    ros_client.wait_until(lambda: commands and commands[-1].linear.x > 0, publish_inputs)
    assert commands[-1].angular.z == pytest.approx(0.8 * np.arctan2(1, 2))
    process.popen.send_signal(signal.SIGTERM)
    ros_client.wait_until(lambda: process.has_exited and commands[-1] == Twist(), publish_inputs)
    assert process.popen.returncode == 0
