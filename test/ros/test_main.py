import subprocess
import sys
from pathlib import Path

import aqua_perception
from aqua_perception.ros.launching.configuration import PLAYER_PARAMETERS
from aqua_perception.ros.nodes.player import PlayerSettings


def test_entry_point_names_an_interpreter_that_lacks_the_dependencies():
    script = "from aqua_perception.ros.main import detector; detector()"
    source_directory = Path(aqua_perception.__file__).resolve().parents[1]
    result = subprocess.run((sys.executable, "-S", "-c", script), cwd=source_directory, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith(f"Error: {sys.executable} has no module")


def test_launch_configuration_loads_without_numpy():
    script = "import sys; sys.modules['numpy'] = None; import aqua_perception.ros.launching.configuration"
    script += ", aqua_perception.ros.launching.launch_directory"
    assert subprocess.run((sys.executable, "-c", script)).returncode == 0


def test_launch_knows_every_parameter_of_the_player():
    assert set(PLAYER_PARAMETERS) == set(PlayerSettings.model_fields)
