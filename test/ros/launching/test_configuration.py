import json

import pytest

from aqua_perception.errors import AquaError
from aqua_perception.ros.launching.configuration import LaunchProfile, build_node_configs
from aqua_perception.storage.paths import get_camera_directory
from aqua_perception.utils.files import get_share_directory
from helpers.fixtures import write_file

DEFAULT_ARGUMENTS = {
    **dict.fromkeys(("source", "model", "device", "altitude_topic", "depth_topic"), ""),
    **dict.fromkeys(("odometry_topic", "camera_mount", "camera_info_topic", "camera_info_url", "field_of_view"), ""),
    **dict.fromkeys(("use_sim_time", "loop"), "false"),
    "autostart": "true",
    "detect_on": "auto",
}
BUNDLED_RULE = {"dead_fish.class_id": "dead_fish", "dead_fish.count": "each", "dead_fish.severity": "warning"}


@pytest.fixture
def build_configs(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))

    def build(sections, launch_name="surface", cameras=None, **arguments):
        content = {name: {"ros__parameters": parameters} for name, parameters in sections.items()}
        params_path = write_file(tmp_path / "params.yaml", json.dumps(content))
        bundled_path = get_share_directory("config") / f"{launch_name}.yaml"
        profile = LaunchProfile(bundled_path, launch_name == "surface", "demo-pond", "raw")
        arguments = DEFAULT_ARGUMENTS | {"params_file": str(params_path), **arguments}
        return build_node_configs(arguments, "/aqua", cameras or {"": "/image"}, profile).configs

    return build


def get_rule_parameters(configs):
    parameters = configs["counter"].shared_parameters | configs["counter"].node_parameters
    return {name.removeprefix("alerts."): value for name, value in parameters.items() if name.startswith("alerts")}


@pytest.mark.parametrize("section", ["counter", "/**"])
@pytest.mark.parametrize(
    ("alerts", "expected"),
    [
        (None, BUNDLED_RULE),
        ({"dead_fish": True}, BUNDLED_RULE),
        ({"mass_kill": {"threshold": 5}}, BUNDLED_RULE | {"mass_kill.threshold": 5}),
        ({"dead_fish": {"severity": "error"}}, BUNDLED_RULE | {"dead_fish.severity": "error"}),
        ({"dead_fish": {"threshold": 3}}, {"dead_fish.threshold": 3}),
        ({"dead_fish": False, "mass_kill": {"threshold": 5}}, {"mass_kill.threshold": 5}),
        ({"dead_fsh": False}, BUNDLED_RULE | {"dead_fsh": False}),  # which the counter rejects
    ],
    ids=str,
)
def test_surface_rules_are_merged_with_the_bundled_rule(build_configs, section, alerts, expected):
    assert get_rule_parameters(build_configs({section: {"alerts": alerts}})) == expected


def test_underwater_rules_replace_the_bundled_rules(build_configs):
    alerts = {"crowded": {"threshold": 5}, "sea_cucumber": False}
    assert get_rule_parameters(build_configs({"counter": {"alerts": alerts}}, "underwater")) == {"crowded.threshold": 5}


def test_wildcard_value_overrides_a_bundled_default(build_configs):
    assert build_configs({"/**": {"stale_after": 60}})["counter"].get_parameter("stale_after") == 60


@pytest.mark.parametrize(("section", "source"), [("player", 0), ("/**", "demo-pond")])
def test_source_in_the_file_starts_a_player(build_configs, section, source):
    assert build_configs({section: {"source": source}})["player"].get_parameter("source") == str(source)


@pytest.mark.parametrize(
    ("sections", "expected_error"),
    [
        ({"player": {"sorce": "dive.mp4"}}, "'sorce' is not a known setting"),
        ({"player": {"source": ["dive.mp4"]}}, "'source' must be text"),
        ({"detector": {"cameras": "front,down"}}, "launch argument cameras:="),
    ],
)
def test_parameter_that_would_have_no_effect_is_rejected(build_configs, sections, expected_error):
    with pytest.raises(AquaError, match=expected_error):
        build_configs(sections)


@pytest.mark.parametrize(
    ("source", "expected_count"), [("demo", 3), ("{}", 3), ("file://{}", 3), ("rtsp://camera/live", 1)]
)
def test_only_a_live_source_reuses_its_state_directory(build_configs, tmp_path, source, expected_count):
    source = source.format(write_file(tmp_path / "pond.mp4", b""))
    directories = set()
    for _ in range(3):
        state_folder = build_configs({"counter": {}}, source=source)["counter"].get_parameter("state_folder")
        directory = get_camera_directory(state_folder, "/aqua")
        directory.mkdir(parents=True, exist_ok=True)
        directories.add(directory)
    assert len(directories) == expected_count


def test_sensor_arguments_override_the_file_and_reach_their_nodes(build_configs):
    sections = {"counter": {"altitude_topic": "/old", "field_of_view": 60, "camera_info_url": "down.yaml"}}
    topics = {"odometry_topic": "pose", "altitude_topic": "/dvl/data", "camera_info_topic": "/lens"}
    configs = build_configs(sections, "underwater", camera_mount="0,0,0,0,90,0", field_of_view="80", **topics)
    calibration = {"camera_info_topic": "/lens", "camera_info_url": "down.yaml", "field_of_view": "80"}
    geometry = {"odometry_topic": "/aqua/pose", "altitude_topic": "/dvl/data", "camera_mount": "0,0,0,0,90,0"}
    assert configs["counter"].node_parameters == calibration | geometry
    assert configs["restoration"].node_parameters == calibration


def test_default_altitude_topic_does_not_override_the_file(build_configs):
    configs = build_configs({"counter": {"altitude_topic": "/dvl/data"}}, "underwater", altitude_topic="/altitude")
    assert configs["counter"].get_parameter("altitude_topic") == "/dvl/data"


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ({"odometry_topic": "a b"}, "odometry_topic: 'a b' is not a valid ROS name"),
        ({"cameras": {"down": "/image"}, "camera_mount": "0,0,0,0,90,0"}, "camera_mount cannot be combined"),
    ],
)
def test_invalid_sensor_argument_is_rejected(build_configs, arguments, expected_error):
    with pytest.raises(AquaError, match=expected_error):
        build_configs({"counter": {"drift": 0.02}}, "underwater", **arguments)
