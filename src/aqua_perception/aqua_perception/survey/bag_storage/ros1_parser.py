"""Parses the records of a ROS 1 bag in order. The format is specified at https://wiki.ros.org/Bags/Format/2.0."""

import struct
from collections.abc import Iterator
from io import BytesIO
from typing import BinaryIO

from rosbags.typesys.msg import normalize_msgtype

from aqua_perception.survey.bag_storage.base import MAX_RECORD_BYTES, Channel, SerializedMessage
from aqua_perception.survey.bag_storage.compression import decompress_data
from aqua_perception.survey.bag_storage.sequential import read_exactly, read_integer, read_sized_bytes

_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE_OPCODE = b"\x02"
_CHUNK_OPCODE = b"\x05"
_CONNECTION_OPCODE = b"\x07"
_TIME = struct.Struct("<II")  # seconds, nanoseconds

_Fields = dict[bytes, bytes]


def parse_ros1_messages(file: BinaryIO) -> Iterator[SerializedMessage]:
    """Yield the messages of a bag without a valid index, and then raise an exception.

    Only the index shows that a bag has all of its messages, so the end of the file is an error too.
    """
    if file.read(len(_MAGIC)) != _MAGIC:
        raise ValueError("it is not a ROS 1 bag of version 2.0")
    channels: dict[bytes, Channel] = {}
    for header, content in _read_records(file):
        if header[b"op"] == _CONNECTION_OPCODE:
            fields = _parse_fields(content)
            message_type = normalize_msgtype(fields[b"type"].decode())
            definition = fields[b"message_definition"].decode(errors="replace")
            channels[header[b"conn"]] = Channel(header[b"topic"].decode(), message_type, definition, is_ros1=True)
        elif header[b"op"] == _MESSAGE_OPCODE:
            seconds, nanoseconds = _TIME.unpack(header[b"time"])
            yield SerializedMessage(channels[header[b"conn"]], seconds * 10**9 + nanoseconds, content)


def _read_records(file: BinaryIO) -> Iterator[tuple[_Fields, bytes]]:
    """Yield the header and content of each record, with chunks replaced by their records."""
    while True:
        header, size = _read_record_header(file)
        if header.get(b"encryptor"):
            raise ValueError("it is encrypted")
        if header[b"op"] != _CHUNK_OPCODE:
            yield header, read_exactly(file, size)
        elif header[b"compression"] != b"none":  # otherwise, the chunk's records simply follow
            # The chunk that was being written has both sizes 0, and extends to the end of the file.
            content = file.read(min(size or MAX_RECORD_BYTES, MAX_RECORD_BYTES))
            uncompressed_size = int.from_bytes(header[b"size"], "little")
            content = decompress_data(content, header[b"compression"].decode(), uncompressed_size)
            records = BytesIO(content)
            while records.tell() < len(content):
                header, size = _read_record_header(records)
                yield header, read_exactly(records, size)


def _read_record_header(stream: BinaryIO) -> tuple[_Fields, int]:
    header = _parse_fields(read_sized_bytes(stream))
    if b"op" not in header:
        raise ValueError("a record has an invalid header")
    return header, read_integer(stream, 4)


def _parse_fields(content: bytes) -> _Fields:
    stream = BytesIO(content)
    fields = {}
    while stream.tell() < len(content):
        name, separator, value = read_sized_bytes(stream).partition(b"=")
        if not separator:
            raise ValueError("a record has an invalid header")
        fields[name] = value
    return fields
