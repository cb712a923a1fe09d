"""Decompression that keeps the intact start of truncated data."""

import bz2
import sys
from pathlib import Path

import lz4.frame

from aqua_perception.errors import get_first_line
from aqua_perception.survey.bag_storage.base import MAX_RECORD_BYTES

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_COPY_BYTES = 1 << 17
_DECOMPRESSORS = {"bz2": bz2.BZ2Decompressor, "lz4": lz4.frame.LZ4FrameDecompressor, "zstd": zstd.ZstdDecompressor}


def decompress_data(content: bytes, compression: str, size: int = 0) -> bytes:
    """Return as much of `content` as can be decompressed, up to `size` bytes, or up to the size limit if that is 0."""
    if compression not in _DECOMPRESSORS:
        raise ValueError(f"the compression {compression[:20]!r} is not supported")
    return _DECOMPRESSORS[compression]().decompress(content, min(size or MAX_RECORD_BYTES, MAX_RECORD_BYTES))


def decompress_zstd_file(source: Path, destination: Path) -> str:
    """Write as much of `source` as can be decompressed. Returns why that is not all of it, or an empty string."""
    with zstd.open(source) as source_file, destination.open("wb") as destination_file:
        try:
            while block := source_file.read1(_COPY_BYTES):
                destination_file.write(block)
        except (EOFError, zstd.ZstdError) as error:
            return get_first_line(error)
    return ""
