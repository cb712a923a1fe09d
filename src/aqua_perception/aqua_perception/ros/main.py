"""The entry points of `ros2 run` and the launch files."""

import os
import signal
import sys
from functools import partial
from pathlib import Path
from types import FrameType

from aqua_perception.errors import AquaError
from aqua_perception.ros.launching.launch_directory import LaunchDirectory
from aqua_perception.ros.launching.node_config import NODE_CONFIGS_VARIABLE, NodeConfig, deserialize_node_configs
from aqua_perception.utils.control_characters import escape_control_characters


def run_nodes(*default_node_names: str) -> None:
    """Run the nodes that a launch file passes or, outside a launch, `default_node_names`.

    A configuration error exits with a one-line message and status 1.
    """
    signal.signal(signal.SIGINT, _exit_immediately)
    signal.signal(signal.SIGTERM, _exit_immediately)
    # The nodes have their own threads, with which the busy-waiting BLAS threads would compete.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    launch_directory = None
    launcher_pid = None
    configs = {name: NodeConfig() for name in default_node_names}
    if configs_path := os.environ.pop(NODE_CONFIGS_VARIABLE, None):
        launcher_pid = os.getppid()
        launch_directory = LaunchDirectory(Path(configs_path).parent)
        configs = deserialize_node_configs(Path(configs_path).read_text())

    try:
        from aqua_perception.ros.process import spin_nodes

        exit_status = spin_nodes(configs, launcher_pid)
    except ModuleNotFoundError as error:
        sys.exit(
            f"Error: {sys.executable} has no module '{error.name}'. Start through ./run, or install the repository "
            "into a virtual environment with pip and build the workspace there with `python -m colcon build`."
        )
    except AquaError as error:
        sys.exit(f"Error: {escape_control_characters(str(error))}")
    finally:
        if launch_directory:  # a terminated launcher cannot clean up
            launch_directory.release()
    sys.exit(exit_status)


def _exit_immediately(signal_number: int, frame: FrameType | None) -> None:
    os._exit(0)  # no node exists yet, and an exception would print a traceback from the interrupted import


# The executables that setup.py installs.
player = partial(run_nodes, "player")
restoration = partial(run_nodes, "restoration")
detector = partial(run_nodes, "detector")
counter = partial(run_nodes, "counter")
overlay = partial(run_nodes, "overlay")
pipeline = partial(run_nodes, "restoration", "detector", "counter", "overlay")
