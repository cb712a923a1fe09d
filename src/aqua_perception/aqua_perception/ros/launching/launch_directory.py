"""A launch's temporary directory, which holds the node configurations and the state that survives a crash.

It is in shared memory, so it can be written even if the disk is full. The launcher and each node's process hold a
shared lock on it, and the last to exit removes it. If they are all killed, the next launch does.
"""

import fcntl
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from aqua_perception.storage.recovery import recover_results
from aqua_perception.utils.fastdds import SHARED_MEMORY_DIRECTORY

_PREFIX = "aqua_perception_"
_MANIFEST_NAME = "manifest.json"


class LaunchDirectory:
    """A shared lock on a launch's directory.

    Raises:
        OSError: If `path` does not exist.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDONLY)
        fcntl.flock(self._descriptor, fcntl.LOCK_SH)

    def write_manifest(self, result_directories: Mapping[str, Path]) -> None:
        """Record where each counter's results belong, by the name of its restart directory."""
        manifest = {name: str(directory) for name, directory in result_directories.items()}
        (self.path / _MANIFEST_NAME).write_text(json.dumps(manifest))

    def release(self) -> list[Path]:
        """Release the lock, and remove the directory unless another process uses it.

        Returns:
            The directories that received results which a counter had not exported.
        """
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            manifest = json.loads((self.path / _MANIFEST_NAME).read_text())
            paths = [recover_results(self.path / name, Path(directory)) for name, directory in manifest.items()]
        except (OSError, ValueError):  # it is in use, or its results cannot be saved yet
            return []
        else:
            shutil.rmtree(self.path, ignore_errors=True)
            return [path for path in paths if path]
        finally:
            os.close(self._descriptor)


def create_launch_directory() -> LaunchDirectory:
    """Create a directory that only this user can read."""
    return LaunchDirectory(Path(tempfile.mkdtemp(prefix=_PREFIX, dir=SHARED_MEMORY_DIRECTORY)))


def remove_abandoned_directories() -> list[Path]:
    """Remove the directories of this user's killed launches, and return where their results were saved."""
    recovered_paths = []
    for manifest_path in SHARED_MEMORY_DIRECTORY.glob(f"{_PREFIX}*/{_MANIFEST_NAME}"):
        with suppress(OSError):
            if manifest_path.parent.lstat().st_uid == os.getuid():
                recovered_paths += LaunchDirectory(manifest_path.parent).release()
    return recovered_paths
