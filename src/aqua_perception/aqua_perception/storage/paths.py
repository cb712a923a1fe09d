"""Where the counter's files are, and how they are named."""

import os
from datetime import datetime, timezone
from pathlib import Path

STATE_NAME = "state.json"
MAP_NAME = "map.safetensors"
BACKLOG_NAME = "undelivered.jsonl"
STATELESS_BACKLOG_NAME = "undelivered-stateless.jsonl"  # of runs without a `state_folder`, which may share a directory
EXPORT_MARKER_NAME = "exported"  # in a restart directory whose results are saved elsewhere
DEFAULT_STATE_FOLDER = "aqua_perception"


def get_camera_directory(state_folder: str, namespace: str) -> Path:
    """Return the absolute directory of one camera's files. A relative `state_folder` is under `$ROS_HOME`."""
    ros_home = Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser()
    base_directory = ros_home / Path(state_folder or DEFAULT_STATE_FOLDER).expanduser()
    return (base_directory / namespace.strip("/")).absolute()


def format_file_timestamp() -> str:
    """Return the current UTC time as a sortable file name."""
    return datetime.now(timezone.utc).strftime("%Y%m%dT%H%M%S.%fZ")
