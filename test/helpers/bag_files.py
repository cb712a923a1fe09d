"""Writes ROS 1 and ROS 2 bags with arbitrary messages."""

from typing import NamedTuple

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from aqua_perception.simulation.seabed import sensors
from aqua_perception.simulation.seabed.bag import build_message

START_TIME_NS = 1_700_000_000 * 10**9
ROS1_CHUNK_BYTES = 50_000
TF_TYPE = "tf2_msgs/msg/TFMessage"


class BagEntry(NamedTuple):
    topic: str
    message_type: str
    time_ns: int
    fields: dict  # by their ROS 2 names


def write_bag_entries(path, entries, compression=None, definitions=None):
    """Write a ROS 1 bag if `path` ends in `.bag`, an MCAP bag if it is named `mcap`, and otherwise an SQLite bag.

    `compression` is `BZ2` or `LZ4` for ROS 1, and the mode `FILE`, `MESSAGE` or `STORAGE` for ROS 2. `definitions`
    has the `.msg` text of further types, by name.
    """
    is_ros1 = path.suffix == ".bag"
    typestore = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    typestore.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF_TYPE))
    for type_name, definition in (definitions or {}).items():
        typestore.register(get_types_from_msg(definition, type_name))
    if is_ros1:
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = ROS1_CHUNK_BYTES
        if compression:
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
        serialize = typestore.serialize_ros1
    else:
        storage_plugin = rosbag2.StoragePlugin.MCAP if path.name == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag2.Writer(path, version=8, storage_plugin=storage_plugin)
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
        serialize = typestore.serialize_cdr

    connections = {}
    with writer:
        for topic, message_type, time_ns, fields in entries:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message_type, typestore=typestore)
            if is_ros1:  # its CameraInfo has D, K, R and P
                fields = {name.upper() if len(name) == 1 else name: value for name, value in fields.items()}
            message = build_message(message_type, fields, typestore)
            writer.write(connections[topic], time_ns, serialize(message, message_type))
    return path


def make_image_entry(topic, time_ns, encoding="bgr8", bytes_per_pixel=3):
    """Return an entry with a grey 8x6 image."""
    width, height = 8, 6
    fields = {
        "header": sensors.build_header(time_ns, "camera"),
        "width": width,
        "height": height,
        "step": width * bytes_per_pixel,
        "encoding": encoding,
        "data": np.full(width * height * bytes_per_pixel, 100, np.uint8),
    }
    return BagEntry(topic, "sensor_msgs/msg/Image", time_ns, fields)


def make_noise_entries(rng, count, size=6000):
    """Return entries on `/image` at 10 frames per second, each with `size` incompressible bytes."""
    entries = [make_image_entry("/image", START_TIME_NS + index * 10**8) for index in range(count)]
    for entry in entries:
        entry.fields["data"] = rng.integers(0, 256, size, np.uint8)
    return entries


def make_tf_entry(topic, time_ns, x, parent="odom", child="base_link"):
    """Return an entry with a translation of `x` metres."""
    transform = {"translation": {"x": x, "y": 0.0, "z": 0.0}, "rotation": {"x": 0.0, "y": 0.0, "z": 0.0, "w": 1.0}}
    stamped = {"header": sensors.build_header(time_ns, parent), "child_frame_id": child, "transform": transform}
    return BagEntry(topic, TF_TYPE, time_ns, {"transforms": [stamped]})
