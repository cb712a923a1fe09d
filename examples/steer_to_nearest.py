"""Steers to the nearest sea cucumber and stops above it: `./run python examples/steer_to_nearest.py`.

It controls neither depth nor obstacle clearance. The vehicle needs its own timeout on `cmd_vel`, since a killed process
cannot send a stop command.
"""

import math
import signal
import threading
import time

import rclpy
from aqua_perception_msgs.msg import Counts
from builtin_interfaces.msg import Time as Stamp
from geometry_msgs.msg import Point, PointStamped, Twist
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time
from tf2_geometry_msgs import do_transform_point
from tf2_ros import Buffer, TransformException, TransformListener
from vision_msgs.msg import Detection3DArray

TARGET_CLASS = "holothurian"
MAX_SPEED = 0.3  # metres per second
MAX_YAW_RATE = 0.5  # radians per second
DISTANCE_GAIN = 0.5  # metres per second, for each metre of distance
HEADING_GAIN = 0.8  # radians per second, for each radian of heading error
GOAL_TOLERANCE_METERS = 0.15
CONTROL_PERIOD_SECONDS = 0.1
COUNTS_TIMEOUT_SECONDS = 1.0
POSE_TIMEOUT_SECONDS = 0.5
OBJECTS_TIMEOUT_SECONDS = 2.5  # `objects` is published at 1 Hz


class StampWatchdog:
    """Detects that an input's stamp has stopped changing. This needs no clock synchronization with the vehicle."""

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._stamp: Stamp | None = None
        self._deadline = -math.inf

    def record_stamp(self, stamp: Stamp, now: float) -> None:
        """Restart the timeout if `stamp` differs from the previous one. The first stamp may be arbitrarily old."""
        if self._stamp is not None and stamp != self._stamp:
            self._deadline = now + self._timeout_seconds
        self._stamp = stamp

    def has_expired(self, now: float) -> bool:
        """Return whether the stamp has not changed within the timeout."""
        return now > self._deadline


class SteeringController:
    """Steers to the nearest target while the counts, the map and the pose are current. `now` is in seconds."""

    def __init__(self, tf_buffer: Buffer, base_frame: str) -> None:
        self._tf_buffer = tf_buffer
        self._base_frame = base_frame
        self._objects = Detection3DArray()
        self._counts_deadline = -math.inf
        self._objects_watchdog = StampWatchdog(OBJECTS_TIMEOUT_SECONDS)
        self._pose_watchdog = StampWatchdog(POSE_TIMEOUT_SECONDS)

    def update_counts(self, counts: Counts, now: float) -> None:
        """Record whether the camera and the detector work."""
        self._counts_deadline = -math.inf if counts.stale else now + COUNTS_TIMEOUT_SECONDS

    def update_objects(self, objects: Detection3DArray, now: float) -> None:
        """Record the map. Its stamp is that of the last localized image, so it stops without a pose or an altitude."""
        self._objects = objects
        self._objects_watchdog.record_stamp(objects.header.stamp, now)

    def compute_command(self, now: float) -> Twist:
        """Return the velocity in the base frame, which is zero unless there is a target and all inputs are current."""
        if now > self._counts_deadline or self._objects_watchdog.has_expired(now):
            return Twist()
        try:  # TF keeps returning its latest transform after the odometry has stopped
            transform = self._tf_buffer.lookup_transform(self._base_frame, self._objects.header.frame_id, Time())
        except TransformException:
            return Twist()
        self._pose_watchdog.record_stamp(transform.header.stamp, now)
        target = find_nearest_target(self._objects)
        if target is None or self._pose_watchdog.has_expired(now):
            return Twist()
        return compute_velocity(do_transform_point(PointStamped(point=target), transform).point)


class SteeringNode(Node):
    """Connects a `SteeringController` to `aqua/counts`, `aqua/objects`, TF and `cmd_vel`."""

    def __init__(self) -> None:
        super().__init__("steer")
        tf_buffer = Buffer()
        self._tf_listener = TransformListener(tf_buffer, self)
        self._controller = SteeringController(tf_buffer, self.declare_parameter("base_frame", "base_link").value)
        self._velocity_publisher = self.create_publisher(Twist, "cmd_vel", 1)
        self.create_subscription(Detection3DArray, "aqua/objects", self._on_objects, 1)
        self.create_subscription(Counts, "aqua/counts", self._on_counts, 1)
        self.create_timer(CONTROL_PERIOD_SECONDS, self._publish_command)

    def stop_vehicle(self) -> None:
        """Publish zero velocity, and allow time for its delivery."""
        self._velocity_publisher.publish(Twist())
        time.sleep(CONTROL_PERIOD_SECONDS)

    def _on_objects(self, objects: Detection3DArray) -> None:
        self._controller.update_objects(objects, time.monotonic())

    def _on_counts(self, counts: Counts) -> None:
        self._controller.update_counts(counts, time.monotonic())

    def _publish_command(self) -> None:
        self._velocity_publisher.publish(self._controller.compute_command(time.monotonic()))


def find_nearest_target(objects: Detection3DArray) -> Point | None:
    """Return the position of the first animal of `TARGET_CLASS` in `objects`, which is sorted by distance."""
    for detection in objects.detections:
        if detection.results[0].hypothesis.class_id == TARGET_CLASS:
            return detection.bbox.center.position
    return None


def compute_velocity(goal: Point) -> Twist:
    """Return a clamped command that turns towards `goal`, in the base frame, and advances while it is ahead."""
    velocity = Twist()
    distance = math.hypot(goal.x, goal.y)
    if math.isfinite(distance) and distance > GOAL_TOLERANCE_METERS:
        bearing = math.atan2(goal.y, goal.x)
        velocity.angular.z = max(-MAX_YAW_RATE, min(HEADING_GAIN * bearing, MAX_YAW_RATE))
        velocity.linear.x = min(DISTANCE_GAIN * distance, MAX_SPEED) * max(0.0, math.cos(bearing))
    return velocity


def main() -> None:
    """Steer until SIGINT, SIGTERM or an exception, then stop the vehicle."""
    stop_event = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop_event.set())
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)  # its handlers would shut down before the stop command
    node = SteeringNode()
    try:
        while not stop_event.is_set():
            rclpy.spin_once(node, timeout_sec=CONTROL_PERIOD_SECONDS)
    finally:
        node.stop_vehicle()
        rclpy.shutdown()


if __name__ == "__main__":
    main()
