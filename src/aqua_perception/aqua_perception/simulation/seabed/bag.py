"""Writes a simulated dive as a ROS 2 bag, without ROS."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from rosbags.interfaces import (
    Connection,
    Nodetype,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from aqua_perception.mapping.camera_model import CameraModel
from aqua_perception.simulation.seabed import sensors
from aqua_perception.simulation.seabed.simulation import SensorSample, Simulation, SimulationSettings
from aqua_perception.utils.concurrency import map_ordered
from aqua_perception.utils.files import commit_directory, require_empty_directory

_BAG_NAME = "dive"
_START_STAMP_NS = 1_700_000_000 * 10**9
_TYPESTORE = get_typestore(Stores.ROS2_JAZZY)
_TF_MESSAGE_TYPE = "tf2_msgs/msg/TFMessage"
_UNSPECIFIED_DURATION = QosTime(0, 0)
_TRANSIENT_LOCAL_QOS = Qos(
    history=QosHistory.KEEP_LAST,
    depth=1,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=_UNSPECIFIED_DURATION,
    lifespan=_UNSPECIFIED_DURATION,
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_UNSPECIFIED_DURATION,
    avoid_ros_namespace_conventions=False,
)

# Each is a topic and its message type. The sensor topics are in the order of `sensors.build_sensor_messages`.
_SENSOR_TOPICS = (
    ("/tf", _TF_MESSAGE_TYPE),
    ("/altitude", "sensor_msgs/msg/Range"),
    ("/camera/camera_info", "sensor_msgs/msg/CameraInfo"),
)
_RAW_IMAGE_TOPIC = ("/camera/image_raw", "sensor_msgs/msg/Image")
_COMPRESSED_IMAGE_TOPIC = ("/camera/image_raw/compressed", "sensor_msgs/msg/CompressedImage")

RenderedSamples = Iterable[tuple[SensorSample, np.ndarray]]


def record_simulation(
    settings: SimulationSettings,
    output_directory: Path,
    raw: bool = False,
    show_progress: Callable[[RenderedSamples, int], RenderedSamples] | None = None,
) -> dict[str, Any]:
    """Simulate a survey, and write its bag and `truth.json`. No file appears until all are complete.

    Args:
        settings: The settings of the simulation.
        output_directory: A new or empty directory, which becomes the bag's directory.
        raw: Whether to store uncompressed images instead of JPEG.
        show_progress: Wraps the iterable of rendered frames, given its length.

    Returns:
        The content of `truth.json`.

    Raises:
        AquaError: If `output_directory` exists and is not an empty directory.
    """
    require_empty_directory(output_directory)
    simulation = Simulation(settings)
    rendered_samples: RenderedSamples = map_ordered(
        lambda sample: (sample, simulation.dive.render_frame(sample.time)), simulation.samples
    )
    if show_progress is not None:
        rendered_samples = show_progress(rendered_samples, len(simulation.samples))

    with commit_directory(output_directory) as staging_directory:
        # The writer names the database file after the bag's directory.
        bag_directory = staging_directory.with_name(_BAG_NAME)
        write_bag(bag_directory, simulation.dive.camera_model, rendered_samples, raw)
        bag_directory.rename(staging_directory)
        ground_truth = simulation.get_ground_truth()
        (staging_directory / "truth.json").write_text(json.dumps(ground_truth, indent=1))
    return ground_truth


def write_bag(bag_directory: Path, camera_model: CameraModel, rendered_samples: RenderedSamples, raw: bool) -> None:
    """Write images, with their TF, altitude and calibration messages, as a ROS 2 bag.

    Args:
        bag_directory: The bag's directory, which must not exist.
        camera_model: The camera's calibration.
        rendered_samples: Pairs of sensor readings and an (H, W, 3) uint8 BGR image, in time order.
        raw: Whether to store uncompressed images instead of JPEG.
    """
    frame_ids = sensors.VehicleFrameIds()
    image_topic = _RAW_IMAGE_TOPIC if raw else _COMPRESSED_IMAGE_TOPIC
    with Writer(bag_directory, version=8) as writer:
        static_tf_connection = writer.add_connection(
            "/tf_static", _TF_MESSAGE_TYPE, typestore=_TYPESTORE, offered_qos_profiles=[_TRANSIENT_LOCAL_QOS]
        )
        connections = [
            writer.add_connection(topic, message_type, typestore=_TYPESTORE)
            for topic, message_type in (*_SENSOR_TOPICS, image_topic)
        ]
        _write_message(
            writer, static_tf_connection, _START_STAMP_NS, sensors.build_static_transforms(_START_STAMP_NS, frame_ids)
        )
        for sample, image in rendered_samples:
            stamp_ns = _START_STAMP_NS + round(sample.time * 1e9)
            sensor_fields = sensors.build_sensor_messages(
                stamp_ns, frame_ids, camera_model, sample.odometry, sample.altitude
            )
            image_fields = {"header": sensors.build_header(stamp_ns, frame_ids.camera), **_encode_image(image, raw)}
            for connection, fields in zip(connections, (*sensor_fields, image_fields), strict=True):
                _write_message(writer, connection, stamp_ns, fields)


def build_message(message_type: str, fields: sensors.MessageFields, typestore: Typestore = _TYPESTORE) -> Any:
    """Build a `rosbags` message from nested dictionaries. Numeric fields that are missing default to 0."""
    _, field_definitions = typestore.fielddefs[message_type]
    values = {name: _build_field(definition, fields.get(name), typestore) for name, definition in field_definitions}
    return typestore.types[message_type](**values)


def _build_field(definition: Any, value: Any, typestore: Typestore) -> Any:
    """Convert `value`, which is None for a missing field, to the type in a `rosbags` field definition."""
    node_type, type_arguments = definition
    if node_type == Nodetype.NAME:
        return build_message(type_arguments, value or {}, typestore)
    if node_type == Nodetype.BASE:
        return 0 if value is None else value

    element_definition, _ = type_arguments  # of an array or a sequence
    element_node_type, _ = element_definition
    if element_node_type == Nodetype.NAME:
        return [_build_field(element_definition, element, typestore) for element in value]
    return np.asarray(value)


def _encode_image(image: np.ndarray, raw: bool) -> sensors.MessageFields:
    """Return the fields of an `Image` or a `CompressedImage`, without the header."""
    if raw:
        height, width = image.shape[:2]
        return {"width": width, "height": height, "step": 3 * width, "encoding": "bgr8", "data": image.ravel()}
    _, jpeg = cv2.imencode(".jpg", image)
    return {"format": "bgr8; jpeg compressed bgr8", "data": jpeg.ravel()}


def _write_message(writer: Writer, connection: Connection, stamp_ns: int, fields: sensors.MessageFields) -> None:
    message = build_message(connection.msgtype, fields)
    writer.write(connection, stamp_ns, _TYPESTORE.serialize_cdr(message, connection.msgtype))
