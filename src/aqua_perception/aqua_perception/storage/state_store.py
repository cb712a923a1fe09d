"""The state and the map of one counter, in a directory that it locks."""

import json
import logging
from pathlib import Path

from pydantic import ValidationError

from aqua_perception.errors import AquaError, get_first_line
from aqua_perception.mapping.animal_map import MapSnapshot
from aqua_perception.storage.durable_writes import WriteErrors, replace_file
from aqua_perception.storage.map_file import CorruptMapError, encode_map, read_map
from aqua_perception.storage.paths import MAP_NAME, STATE_NAME, format_file_timestamp
from aqua_perception.storage.state import StoredState
from aqua_perception.utils.files import lock_directory

_log = logging.getLogger(__name__)
_MAX_STATE_BYTES = 64 << 20


class StateStore:
    """Reads and writes `state.json` and `map.safetensors`. A failed write is recorded in `write_errors`.

    Raises:
        AquaError: If `directory` cannot be created, or another counter uses it.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.write_errors = WriteErrors(directory)
        self._state_path = directory / STATE_NAME
        self._map_path = directory / MAP_NAME
        conflict_message = f"another counter stores its state in '{directory}'; give each its own namespace"
        try:
            self._lock_file = lock_directory(directory, conflict_message, lock_name="lock")
        except OSError as error:
            raise AquaError(f"cannot store state in '{directory}': {error.strerror}; set state_folder") from error

    def close(self) -> None:
        """Release the directory."""
        self._lock_file.close()

    def read_state(self) -> StoredState:
        """Return the saved state. A corrupt file is renamed, since monitoring must continue."""
        try:
            with self._state_path.open("rb") as file:
                content = file.read(_MAX_STATE_BYTES)
            fields = json.loads(content)
            version = fields.get("format") if isinstance(fields, dict) else None
            if isinstance(version, int) and version > 1:
                raise AquaError(f"'{self._state_path}' was written by a later release; upgrade, or move it away")
            state = StoredState.model_validate(fields)
            if "totals" not in state.model_fields_set:  # the file would be overwritten with zeros
                raise ValueError("it has no key 'totals'")
            return state
        except FileNotFoundError:
            return StoredState()
        except OSError as error:
            raise AquaError(f"cannot read '{self._state_path}': {error.strerror}") from error
        except (ValueError, RecursionError) as error:
            new_path = _rename_corrupt_file(self._state_path)
            cause = _describe_error(error)
            _log.warning("the state is corrupt (%s) and was renamed to '%s'; totals start from 0", cause, new_path)
            return StoredState()

    def write_state(self, state: StoredState) -> bool:
        """Replace the saved state, and return whether that succeeded."""
        with self.write_errors.catch_errors("save the state"):
            replace_file(self._state_path, state.model_dump_json(indent=1, by_alias=True).encode())
            return True
        return False

    def read_map(self) -> MapSnapshot | None:
        """Return the saved map, if there is one. A corrupt file is renamed."""
        try:
            return read_map(self._map_path) if self._map_path.exists() else None
        except OSError as error:
            raise AquaError(f"cannot read '{self._map_path}': {error}") from error
        except CorruptMapError as error:
            new_path = _rename_corrupt_file(self._map_path)
            _log.warning("the map is corrupt (%s) and was renamed to '%s'; a new map starts", error, new_path)
            return None

    def write_map(self, snapshot: MapSnapshot) -> bool:
        """Replace the saved map, and return whether that succeeded. Any thread may call this."""
        with self.write_errors.catch_errors("save the map"):
            replace_file(self._map_path, encode_map(snapshot))
            return True
        return False


def _describe_error(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return get_first_line(error)
    first_error = error.errors()[0]
    return f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}"


def _rename_corrupt_file(path: Path) -> Path:
    return path.rename(path.with_stem(f"{path.stem}-damaged-{format_file_timestamp()}"))
