"""A recording, and the fingerprint that identifies its content."""

import hashlib
import os
from enum import Enum
from pathlib import Path
from typing import NamedTuple

_BLOCK_BYTES = 16_384
_BLOCKS_PER_FILE = 32
_BLOCKS_PER_IMAGE = 3  # a directory can hold a million images
_FINGERPRINT_BYTES = 16


class RecordingType(str, Enum):
    """The values are stored in results and in the manifest."""

    VIDEO = "video"
    BAG = "bag"
    IMAGES = "pictures"


class Recording(NamedTuple):
    """The unit of counting: a video, a bag, or the images of one directory."""

    type: RecordingType
    path: Path  # absolute; for a split bag that has no directory of its own, its first part
    files: tuple[Path, ...]
    name: str = ""  # for display; unique within a survey
    error: str = ""  # why it cannot be read, if that is known without opening it

    @property
    def is_split(self) -> bool:
        """Whether it is a split bag, whose `path` is only the first of its `files`."""
        return len(self.files) > 1 and self.path == self.files[0]


def compute_fingerprint(recording: Recording) -> str:
    """Return a hash of each file's size and of evenly spaced blocks of it, or an empty string if none is readable.

    It does not depend on the files' location or modification time, and its cost does not depend on their size.
    """
    is_images = recording.type is RecordingType.IMAGES
    digest = hashlib.blake2b(recording.type.value.encode(), digest_size=_FINGERPRINT_BYTES)
    has_content = False
    for path in recording.files:
        sample = _sample_file(path, _BLOCKS_PER_IMAGE if is_images else _BLOCKS_PER_FILE)
        has_content |= bool(sample)
        digest.update(sample)
        if is_images:  # results refer to images by name
            digest.update(os.fsencode(path.name))
    return digest.hexdigest() if has_content else ""


def _sample_file(path: Path, block_count: int) -> bytes:
    """Return the size and `block_count` blocks, including the first and last, or nothing if `path` is unreadable."""
    try:
        if not path.is_file():  # opening a pipe would block
            return b""
        size = path.stat().st_size
        last_offset = max(size - _BLOCK_BYTES, 0)
        offsets = sorted({last_offset * index // (block_count - 1) for index in range(block_count)})
        with path.open("rb", buffering=0) as file:
            blocks = [os.pread(file.fileno(), _BLOCK_BYTES, offset) for offset in offsets]
    except OSError:
        return b""
    return b"".join((str(size).encode(), *blocks))
