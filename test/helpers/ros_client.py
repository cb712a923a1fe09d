"""Starts the nodes as real processes, and communicates with them over DDS."""

import itertools
import os
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import rclpy
from aqua_perception_msgs.msg import Counts
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import TransformStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter, parameter_value_to_python
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from aqua_perception.core.frame import Frame
from aqua_perception.ros.conversions.images import build_image_message
from aqua_perception.sensors.images import decode_image_message

TRANSIENT_LOCAL_QOS = QoSProfile(depth=200, durability=DurabilityPolicy.TRANSIENT_LOCAL)

_POLL_INTERVAL_SECONDS = 0.1
_POLLS_PER_SERVICE_RETRY = 50
_SHUTDOWN_TIMEOUT_SECONDS = 10
_client_indices = itertools.count()


def make_header(seconds, frame_id="cam_optical"):
    header = Header(frame_id=frame_id)
    header.stamp.sec, header.stamp.nanosec = divmod(round(seconds * 1e9), 1_000_000_000)
    return header


def make_transform(seconds, parent_frame, child_frame, translation, quaternion_xyzw=(0.0, 0.0, 0.0, 1.0)):
    message = TransformStamped(header=make_header(seconds, parent_frame), child_frame_id=child_frame)
    vector = message.transform.translation
    vector.x, vector.y, vector.z = map(float, translation)
    rotation = message.transform.rotation
    rotation.x, rotation.y, rotation.z, rotation.w = quaternion_xyzw
    return message


def decode_pixels(message):
    """Return the full-resolution BGR image of an `Image` or `CompressedImage` message."""
    return Frame(decode_image_message(message)).raw


def find_by_header(messages, header):
    return next((message for message in messages if message.header == header), None)


def sum_totals(counts_message):
    return sum(entry.total for entry in counts_message.classes)


class ProcessGroup:
    """A command and its descendants, in their own session, with their output in a log file."""

    def __init__(self, command, log_path):
        self._log_path = log_path
        with log_path.open("w") as log_file:
            self.popen = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log_file, stderr=log_file, start_new_session=True
            )

    @property
    def output(self):
        return self._log_path.read_text()

    @property
    def has_exited(self):
        """Whether every process of the session has exited."""
        if self.popen.poll() is None:
            return False
        states = subprocess.run(("ps", "-o", "stat=", "-s", str(self.popen.pid)), capture_output=True, text=True).stdout
        return all(state.startswith("Z") for state in states.split())

    def find_child(self, executable):
        """Return the child process that runs `executable`."""
        for child in psutil.Process(self.popen.pid).children():
            if any(argument.endswith(f"/{executable}") for argument in child.cmdline()):
                return child
        raise LookupError(f"no child process runs '{executable}'")

    def send_signal_to_group(self, signal_number):
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal_number)


