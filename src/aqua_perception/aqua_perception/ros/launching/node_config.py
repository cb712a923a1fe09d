"""The configuration that a launch passes to each node. This module imports only the standard library."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

# The environment variable with the path of a process's node configurations. Command-line arguments would appear in the
# launch log, including any password in a stream URL, and the environment is too small for large polygons.
NODE_CONFIGS_VARIABLE = "AQUA_PERCEPTION_NODES"
MAX_CAMERAS = 16
COMMON_PARAMETERS = ("use_sim_time", "autostart")  # every node has these; both are booleans
MISSPELLING_SIMILARITY = 0.85  # the difflib ratio from which an unknown name counts as a misspelt one

# Exit statuses of a node's process.
STARTUP_ERROR_STATUS = 1
INCOMPLETE_SHUTDOWN_STATUS = 74  # EX_IOERR: the shutdown timed out, or results could not be saved


@dataclass
class NodeConfig:
    """The configuration of one node. Parameters are keyed by dotted name.

    Attributes:
        shared_parameters: Values from wildcard sections, such as `/**`, which may be intended for other nodes.
        node_parameters: Values addressed to this node. They take precedence.
        remap_rules: ROS remapping rules for this node only.
        restart_directory: A directory for this node that outlives a crash but not the launch. Empty outside a launch.
        export_directory: Where a counter without a `state_folder` exports its results. Empty for the default directory.
        recording_directory: The `state_folder` that a counter uses if its player's URL is a recording.
        source_type_path: The file in which that player records whether it is. Empty without a `recording_directory`.
    """

    shared_parameters: dict[str, Any] = field(default_factory=dict)
    node_parameters: dict[str, Any] = field(default_factory=dict)
    remap_rules: list[str] = field(default_factory=list)
    restart_directory: str = ""
    export_directory: str = ""
    recording_directory: str = ""
    source_type_path: str = ""

    def get_parameter(self, name: str) -> Any:
        """Return the effective value of a parameter, or None if it is not set."""
        return self.node_parameters.get(name, self.shared_parameters.get(name))


def get_node_type(node_name: str) -> str:
    """Return a node's name without its camera prefix: `counter` for `front/counter`."""
    return node_name.rpartition("/")[2]


def serialize_node_configs(configs: Mapping[str, NodeConfig]) -> str:
    """Return configurations by node name as JSON. Other YAML types, such as dates, become strings."""
    return json.dumps({name: asdict(config) for name, config in configs.items()}, default=str)


def deserialize_node_configs(text: str) -> dict[str, NodeConfig]:
    """Parse the output of `serialize_node_configs`."""
    return {name: NodeConfig(**fields) for name, fields in json.loads(text).items()}
