import pytest

from aqua_perception.ros.launching.node_config import NodeConfig
from aqua_perception.ros.launching.source_type import select_state_directory, write_source_type


@pytest.mark.parametrize(("is_live", "expected_folder"), [(True, "farm"), (False, "farm/played-url")])
def test_state_folder_follows_the_first_source_type(tmp_path, is_live, expected_folder):
    path = str(tmp_path / "source_type")
    counter_config = NodeConfig({"state_folder": "farm"}, recording_directory="farm/played-url", source_type_path=path)
    for reported_is_live in (is_live, not is_live):
        write_source_type(NodeConfig(source_type_path=path), reported_is_live)
    select_state_directory(counter_config)
    assert counter_config.get_parameter("state_folder") == expected_folder
