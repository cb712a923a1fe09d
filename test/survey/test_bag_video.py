"""Reading H.264 and H.265 from bags."""

import sqlite3
import struct
from contextlib import closing

import numpy as np
import pytest
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from aqua_perception.simulation.seabed import sensors
from aqua_perception.simulation.seabed.bag import build_message
from aqua_perception.survey.bag_file import BagFile
from aqua_perception.survey.bag_reader import BagReader
from aqua_perception.survey.bag_topics import select_topics
from aqua_perception.survey.recording import Recording, RecordingType
from aqua_perception.survey.settings import SurveySettings
from helpers.bag_files import START_TIME_NS
from helpers.video_messages import FRAME_COUNT, encode_packets, read_frame_index

IMAGE_TYPE = "sensor_msgs/msg/CompressedImage"
VIDEO_TYPE = "foxglove_msgs/msg/CompressedVideo"
PACKET_TYPE = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
VIDEO_DEFINITION = "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format\n"
PACKET_DEFINITION = (
    "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\n"
    "uint64 pts\nuint8 flags\nbool is_bigendian\nuint8[] data\n"
)
TYPESTORE = get_typestore(Stores.ROS2_HUMBLE)
TYPESTORE.register(get_types_from_msg(VIDEO_DEFINITION, VIDEO_TYPE))
TYPESTORE.register(get_types_from_msg(PACKET_DEFINITION, PACKET_TYPE))
ALL_INDICES = list(range(FRAME_COUNT))


def get_time_ns(index):
    return START_TIME_NS + index * 10**8


def serialize_packet(message_type, stamp_index, data, codec):
    header = sensors.build_header(get_time_ns(stamp_index), "camera")
    fields = {"header": header, "timestamp": header["stamp"], "frame_id": "camera", "format": codec, "encoding": codec}
    message = build_message(message_type, fields | {"data": np.frombuffer(data, np.uint8)}, TYPESTORE)
    return bytes(TYPESTORE.serialize_cdr(message, message_type))


def write_video_bag(directory, packets, message_type=VIDEO_TYPE, codec="h264"):
    with rosbag2.Writer(directory / "bag", version=8) as writer:
        connection = writer.add_connection("/camera/image_raw/ffmpeg", message_type, typestore=TYPESTORE)
        for index, (frame_index, data) in enumerate(packets):
            writer.write(connection, get_time_ns(index), serialize_packet(message_type, frame_index, data, codec))
    return directory / "bag" / "bag.db3"


def write_blueos_recording(path, packets):
    """Write an MCAP file as BlueOS does: no profile, a definition without dependencies, JSON, and send stamps."""

    def pack_strings(*strings):
        return b"".join(struct.pack("<I", len(string)) + string.encode() for string in strings)

    records = [
        (1, pack_strings("", "mcap-rs")),
        (3, b"\1\0" + pack_strings("foxglove.CompressedVideo", "ros2msg", VIDEO_DEFINITION)),
        (3, b"\2\0" + pack_strings("mavlink.1.1.VFR_HUD", "jsonschema", '{"type":"object"}')),
        (4, b"\1\0\1\0" + pack_strings("video/front/stream", "cdr", "")),
        (4, b"\2\0\2\0" + pack_strings("mavlink/1/1/VFR_HUD", "json", "")),
    ]
    for index, (_, data) in enumerate(packets):
        for channel_id, payload in enumerate((serialize_packet(VIDEO_TYPE, index, data, "h264"), b'{"alt":-4}'), 1):
            records.append((5, struct.pack("<HIQQ", channel_id, index, get_time_ns(index), 0) + payload))
    records += [(15, bytes(4)), (2, bytes(20))]
    content = b"".join(struct.pack("<BQ", opcode, len(record)) + record for opcode, record in records)
    path.write_bytes(b"\x89MCAP0\r\n" + content + b"\x89MCAP0\r\n")
    return path


def read_video(path):
    """Return the reader and the index that each frame shows, after checking the frames' times."""
    reader = BagReader(Recording(RecordingType.BAG, path, (path,)), SurveySettings())
    records = list(reader)
    shown_indices = [read_frame_index(record.frame.raw) for record in records]
    expected_times = [(index - shown_indices[0]) / 10 for index in shown_indices]
    assert [record.time for record in records] == pytest.approx(expected_times, abs=1e-3)
    return reader, shown_indices


@pytest.mark.parametrize("codec", ["h264", "h265"])
@pytest.mark.parametrize("message_type", [IMAGE_TYPE, VIDEO_TYPE, PACKET_TYPE])
def test_all_frames_of_a_video_with_b_frames_are_read(tmp_path, message_type, codec):
    reader, shown_indices = read_video(write_video_bag(tmp_path, encode_packets(codec, 3), message_type, codec))
    assert shown_indices == ALL_INDICES
    assert reader.errors == []


@pytest.mark.parametrize("message_type", [VIDEO_TYPE, PACKET_TYPE])
def test_humble_bag_needs_no_definitions(tmp_path, message_type):
    path = write_video_bag(tmp_path, encode_packets(), message_type)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM message_definitions")
    _, shown_indices = read_video(path)
    assert shown_indices == ALL_INDICES


def test_blueos_recording_that_starts_between_keyframes_is_complete(tmp_path):
    reader, shown_indices = read_video(write_blueos_recording(tmp_path / "a.mcap", encode_packets("h264", 3)[4:]))
    assert shown_indices == ALL_INDICES[10:]
    assert reader.errors == []
    assert "the video starts between keyframes, so its first 6 frames are skipped" in reader.notes


def test_lost_packet_is_an_error(tmp_path):
    packets = encode_packets()
    reader, shown_indices = read_video(write_video_bag(tmp_path, packets[:4] + packets[5:]))
    assert shown_indices == ALL_INDICES[:4] + ALL_INDICES[10:]
    assert reader.errors == ["5 frames cannot be read: video packets are missing or corrupt"]


def test_video_without_a_keyframe_is_an_error(tmp_path):
    reader, shown_indices = read_video(write_video_bag(tmp_path, encode_packets()[1:9]))
    assert shown_indices == []
    assert reader.errors == ["8 frames cannot be read: the video has no keyframe"]


def test_camera_info_is_beside_the_base_topic(tmp_path):
    with closing(BagFile([write_video_bag(tmp_path, encode_packets(), PACKET_TYPE)])) as bag:
        assert select_topics(bag, SurveySettings()).camera_info == "/camera/camera_info"
