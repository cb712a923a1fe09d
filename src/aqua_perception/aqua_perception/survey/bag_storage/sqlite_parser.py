"""Recovers the messages of a corrupt SQLite bag from its leaf pages, without the B-tree that leads to them.

The format is specified at https://www.sqlite.org/fileformat.html.
"""

import os
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import BinaryIO

from aqua_perception.survey.bag_storage.base import MAX_RECORD_BYTES, Channel, SerializedMessage

_PAGE_SIZE_OFFSET = 16
_MAX_PAGE_SIZE = 65_536  # which the header stores as 1
_TABLE_LEAF_TYPE = b"\x0d"
_LEAF_HEADER = struct.Struct(">3xH3x")  # the number of cells
_PAGE_NUMBER = struct.Struct(">I")
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}  # by serial type
_ONE_SERIAL_TYPE = 9
_MIN_BLOB_SERIAL_TYPE = 12
_MAX_VARINT_BYTES = 9
_CELL_ERRORS = (IndexError, KeyError, ValueError, struct.error)


def parse_sqlite_messages(file: BinaryIO, channels: Mapping[int, Channel]) -> Iterator[SerializedMessage]:
    """Yield each intact row of the table `messages`, in the order of insertion. `channels` is keyed by topic id."""
    reader = _PageReader(file)
    cells_by_row_id: dict[int, tuple[int, int]] = {}  # the page number and the offset
    for page_number in range(2, reader.page_count + 1):  # the first page holds the schema
        page = reader.read_page(page_number)
        for offset in _list_cell_offsets(page):
            with suppress(*_CELL_ERRORS):
                _, row_id, payload_offset = _parse_cell_header(page, offset)
                _parse_message_row(page[payload_offset:])  # raises for a row of another table
                cells_by_row_id[row_id] = (page_number, offset)

    for _, (page_number, offset) in sorted(cells_by_row_id.items()):
        try:
            topic_id, time_ns, payload = _parse_message_row(reader.read_cell_payload(page_number, offset))
            message = SerializedMessage(channels[topic_id], time_ns, payload)
        except _CELL_ERRORS:
            continue
        yield message


class _PageReader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.seek(_PAGE_SIZE_OFFSET)
        stored_page_size = int.from_bytes(file.read(2), "big")
        self._page_size = _MAX_PAGE_SIZE if stored_page_size == 1 else stored_page_size
        self.page_count = file.seek(0, os.SEEK_END) // self._page_size

    def read_page(self, page_number: int) -> bytes:
        """Return a page, or raise `IndexError` if the file does not have it. Pages are numbered from 1."""
        if not 1 <= page_number <= self.page_count:
            raise IndexError(f"page {page_number} is missing")
        self._file.seek((page_number - 1) * self._page_size)
        return self._file.read(self._page_size)

    def read_cell_payload(self, page_number: int, offset: int) -> bytes:
        """Return the payload of a table leaf's cell, including the part in its chain of overflow pages."""
        page = self.read_page(page_number)
        size, _, offset = _parse_cell_header(page, offset)
        local_size = self._compute_local_size(size)
        payload = bytearray(page[offset : offset + local_size])
        pointer_offset = offset + local_size
        while len(payload) < size:
            (page_number,) = _PAGE_NUMBER.unpack_from(page, pointer_offset)
            page = self.read_page(page_number)
            pointer_offset = 0
            payload += page[_PAGE_NUMBER.size :]
        return bytes(payload[:size])

    def _compute_local_size(self, payload_size: int) -> int:
        """Return the number of payload bytes in the leaf page itself, by the formula of the specification."""
        max_size = self._page_size - 35
        if payload_size <= max_size:
            return payload_size
        min_size = (self._page_size - 12) * 32 // 255 - 23
        size = min_size + (payload_size - min_size) % (self._page_size - _PAGE_NUMBER.size)
        return size if size <= max_size else min_size


def _list_cell_offsets(page: bytes) -> tuple[int, ...]:
    """Return the offsets of the cells of a table leaf page, or none for any other page."""
    if page.startswith(_TABLE_LEAF_TYPE):
        with suppress(struct.error):
            (cell_count,) = _LEAF_HEADER.unpack_from(page)
            return struct.unpack_from(f">{cell_count}H", page, _LEAF_HEADER.size)
    return ()


def _parse_cell_header(page: bytes, offset: int) -> tuple[int, int, int]:
    """Return the size of the payload, the row id, and the offset of the payload."""
    payload_size, offset = _parse_varint(page, offset)
    row_id, offset = _parse_varint(page, offset)
    if payload_size > MAX_RECORD_BYTES:
        raise ValueError("the cell is too large")
    return payload_size, row_id, offset


def _parse_message_row(record: bytes) -> tuple[int, int, bytes]:
    """Return the columns `topic_id`, `timestamp` and `data`. Raises one of `_CELL_ERRORS` for any other record."""
    header_size, offset = _parse_varint(record, 0)
    serial_types = []
    while offset < header_size:
        serial_type, offset = _parse_varint(record, offset)
        serial_types.append(serial_type)
    _, *integer_types, data_type = serial_types  # the first column is the row id, which the cell stores
    if data_type < _MIN_BLOB_SERIAL_TYPE or data_type % 2:
        raise ValueError("the last column is not a blob")

    integers = []
    for serial_type in integer_types:
        end = offset + _INTEGER_SIZES[serial_type]
        integers.append(1 if serial_type == _ONE_SERIAL_TYPE else int.from_bytes(record[offset:end], "big"))
        offset = end
    topic_id, time_ns = integers
    return topic_id, time_ns, record[offset:]


def _parse_varint(content: bytes, offset: int) -> tuple[int, int]:
    """Return the value and the offset after it. No size or row id in a bag needs the ninth byte."""
    value = 0
    for index in range(offset, offset + _MAX_VARINT_BYTES - 1):
        value = value << 7 | content[index] & 0x7F
        if content[index] < 0x80:
            return value, index + 1
    raise ValueError("the integer is too large")
