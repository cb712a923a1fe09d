"""Detects output files that the user has edited, from a log of what the survey wrote."""

import hashlib
from enum import Enum, auto
from pathlib import Path
from typing import IO

_READ_BYTES = 1 << 20


class FileState(Enum):
    """How an output file compares with the log."""

    UNMODIFIED = auto()  # or missing
    MODIFIED = auto()
    UNKNOWN = auto()  # release 0.1.0 logged a file of this size with another time, as after copying or a small edit


class WriteLog:
    """Holds the SHA-256 of each file that the survey has written.

    Args:
        file: Opened in mode `a+`. It has a line for each file. Release 0.1.0 wrote those of `get_time_stamp`.
    """

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        file.seek(0)
        self._stamps = set(file.read().split())
        self._sizes_with_time_stamps = {stamp.partition("@")[0] for stamp in self._stamps if "@" in stamp}

    def close(self) -> None:
        """Close the file."""
        self._file.close()

    def add_file(self, path: Path) -> None:
        """Log the current content of `path`."""
        stamp = _compute_sha256(path)
        if stamp not in self._stamps:
            self._stamps.add(stamp)
            print(stamp, file=self._file, flush=True)

    def get_file_state(self, path: Path) -> FileState:
        """Return whether the survey wrote the current content of `path`."""
        if not path.exists():
            return FileState.UNMODIFIED
        if not path.is_file():
            return FileState.MODIFIED
        if get_time_stamp(path) in self._stamps or _compute_sha256(path) in self._stamps:
            return FileState.UNMODIFIED
        return FileState.UNKNOWN if str(path.stat().st_size) in self._sizes_with_time_stamps else FileState.MODIFIED


def get_time_stamp(path: Path) -> str:
    """Return `<size>@<modification time in ns>` for a file, or an empty string if it is missing or inaccessible."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size}@{status.st_mtime_ns}"


def _compute_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_READ_BYTES):
            digest.update(block)
    return digest.hexdigest()
