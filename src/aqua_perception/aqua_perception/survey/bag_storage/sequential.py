"""Reads a file that has no usable index from its start, as far as it is intact."""

from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from aqua_perception.errors import get_first_line
from aqua_perception.survey.bag_storage.base import (
    MAX_RECORD_BYTES,
    TRUNCATION_ERROR,
    Channel,
    SerializedMessage,
    Storage,
)

# Yields the messages of a file in the order in which they are stored, and raises where the file is corrupt.
MessageParser = Callable[[BinaryIO], Iterator[SerializedMessage]]


class SequentialStorage(Storage):
    """Parses the whole file once to count its messages, and again for each `read_messages`."""

    def __init__(self, path: Path, parse_messages: MessageParser) -> None:
        super().__init__()
        self._path = path
        self._parse_messages = parse_messages
        with path.open("rb") as file:
            try:
                for message in parse_messages(file):
                    self._count_messages(message.channel, 1, message.time_ns, message.time_ns)
            except Exception as error:  # each decompressor has its own exception types
                self.error = get_first_line(error)

    def read_messages(self, channels: Collection[Channel]) -> Generator[SerializedMessage, None, None]:
        known_errors = (Exception,) if self.error else ()
        with self._path.open("rb") as file, suppress(*known_errors):
            yield from (message for message in self._parse_messages(file) if message.channel in channels)


def read_exactly(stream: BinaryIO, size: int) -> bytes:
    """Return the next `size` bytes. Raises `EOFError` if there are fewer, and `ValueError` above the size limit."""
    if size > MAX_RECORD_BYTES:
        raise ValueError(f"a record is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB")
    content = stream.read(size)
    if len(content) < size:
        raise EOFError(TRUNCATION_ERROR)
    return content


def read_integer(stream: BinaryIO, size: int) -> int:
    """Return the next `size` bytes as an unsigned little-endian integer."""
    return int.from_bytes(read_exactly(stream, size), "little")


def read_sized_bytes(stream: BinaryIO) -> bytes:
    """Return the bytes that follow their length as a 32-bit integer."""
    return read_exactly(stream, read_integer(stream, 4))
