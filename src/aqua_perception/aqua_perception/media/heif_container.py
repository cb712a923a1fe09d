"""Parses the item table of a HEIF file (ISO/IEC 23008-12), whose tile grids PyAV does not expose."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from aqua_perception.errors import AquaError

_MAX_TABLE_BYTES = 1 << 20  # a photo of 1,000 tiles has about 50 kB
_MAX_EXTENT_COUNT = 256  # per item


class ByteReader:
    """Reads big-endian fields in sequence, and raises `AquaError` at the end of the data."""

    def __init__(self, content: bytes | memoryview) -> None:
        self.remaining_bytes = memoryview(content)

    def read_bytes(self, byte_count: int) -> memoryview:
        """Return the next `byte_count` bytes, without a copy."""
        if not 0 <= byte_count <= len(self.remaining_bytes):
            raise AquaError("the HEIF data is corrupt or truncated")
        content = self.remaining_bytes[:byte_count]
        self.remaining_bytes = self.remaining_bytes[byte_count:]
        return content

    def read_integer(self, byte_count: int, is_signed: bool = False) -> int:
        """Return the next integer of `byte_count` bytes."""
        return int.from_bytes(self.read_bytes(byte_count), "big", signed=is_signed)

    def read_type(self) -> str:
        """Return the next four-character code."""
        return str(self.read_bytes(4), "latin-1")

    def read_version_and_flags(self) -> tuple[int, int]:
        """Return the two fields that start a versioned box."""
        return self.read_integer(1), self.read_integer(3)

    def iterate_boxes(self) -> Iterator[tuple[str, memoryview]]:
        """Yield the type and payload of each remaining box."""
        while self.remaining_bytes:
            available_size = len(self.remaining_bytes)
            box_size = self.read_integer(4) or available_size
            box_type = self.read_type()
            if box_size == 1:
                box_size = self.read_integer(8)
            header_size = available_size - len(self.remaining_bytes)
            yield box_type, self.read_bytes(box_size - header_size)


@dataclass
class HeifItem:
    """A coded image, a grid of images, or a block of metadata.

    Attributes:
        type: The four-character code, such as `hvc1`, `grid` or `Exif`.
        extents: The parts of its data.
        properties: The payload of each property by type, in the order in which they apply.
        references: The ids of other items by reference type, such as the tiles under `dimg`.
    """

    type: str = ""
    extents: list[memoryview] = field(default_factory=list)
    properties: dict[str, memoryview] = field(default_factory=dict)
    references: dict[str, list[int]] = field(default_factory=dict)


def parse_heif_items(content: bytes | memoryview) -> tuple[int, dict[int, HeifItem]]:
    """Return the id of the primary image and all items by id. An unknown id gives an empty item.

    Raises:
        AquaError: If the file is corrupt or truncated, or has no item table.
    """
    file_boxes = ByteReader(content).iterate_boxes()
    meta_box = next((payload for box_type, payload in file_boxes if box_type == "meta"), None)
    if meta_box is None:
        raise AquaError("the HEIF file has no still image")
    reader = ByteReader(meta_box)
    reader.read_version_and_flags()
    boxes = defaultdict(lambda: memoryview(b""), reader.iterate_boxes())
    if len(meta_box) - len(boxes["idat"]) > _MAX_TABLE_BYTES:
        raise AquaError(f"the HEIF item table exceeds the limit of {_MAX_TABLE_BYTES:,} bytes")

    items: dict[int, HeifItem] = defaultdict(HeifItem)
    _parse_types(ByteReader(boxes["iinf"]), items)
    _parse_locations(ByteReader(boxes["iloc"]), items, memoryview(content), boxes["idat"])
    _parse_properties(ByteReader(boxes["iprp"]), items)
    if boxes["iref"]:
        _parse_references(ByteReader(boxes["iref"]), items)
    reader = ByteReader(boxes["pitm"])
    version, _ = reader.read_version_and_flags()
    return reader.read_integer(4 if version else 2), items


def _parse_types(reader: ByteReader, items: dict[int, HeifItem]) -> None:
    version, _ = reader.read_version_and_flags()
    reader.read_bytes(4 if version else 2)  # the entry count
    for _, payload in reader.iterate_boxes():
        entry = ByteReader(payload)
        entry_version, _ = entry.read_version_and_flags()
        item_id = entry.read_integer(4 if entry_version > 2 else 2)
        entry.read_bytes(2)  # the protection index
        items[item_id].type = entry.read_type()


def _parse_locations(
    reader: ByteReader, items: dict[int, HeifItem], file_content: memoryview, inline_content: memoryview
) -> None:
    version, _ = reader.read_version_and_flags()
    offset_size, length_size = divmod(reader.read_integer(1), 16)
    base_offset_size, index_size = divmod(reader.read_integer(1), 16)
    id_size = 4 if version > 1 else 2
    for _ in range(reader.read_integer(id_size)):
        item = items[reader.read_integer(id_size)]
        is_inline = version > 0 and reader.read_integer(2) == 1
        source = inline_content if is_inline else file_content
        reader.read_bytes(2)  # the data reference index
        base_offset = reader.read_integer(base_offset_size)
        extent_count = reader.read_integer(2)
        if extent_count > (_MAX_EXTENT_COUNT if length_size else 1):
            raise AquaError(f"a HEIF item has too many extents: {extent_count}")
        for _ in range(extent_count):
            reader.read_bytes(index_size if version else 0)
            extent = ByteReader(source[base_offset + reader.read_integer(offset_size) :])
            length = reader.read_integer(length_size) or len(extent.remaining_bytes)
            item.extents.append(extent.read_bytes(length))
        if sum(map(len, item.extents)) > len(source):
            raise AquaError("a HEIF item is larger than its file")


def _parse_properties(reader: ByteReader, items: dict[int, HeifItem]) -> None:
    properties: list[tuple[str, memoryview]] = []
    for box_type, payload in reader.iterate_boxes():
        if box_type == "ipco":
            properties = list(ByteReader(payload).iterate_boxes())
        elif box_type == "ipma":
            _parse_associations(ByteReader(payload), items, properties)


def _parse_associations(
    reader: ByteReader, items: dict[int, HeifItem], properties: list[tuple[str, memoryview]]
) -> None:
    version, flags = reader.read_version_and_flags()
    index_size, index_mask = (2, 0x7FFF) if flags & 1 else (1, 0x7F)
    for _ in range(reader.read_integer(4)):
        item = items[reader.read_integer(4 if version else 2)]
        for _ in range(reader.read_integer(1)):
            index = reader.read_integer(index_size) & index_mask  # starts at 1; 0 means no property
            if 0 < index <= len(properties):
                property_type, payload = properties[index - 1]
                if property_type == "colr":  # an item may have both an ICC profile and `nclx` coefficients
                    property_type = ByteReader(payload).read_type()
                item.properties[property_type] = payload


def _parse_references(reader: ByteReader, items: dict[int, HeifItem]) -> None:
    version, _ = reader.read_version_and_flags()
    id_size = 4 if version else 2
    for reference_type, payload in reader.iterate_boxes():
        entry = ByteReader(payload)
        item = items[entry.read_integer(id_size)]
        item.references[reference_type] = [entry.read_integer(id_size) for _ in range(entry.read_integer(2))]
