"""Parses the records of an MCAP file in order. The format is specified at https://mcap.dev/spec."""

import struct
import zlib
from collections.abc import Iterator
from enum import IntEnum
from io import BytesIO
from typing import BinaryIO

from rosbags.typesys.msg import normalize_msgtype

from aqua_perception.survey.bag_storage.base import MAX_RECORD_BYTES, Channel, SerializedMessage
from aqua_perception.survey.bag_storage.compression import decompress_data
from aqua_perception.survey.bag_storage.sequential import read_exactly, read_integer, read_sized_bytes

_MAGIC = b"\x89MCAP0\r\n"
_MESSAGE_HEADER = struct.Struct("<HIQQ")  # channel id, sequence number, log time, publish time
_CHUNK_HEADER = struct.Struct("<QQQI")  # start time, end time, uncompressed size, CRC


class _Opcode(IntEnum):
    INVALID = 0  # as in the blocks of zeros that a file system leaves after a power loss
    FOOTER = 2
    SCHEMA = 3
    CHANNEL = 4
    MESSAGE = 5
    CHUNK = 6


def parse_mcap_messages(file: BinaryIO) -> Iterator[SerializedMessage]:
    """Yield the messages of an MCAP file. Raises an exception where it is truncated or corrupt."""
    if file.read(len(_MAGIC)) != _MAGIC:
        raise ValueError("it is not an MCAP file")
    schemas: dict[int, tuple[str, str]] = {}  # the type and its definition
    channels: dict[int, Channel] = {}
    for opcode, content in _read_records(file):
        record = BytesIO(content)
        if opcode == _Opcode.MESSAGE:
            channel_id, _, log_time_ns, _ = _MESSAGE_HEADER.unpack(read_exactly(record, _MESSAGE_HEADER.size))
            if channel_id not in channels:
                raise ValueError(f"a message has the unknown channel {channel_id}")
            yield SerializedMessage(channels[channel_id], log_time_ns, record.read())
        elif opcode == _Opcode.SCHEMA:
            schema_id = read_integer(record, 2)
            name, _, definition = _read_strings(record, 3)
            schemas[schema_id] = (name, definition)
        elif opcode == _Opcode.CHANNEL:
            channel_id = read_integer(record, 2)
            name, definition = schemas.get(read_integer(record, 2), ("", ""))
            topic, encoding = _read_strings(record, 2)
            is_ros1 = encoding == "ros1"
            channels[channel_id] = Channel(topic, normalize_msgtype(name) if is_ros1 else name, definition, is_ros1)


def _read_records(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Yield the opcode and content of each record up to the footer, with chunks replaced by their records."""
    while True:
        opcode, size = _read_record_header(file)
        if opcode == _Opcode.CHUNK:
            yield from _read_chunk(BytesIO(file.read(min(size, MAX_RECORD_BYTES))))  # it may be truncated
        elif opcode == _Opcode.FOOTER:
            read_exactly(file, size + len(_MAGIC))
            return
        else:
            yield opcode, read_exactly(file, size)


def _read_chunk(chunk: BinaryIO) -> Iterator[tuple[int, bytes]]:
    _, _, uncompressed_size, checksum = _CHUNK_HEADER.unpack(read_exactly(chunk, _CHUNK_HEADER.size))
    (compression,) = _read_strings(chunk, 1)
    content = chunk.read(min(read_integer(chunk, 8), MAX_RECORD_BYTES))
    if compression and uncompressed_size:
        content = decompress_data(content, compression, uncompressed_size)
    if checksum and len(content) == uncompressed_size and zlib.crc32(content) != checksum:
        raise ValueError("a chunk does not match its checksum")
    records = BytesIO(content)
    while records.tell() < uncompressed_size:
        opcode, size = _read_record_header(records)
        yield opcode, read_exactly(records, size)


def _read_record_header(stream: BinaryIO) -> tuple[int, int]:
    opcode = read_integer(stream, 1)
    if opcode == _Opcode.INVALID:
        raise ValueError("a record has been overwritten with zeros")
    return opcode, read_integer(stream, 8)


def _read_strings(stream: BinaryIO, count: int) -> list[str]:
    return [read_sized_bytes(stream).decode(errors="replace") for _ in range(count)]