class RosTestClient:
    """A node in a unique namespace, and the processes that it starts there."""

    def __init__(self, log_directory):
        self.name = f"test_{os.getpid()}_{next(_client_indices)}"
        self.namespace = f"/{self.name}/front"
        self.image_topic = f"/{self.name}/camera"
        self.node = rclpy.create_node("test_client", namespace=self.namespace)
        self._executor = rclpy.executors.SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._log_directory = log_directory
        self._process_groups = []

    def start_process(self, *command):
        process_group = ProcessGroup(command, self._log_directory / f"{len(self._process_groups)}.log")
        self._process_groups.append(process_group)
        return process_group

    def start_launch(self, launch_name="underwater", **arguments):
        arguments = {"namespace": self.namespace, "image_topic": self.image_topic, **arguments}
        assignments = [f"{name}:={value}" for name, value in arguments.items()]
        return self.start_process("ros2", "launch", "aqua_perception", f"{launch_name}.launch.py", *assignments)

    def start_node(self, executable, remaps=None, parameters=None):
        """Start one node with `ros2 run`. Parameter values are YAML text."""
        ros_arguments = self.build_ros_arguments(remaps, parameters)
        return self.start_process("ros2", "run", "aqua_perception", executable, *ros_arguments)

    def build_ros_arguments(self, remaps=None, parameters=None):
        """Return the command-line arguments of a node in this client's namespace."""
        arguments = ["--ros-args", "-r", f"__ns:={self.namespace}"]
        for name, value in (remaps or {}).items():
            arguments += ["-r", f"{name}:={value}"]
        for name, value in (parameters or {}).items():
            arguments += ["-p", f"{name}:={value}"]
        return arguments

    def create_publisher(self, topic, message_type, qos=5):
        return self.node.create_publisher(message_type, topic, qos)

    def collect_messages(self, topic, message_type, qos=100):
        """Subscribe to `topic`, and return a list to which `wait_until` appends its messages."""
        messages = []
        self.node.create_subscription(message_type, topic, messages.append, qos)
        return messages

    def wait_until(self, condition, on_poll=lambda: None, timeout_seconds=90):
        """Spin until `condition` returns a true value, and return it. `on_poll` is called ten times per second.

        The timeout only guards against a hang.
        """
        deadline = time.monotonic() + timeout_seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "\n".join(group.output for group in self._process_groups)
            on_poll()
            next_poll_time = time.monotonic() + _POLL_INTERVAL_SECONDS
            while (remaining_seconds := next_poll_time - time.monotonic()) > 0:
                self._executor.spin_once(remaining_seconds)
        return result

    def call_service(self, service_type, service_name, **request_fields):
        client = self.node.create_client(service_type, service_name)
        self.wait_until(client.service_is_ready)
        futures = []
        poll_indices = itertools.count()

        def send_request():  # repeated, since the response is lost if the server has not yet discovered this client
            if next(poll_indices) % _POLLS_PER_SERVICE_RETRY == 0:
                futures.append(client.call_async(service_type.Request(**request_fields)))

        self.wait_until(lambda: any(future.done() for future in futures), send_request)
        return next(future.result() for future in futures if future.done())

    def get_parameter(self, node_name, name):
        response = self.call_service(GetParameters, f"{node_name}/get_parameters", names=[name])
        return parameter_value_to_python(response.values[0])

    def set_parameter(self, node_name, name, value):
        """Return the `SetParametersResult`."""
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call_service(SetParameters, f"{node_name}/set_parameters", parameters=parameters).results[0]

    def get_state(self, node_name):
        return self.call_service(GetState, f"{node_name}/get_state").current_state.label

    def change_state(self, node_name, **transition_fields):
        """Request a lifecycle transition by `id` or `label`, and return whether it succeeded."""
        transition = Transition(**transition_fields)
        return self.call_service(ChangeState, f"{node_name}/change_state", transition=transition).success

    def close(self):
        for group in self._process_groups:
            group.send_signal_to_group(signal.SIGINT)  # a killed process would leak its shared memory
            with suppress(subprocess.TimeoutExpired):
                group.popen.wait(_SHUTDOWN_TIMEOUT_SECONDS)
            group.send_signal_to_group(signal.SIGKILL)
        self.node.destroy_node()


class StaticCamera:
    """Publishes one image with increasing stamps while it waits, and collects the pipeline's outputs."""

    def __init__(self, client, image, frames_per_poll=1):
        self.counts = client.collect_messages("counts", Counts)
        self.detections = client.collect_messages("detections", Detection2DArray)
        self._diagnostics = client.collect_messages("/diagnostics", DiagnosticArray)
        self._publisher = client.create_publisher(client.image_topic, Image)
        self._client = client
        self._image = image
        self._frames_per_poll = frames_per_poll
        self._stamps = itertools.count(100, 0.1)

    def publish_frames(self):
        for _ in range(self._frames_per_poll):
            self._publisher.publish(build_image_message(make_header(next(self._stamps)), self._image))

    def wait_until(self, condition):
        return self._client.wait_until(condition, self.publish_frames)

    def wait_for_total(self, frame_count):
        """Wait until `frame_count` more frames are counted, and return the total over all classes."""
        start_index = len(self.counts)

        def count_frames():  # by their headers, since a repeated image makes the counts stale
            return sum(bool(message.header.frame_id) for message in self.counts[start_index:])

        self.wait_until(lambda: count_frames() >= frame_count)
        return sum_totals(self.counts[-1])

    def wait_for_diagnostic(self, text):
        """Return the next `DiagnosticStatus` whose message contains `text`."""
        self._diagnostics.clear()

        def find_status():
            statuses = (message.status[0] for message in self._diagnostics)
            return next((status for status in statuses if text in status.message), None)

        return self.wait_until(find_status)
