"""Saves the results of a run that ended before its counter exported them. Imports the standard library only."""

import json
import shutil
from pathlib import Path

from aqua_perception.storage.durable_writes import append_lines, encode_json_lines
from aqua_perception.storage.paths import (
    EXPORT_MARKER_NAME,
    MAP_NAME,
    STATE_NAME,
    STATELESS_BACKLOG_NAME,
    format_file_timestamp,
)


def recover_results(restart_directory: Path, camera_directory: Path) -> Path | None:
    """Copy the state and the map to a dated directory in `recovered/`, and return it.

    Queued webhook events are added to the backlog of the next run. Returns None if the counter exported its
    results, or has none.

    Raises:
        OSError: If the files cannot be copied.
    """
    state_path = restart_directory / STATE_NAME
    if (restart_directory / EXPORT_MARKER_NAME).exists() or not state_path.exists():
        return None
    state = json.loads(state_path.read_bytes())
    paths = [path for path in (state_path, restart_directory / MAP_NAME) if path.exists()]
    if paths == [state_path] and not any(state["totals"].values()) and not state["undelivered"]:
        return None
    output_directory = camera_directory / "recovered" / format_file_timestamp()
    output_directory.mkdir(parents=True)
    for path in paths:
        shutil.copy(path, output_directory)
    if state["undelivered"]:
        append_lines(camera_directory / STATELESS_BACKLOG_NAME, encode_json_lines(state["undelivered"]))
    return output_directory
