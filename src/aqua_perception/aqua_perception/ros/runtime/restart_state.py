"""State that a node passes to its replacement after a crash."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from aqua_perception.utils.files import write_atomically

_FILE_NAME = "restart_state.json"


class RestartState:
    """JSON values in a directory that exists for the duration of the launch.

    The file is deleted on loading and rewritten by the next `update_values` call, so a value that prevents the node
    from starting does so only once.

    Args:
        directory: The node's own directory. It is empty for a node outside a launch, which is never restarted.

    Attributes:
        is_restarted: Whether an earlier instance of the node has used the directory.
    """

    def __init__(self, directory: str) -> None:
        self.directory = Path(directory) if directory else None
        self.is_restarted = self.directory is not None and self.directory.exists()
        self.values: dict[str, Any] = {}
        self._path = self.directory / _FILE_NAME if self.directory else None
        if self._path and self._path.exists():
            self.values = json.loads(self._path.read_text())
            self._path.unlink()

    def update_values(self, **values: Any) -> None:
        """Add or replace values, and save them all. Write errors are ignored, so that the node keeps running."""
        self.values |= values
        if self._path:
            with suppress(OSError), write_atomically(self._path) as temporary_path:
                temporary_path.write_text(json.dumps(self.values))
