"""Tells a counter whether its player's URL is a live stream or a recording, which is known only once it is open."""

import time
from pathlib import Path

from aqua_perception.ros.launching.node_config import NodeConfig
from aqua_perception.utils.files import write_atomically

_LIVE = "live"
_RECORDING = "recording"
_POLL_INTERVAL_SECONDS = 0.05


def write_source_type(player_config: NodeConfig, is_live: bool) -> None:
    """Record the source's type if a counter requires it. A restarted player does not change it."""
    if player_config.source_type_path and not Path(player_config.source_type_path).exists():
        with write_atomically(Path(player_config.source_type_path)) as temporary_path:
            temporary_path.write_text(_LIVE if is_live else _RECORDING)


def select_state_directory(counter_config: NodeConfig) -> None:
    """Wait for the source's type if it is required, and set `state_folder` to `recording_directory` for a recording."""
    if not counter_config.source_type_path:
        return
    path = Path(counter_config.source_type_path)
    while not path.exists():  # the launch ends if the player cannot open the source
        time.sleep(_POLL_INTERVAL_SECONDS)
    if path.read_text() == _RECORDING:
        counter_config.node_parameters["state_folder"] = counter_config.recording_directory
