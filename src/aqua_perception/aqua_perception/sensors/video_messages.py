"""The message types that carry H.264 or H.265 packets."""

from types import SimpleNamespace
from typing import NamedTuple

from aqua_perception.errors import AquaError
from aqua_perception.sensors.headers import Message

COMPRESSED_VIDEO_TYPE = "foxglove_msgs/msg/CompressedVideo"
FFMPEG_PACKET_TYPE = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
VIDEO_TYPES = (COMPRESSED_VIDEO_TYPE, FFMPEG_PACKET_TYPE)

# A format is a codec name or an encoder name, such as libx264 or hevc_nvenc.
_CODECS_BY_KEYWORD = {"264": "h264", "265": "hevc", "hevc": "hevc"}
_MAX_QUOTED_LENGTH = 40


class VideoPacket(NamedTuple):
    """The content of a video message."""

    header: Message
    codec_name: str  # FFmpeg's
    data: bytes


def parse_video_packet(message: Message) -> VideoPacket | None:
    """Return the packet in a `CompressedVideo`, `FFMPEGPacket` or `CompressedImage`, or None for a still image.

    Raises:
        AquaError: If a video message has a codec other than H.264 and H.265.
    """
    is_ffmpeg_packet = hasattr(message, "pts")
    is_compressed_video = hasattr(message, "timestamp")
    format_name = message.encoding if is_ffmpeg_packet else getattr(message, "format", "")
    for keyword, codec_name in _CODECS_BY_KEYWORD.items():
        if keyword in format_name.lower():
            return VideoPacket(get_message_header(message), codec_name, bytes(message.data))
    if is_ffmpeg_packet or is_compressed_video:
        raise AquaError(f"video format '{format_name[:_MAX_QUOTED_LENGTH]}' is not supported; expected h264 or h265")
    return None


def get_message_header(message: Message) -> Message:
    """Return a message's `header`, or an equivalent for a `CompressedVideo`, which has none."""
    if hasattr(message, "header"):
        return message.header
    return SimpleNamespace(stamp=message.timestamp, frame_id=message.frame_id)


def remove_video_transport(topic: str) -> str:
    """Return `topic` without the suffix of a video plugin of image_transport."""
    return topic.removesuffix("/ffmpeg").removesuffix("/foxglove")
