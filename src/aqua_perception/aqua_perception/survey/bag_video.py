"""The video message types in bags, whose definitions may be missing or incomplete."""

from aqua_perception.sensors.headers import Message
from aqua_perception.sensors.video_messages import COMPRESSED_VIDEO_TYPE, FFMPEG_PACKET_TYPE, VIDEO_TYPES
from aqua_perception.survey.bag_definitions import build_message_definition
from aqua_perception.survey.bag_file import IMAGE_TYPES, deserialize_message
from aqua_perception.survey.bag_storage.base import SerializedMessage

_BLUEOS_VIDEO_TYPE = "foxglove.CompressedVideo"
# `BagFile.list_topics` needs the package of a type outside sensor_msgs, and `BagFile.get_channels` takes none.
CAMERA_TYPES = (*IMAGE_TYPES, "CompressedVideo", "FFMPEGPacket", *VIDEO_TYPES, _BLUEOS_VIDEO_TYPE)

_LAYOUTS_BY_TYPE = {
    COMPRESSED_VIDEO_TYPE: "builtin_interfaces/Time timestamp; string frame_id; uint8[] data; string format",
    FFMPEG_PACKET_TYPE: (
        "std_msgs/Header header; int32 width; int32 height; string encoding;"
        "uint64 pts; uint8 flags; bool is_bigendian; uint8[] data"
    ),
}


def deserialize_camera_message(serialized: SerializedMessage) -> Message:
    """Return the fields of a message of one of `CAMERA_TYPES`, or raise `AquaError` if it is corrupt.

    Humble's bags store no definitions, and BlueOS stores a `.msg` file without its dependencies.
    """
    channel = serialized.channel
    if channel.message_type == _BLUEOS_VIDEO_TYPE:
        channel = channel._replace(message_type=COMPRESSED_VIDEO_TYPE, definition="")
    if not channel.definition and channel.message_type in _LAYOUTS_BY_TYPE:
        channel = channel._replace(definition=build_message_definition(_LAYOUTS_BY_TYPE[channel.message_type]))
    return deserialize_message(serialized._replace(channel=channel))
