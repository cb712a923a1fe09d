"""The sensor topics of the demo's simulated vehicle."""

from rclpy.node import Node
from rclpy.publisher import Publisher
from rosidl_runtime_py import set_message_fields
from sensor_msgs.msg import CameraInfo, Range
from tf2_msgs.msg import TFMessage

from aqua_perception.ros.topics.qos import create_transient_local_qos
from aqua_perception.simulation.seabed import sensors
from aqua_perception.simulation.seabed.dive import Dive

_QUEUE_DEPTH = 20


class DemoSensorPublisher:
    """Publishes TF, `altitude` and `camera_info` for a simulated dive.

    The TF frame ids are prefixed with the node's namespace, so that they cannot collide with a real vehicle's.

    Args:
        node: The publishing node.
        dive: The simulated dive.
        camera_frame_id: Replaces the generated frame id of the camera, unless it is empty.
    """

    def __init__(self, node: Node, dive: Dive, camera_frame_id: str) -> None:
        self._dive = dive
        prefix = f"{node.get_namespace()}/demo_".lstrip("/")
        default_ids = sensors.VehicleFrameIds()
        self.frame_ids = sensors.VehicleFrameIds(
            base=prefix + default_ids.base,
            camera=camera_frame_id or prefix + default_ids.camera,
            altimeter=prefix + default_ids.altimeter,
        )
        self._tf_publisher = node.create_publisher(TFMessage, "/tf", _QUEUE_DEPTH)
        self._altitude_publisher = node.create_publisher(Range, "altitude", _QUEUE_DEPTH)
        self._camera_info_publisher = node.create_publisher(CameraInfo, "camera_info", _QUEUE_DEPTH)
        static_tf_publisher = node.create_publisher(TFMessage, "/tf_static", create_transient_local_qos(1))
        _publish_fields(static_tf_publisher, sensors.build_static_transforms(0, self.frame_ids))

    def publish_readings(self, stamp_ns: int, dive_time_seconds: float) -> None:
        """Publish the readings at `dive_time_seconds` with the header stamp `stamp_ns`."""
        vehicle_state = self._dive.route(dive_time_seconds)
        transforms, altitude, camera_info = sensors.build_sensor_messages(
            stamp_ns, self.frame_ids, self._dive.camera_model, vehicle_state, vehicle_state.altitude
        )
        _publish_fields(self._tf_publisher, transforms)
        _publish_fields(self._altitude_publisher, altitude)
        _publish_fields(self._camera_info_publisher, camera_info)


def _publish_fields(publisher: Publisher, fields: sensors.MessageFields) -> None:
    message = publisher.msg_type()
    set_message_fields(message, fields)
    publisher.publish(message)
