"""Package directories, atomic writes and checks of output paths."""

import fcntl
import hashlib
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from aqua_perception.errors import AquaError

PARTIAL_PREFIX = ".partial-"  # marks a file or directory that is still being written


def get_share_directory(name: str) -> Path:
    """Return the bundled `models` or `config` directory of a wheel, a colcon install or a checkout."""
    package_directory = Path(__file__).resolve().parents[1]
    for prefix in (package_directory, *package_directory.parents[:4]):
        share_directory = prefix / "share" / "aqua_perception"
        if share_directory.is_dir():
            return share_directory / name
    checkout_directory = package_directory.parents[2]
    return checkout_directory / name


def get_cache_directory() -> Path:
    """Return the directory of compiled models. It is safe to delete."""
    cache_home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache_home) / "aqua_perception"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds, and is deleted otherwise."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def commit_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a path at which to create a directory. If the block succeeds, its entries move to `output_directory`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=output_directory) as temporary_directory:
        staging_directory = Path(temporary_directory, "staging")
        yield staging_directory
        for path in sorted(staging_directory.iterdir()):
            path.replace(output_directory / path.name)


def lock_directory(directory: Path, conflict_message: str, lock_name: str = ".lock") -> IO[str]:
    """Create `directory` and take an exclusive lock on it.

    Returns:
        The open lock file. The lock is released when it is closed or the process exits.

    Raises:
        AquaError: With `conflict_message`, if the directory is already locked.
    """
    directory.mkdir(parents=True, exist_ok=True)
    lock_file = (directory / lock_name).open("a+", encoding="utf-8")
    try:
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        lock_file.close()
        raise AquaError(conflict_message) from error
    return lock_file


def require_empty_directory(path: Path) -> None:
    """Raise `AquaError` unless `path` does not exist or is an empty directory."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise AquaError(f"output '{path}' must be a new or empty directory")


def require_writable_output(path: Path, overwrite: bool) -> None:
    """Raise `AquaError` if writing `path` would replace existing content and `overwrite` is false."""
    is_empty_file = path.is_file() and path.stat().st_size == 0
    if path.exists() and not is_empty_file and not overwrite:
        raise AquaError(f"'{path}' exists; --overwrite replaces it")


def require_distinct_outputs(output_paths: Iterable[Path], input_paths: Iterable[Path]) -> None:
    """Raise `AquaError` if an output is one of the inputs, by any path or link. No option overrides this check."""
    outputs_by_id = {_get_file_id(path): path for path in output_paths}
    outputs_by_id.pop(None, None)
    if not outputs_by_id:
        return
    for input_path in input_paths:
        output_path = outputs_by_id.get(_get_file_id(input_path))
        if output_path is not None:
            raise AquaError(f"output '{output_path}' is an input, and originals are never replaced")


def compute_file_checksum(path: Path) -> str:
    """Return the SHA-256 of a file in hexadecimal. Store it to detect later whether the user edited the file."""
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _get_file_id(path: Path) -> tuple[int, int] | None:
    """Return the device and inode of the file that `path` leads to, or `None` if there is none."""
    try:
        status = path.resolve().stat()  # `resolve` also handles ".." after a directory that is yet to be created
    except (OSError, RuntimeError):  # RuntimeError: a loop of symbolic links
        return None
    return status.st_dev, status.st_ino
