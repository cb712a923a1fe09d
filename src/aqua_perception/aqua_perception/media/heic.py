"""Decodes HEIC photos, which phones store as a grid of HEVC tiles, with PyAV's HEVC decoder."""

from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from aqua_perception.core.image_ops import MAX_PIXELS, Size, validate_image_size
from aqua_perception.errors import AquaError
from aqua_perception.media.heif_container import ByteReader, HeifItem, parse_heif_items

if TYPE_CHECKING:
    import av

_BRANDS = (b"heic", b"heix", b"heim", b"heis")
_MAX_TILE_COUNT = 4096
_MAX_TILE_PADDING = 128  # pixels by which a coded tile may exceed its declared width and height
_YUV_MATRICES = (1, 4, 5, 6, 7, 9)  # the codes of ITU-T H.273 that FFmpeg converts


def is_heic(content: bytes | memoryview) -> bool:
    """Return whether the file type box of `content` lists a HEIC brand."""
    if content[4:8] != b"ftyp":
        return False
    file_type_box = bytes(content[8 : int.from_bytes(content[:4], "big")])
    return any(brand in file_type_box for brand in _BRANDS)


class HeicImage:
    """The primary image of a HEIC file. Only the header is parsed until `decode_pixels` is called.

    Attributes:
        size: The stored (width, height), before cropping and rotation.

    Raises:
        AquaError: If `content` is corrupt, or holds neither an HEVC image nor a grid of them.
    """

    format = "HEIC"

    def __init__(self, content: bytes | memoryview) -> None:
        self._primary_id, self._items = parse_heif_items(content)
        self._primary_item = self._items[self._primary_id]
        self.size = _get_item_size(self._primary_item)
        self._tiles = [self._primary_item]
        self._row_count = 1
        self._column_count = 1
        if self._primary_item.type == "grid":
            grid = ByteReader(b"".join(self._primary_item.extents))
            grid.read_bytes(2)  # the version and flags
            self._row_count = grid.read_integer(1) + 1
            self._column_count = grid.read_integer(1) + 1
            self._tiles = [self._items[tile_id] for tile_id in self._primary_item.references.get("dimg", ())]
        self._validate_tiles()

    def get_exif(self) -> Image.Exif:
        """Return the EXIF data. Its orientation is informative only: the item's properties define the rotation."""
        exif = Image.Exif()
        for item in self._items.values():
            if item.type == "Exif" and self._primary_id in item.references.get("cdsc", [self._primary_id]):
                reader = ByteReader(b"".join(item.extents))
                reader.read_bytes(reader.read_integer(4))  # the prefix of the TIFF header
                exif.load(bytes(reader.remaining_bytes))
                break
        return exif

    def decode_pixels(self, should_apply_orientation: bool) -> np.ndarray:
        """Return the BGR uint8 image (H, W, 3), optionally cropped, rotated and mirrored as the file specifies."""
        width, height = self.size
        tile_width, tile_height = _get_item_size(self._tiles[0])
        image = np.empty((height, width, 3), np.uint8)
        for tile_index, tile in enumerate(self._tiles):
            row, column = divmod(tile_index, self._column_count)
            region = image[row * tile_height :, column * tile_width :][:tile_height, :tile_width]
            region[:] = self._decode_tile(tile)[: region.shape[0], : region.shape[1]]
        if should_apply_orientation:
            for property_type, payload in self._primary_item.properties.items():
                image = _apply_property(image, property_type, ByteReader(payload))
        return np.ascontiguousarray(image)

    def _validate_tiles(self) -> None:
        tile_count = self._row_count * self._column_count
        if tile_count > _MAX_TILE_COUNT:
            raise AquaError(f"the image has {tile_count:,} tiles; the limit is {_MAX_TILE_COUNT:,}")
        if len(self._tiles) != tile_count:
            raise AquaError(f"the image has {len(self._tiles)} tiles; expected {tile_count}")
        for tile in self._tiles:
            if tile.type != "hvc1" or "hvcC" not in tile.properties:
                raise AquaError(f"HEIF images of type '{tile.type}' are not supported; expected HEVC")
        (tile_width, tile_height), *other_sizes = {_get_item_size(tile) for tile in self._tiles}
        is_width_covered = (self._column_count - 1) * tile_width < self.size[0] <= self._column_count * tile_width
        is_height_covered = (self._row_count - 1) * tile_height < self.size[1] <= self._row_count * tile_height
        if other_sizes or not is_width_covered or not is_height_covered:
            raise AquaError(f"the tiles do not match the image size {self.size[0]}x{self.size[1]}")

    def _decode_tile(self, tile: HeifItem) -> np.ndarray:
        import av

        width, height = _get_item_size(tile)
        max_pixels = (width + _MAX_TILE_PADDING) * (height + _MAX_TILE_PADDING)
        decoder = av.CodecContext.create("hevc", "r")
        decoder.extradata = bytes(tile.properties["hvcC"])
        decoder.options = {"max_pixels": str(max_pixels), "err_detect": "explode"}
        decoder.thread_count = 1
        try:
            frames = decoder.decode(av.Packet(b"".join(tile.extents))) + decoder.decode(None)
            if not frames or frames[0].width < width or frames[0].height < height:
                raise AquaError("the image data is corrupt or truncated")
            coefficients = self._primary_item.properties.get("nclx") or tile.properties.get("nclx")
            return _convert_to_bgr(frames[0], coefficients)
        except av.FFmpegError as error:
            raise AquaError("the image data is corrupt or truncated") from error


def _get_item_size(item: HeifItem) -> Size:
    reader = ByteReader(item.properties.get("ispe", b""))
    reader.read_version_and_flags()
    width = reader.read_integer(4)
    height = reader.read_integer(4)
    validate_image_size(width, height, MAX_PIXELS)
    return width, height


def _convert_to_bgr(frame: "av.VideoFrame", coefficients: memoryview | None) -> np.ndarray:
    """Convert `frame` with the item's `nclx` colour `coefficients`, which override those of the HEVC stream."""
    if coefficients is not None:
        reader = ByteReader(coefficients)
        reader.read_bytes(8)  # the type, the primaries and the transfer function
        matrix = reader.read_integer(2)
        if matrix in _YUV_MATRICES:
            frame.colorspace = matrix
        is_full_range = reader.read_integer(1) >= 0x80
        frame.color_range = 2 if is_full_range else 1  # FFmpeg's AVColorRange
    return frame.to_ndarray(format="bgr24")


def _apply_property(image: np.ndarray, property_type: str, reader: ByteReader) -> np.ndarray:
    """Return a view of `image` after a rotation, mirroring or crop. Other properties leave it unchanged."""
    if property_type == "irot":
        return np.rot90(image, reader.read_integer(1) % 4)  # anticlockwise
    if property_type == "imir":
        return np.flip(image, axis=reader.read_integer(1) % 2)
    if property_type == "clap":
        width, height, center_offset_x, center_offset_y = (_read_fraction(reader) for _ in range(4))
        left = int((image.shape[1] - width) / 2 + center_offset_x)
        top = int((image.shape[0] - height) / 2 + center_offset_y)
        if min(left, top) < 0 or min(width, height) < 1 or left >= image.shape[1] or top >= image.shape[0]:
            raise AquaError("the crop of the HEIF image lies outside it")
        return image[top : top + round(height), left : left + round(width)]
    return image


def _read_fraction(reader: ByteReader) -> float:
    numerator = reader.read_integer(4, is_signed=True)
    return numerator / max(1, reader.read_integer(4))
