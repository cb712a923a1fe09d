"""Detection of truncated video files from their container structure. FFmpeg reads most of them without an error."""

import re
import struct
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

_SEARCH_BYTE_COUNT = 1 << 17  # more than the largest packet of an MPEG program stream

_TS_SYNC_BYTE = b"G"
_TS_PACKET_LAYOUTS = ((188, 0), (192, 4), (204, 0))  # the packet size, and the offset of the sync byte
_TS_CHECKED_PACKET_COUNT = 3
_PS_PACKET_HEADER = re.compile(rb"\x00\x00\x01[\xbb-\xef](..)", re.DOTALL)  # the stream id, then the payload size
_ASF_DATA_OBJECT_ID = uuid.UUID("75b22636-668e-11cf-a6d9-00aa0062ce6c").bytes_le
_ASF_OBJECT_HEADER = struct.Struct("<16sQ")
_MATROSKA_SEGMENT_ID = bytes.fromhex("18538067")
_FLV_TAG_HEADER_SIZE = 11
_MP4_MEDIA_BOX_TYPES = (b"mdat", b"moof")
_MAX_CHUNK_COUNT = 1_000_000


def is_file_truncated(path: Path, format_name: str) -> bool:
    """Return whether a video file ends inside a packet, or before the size that its header declares.

    Args:
        path: The file.
        format_name: The first name of its FFmpeg demuxer. The result is false for a format without a check.
    """
    check = _CHECKS_BY_FORMAT.get(format_name)
    if check is None or not path.is_file():
        return False
    with path.open("rb") as file:
        return check(file, path.stat().st_size)


def _read_range(file: BinaryIO, offset: int, byte_count: int = _SEARCH_BYTE_COUNT) -> bytes:
    file.seek(max(0, offset))
    return file.read(byte_count)


def _is_transport_stream_truncated(file: BinaryIO, file_size: int) -> bool:
    """Check the last packets' alignment to the end of the file, because a capture may start inside a packet."""
    tail = _read_range(file, file_size - _SEARCH_BYTE_COUNT)
    return not any(
        tail[sync_offset - _TS_CHECKED_PACKET_COUNT * packet_size :: packet_size]
        == _TS_SYNC_BYTE * _TS_CHECKED_PACKET_COUNT
        for packet_size, sync_offset in _TS_PACKET_LAYOUTS
    )


def _is_program_stream_truncated(file: BinaryIO, file_size: int) -> bool:
    """Check that a packet ends with the file, or else that none is cut off. Audio data can resemble a header."""
    tail = _read_range(file, file_size - _SEARCH_BYTE_COUNT).removesuffix(b"\x00\x00\x01\xb9")  # the end code
    packet_ends = [match.end() + int.from_bytes(match[1], "big") for match in _PS_PACKET_HEADER.finditer(tail)]
    return bool(packet_ends) and len(tail) not in packet_ends and packet_ends[-1] > len(tail)


def _is_asf_truncated(file: BinaryIO, file_size: int) -> bool:
    """Check the size of the data object, which follows the header object."""
    _, header_size = _ASF_OBJECT_HEADER.unpack(_read_range(file, 0, _ASF_OBJECT_HEADER.size))
    if header_size + _ASF_OBJECT_HEADER.size > file_size:
        return True
    object_id, data_size = _ASF_OBJECT_HEADER.unpack(_read_range(file, header_size, _ASF_OBJECT_HEADER.size))
    return bool(object_id == _ASF_DATA_OBJECT_ID and header_size + data_size > file_size)


def _is_matroska_truncated(file: BinaryIO, file_size: int) -> bool:
    """Check the size of the segment. It is a variable-length integer, whose bits are all set if it is unknown."""
    head = _read_range(file, 0)
    _, _, segment = head.partition(_MATROSKA_SEGMENT_ID)
    if not segment:
        return False
    field_length = 9 - segment[0].bit_length()
    unknown_size = (1 << 7 * field_length) - 1
    segment_size = int.from_bytes(segment[:field_length], "big") & unknown_size
    content_offset = len(head) - len(segment) + field_length
    return segment_size != unknown_size and content_offset + segment_size > file_size


def _is_flv_truncated(file: BinaryIO, file_size: int) -> bool:
    """Check that the last 4 bytes are the size of a tag, as they are after every tag."""
    tag_size = int.from_bytes(_read_range(file, file_size - 4), "big")
    tag_header = _read_range(file, file_size - 4 - tag_size, 4)
    return int.from_bytes(tag_header[1:], "big") + _FLV_TAG_HEADER_SIZE != tag_size


def _is_avi_truncated(file: BinaryIO, file_size: int) -> bool:
    """Check the size of the last RIFF chunk. A file has about one for each gigabyte."""
    offset = 0
    for _ in range(_MAX_CHUNK_COUNT):
        header = _read_range(file, offset, 8)
        if not header.startswith(b"RIFF") or header.endswith(b"\xff" * 4):  # a size that is unknown
            break
        offset += len(header) + int.from_bytes(header[4:], "little")
    return offset > file_size


def _is_mp4_truncated(file: BinaryIO, file_size: int) -> bool:
    """Check the sizes of the top-level media boxes. Cameras append other data that is not a valid box."""
    offset = 0
    for _ in range(_MAX_CHUNK_COUNT):
        header = _read_range(file, offset, 16)
        box_size = int.from_bytes(header[:4], "big")
        if box_size == 1:  # a 64-bit size follows the type
            box_size = int.from_bytes(header[8:], "big")
        offset += box_size
        if box_size == 0 or offset >= file_size:
            return offset > file_size and header[4:8] in _MP4_MEDIA_BOX_TYPES
    return False


_CHECKS_BY_FORMAT: dict[str, Callable[[BinaryIO, int], bool]] = {
    "asf": _is_asf_truncated,
    "avi": _is_avi_truncated,
    "flv": _is_flv_truncated,
    "matroska": _is_matroska_truncated,
    "mov": _is_mp4_truncated,
    "mpeg": _is_program_stream_truncated,
    "mpegts": _is_transport_stream_truncated,
}
