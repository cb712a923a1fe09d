"""Writes that survive a power cut, and whose failures do not interrupt counting."""

import json
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from aqua_perception.utils.files import write_atomically

_log = logging.getLogger(__name__)


class WriteErrors:
    """Records which operations on `directory` failed at their last attempt. Thread-safe."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._messages: dict[str, str] = {}  # by operation

    @property
    def messages(self) -> list[str]:
        """One message per failing operation."""
        return list(self._messages.values())

    @contextmanager
    def catch_errors(self, operation: str) -> Iterator[None]:
        """Record and suppress an `OSError` of the block. `operation` completes the phrase "cannot ..."."""
        try:
            yield
        except OSError as error:
            if operation not in self._messages:
                _log.warning("cannot %s in '%s': %s", operation, self._directory, error.strerror)
            self._messages[operation] = f"cannot {operation}: {error.strerror}"
        else:
            self._messages.pop(operation, None)


def replace_file(path: Path, content: bytes) -> None:
    """Replace a file, so that a power cut leaves either the old or the new content."""
    with write_atomically(path) as temporary_path:
        _append_bytes(temporary_path, content)


def encode_json_lines(records: Iterable[Any]) -> bytes:
    """Return one line of JSON per record."""
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def append_lines(path: Path, lines: bytes) -> None:
    """Append `lines`. If a power cut or a full disk truncated the last line, it is terminated first."""
    with path.open("a+b") as file:
        file.seek(max(0, file.tell() - 1))
        is_terminated = file.read(1) in (b"", b"\n")
    _append_bytes(path, lines if is_terminated else b"\n" + lines)


def _append_bytes(path: Path, content: bytes) -> None:
    with path.open("ab") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
