"""Builds each node's configuration from the launch arguments and the parameter files."""

import itertools
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from aqua_perception.errors import AquaError
from aqua_perception.media.uri import is_live_source, parse_local_path
from aqua_perception.ros.launching.alert_rules import RULE_PREFIX, merge_alert_rules
from aqua_perception.ros.launching.node_config import COMMON_PARAMETERS, NodeConfig, get_node_type
from aqua_perception.ros.launching.params_file import ParamsFile, read_params_file
from aqua_perception.ros.launching.wiring import (
    add_camera_prefix,
    build_image_remaps,
    build_sensor_remaps,
    list_node_names,
    resolve_topic,
    validate_topic_parameters,
)
from aqua_perception.sensors.headers import is_rectified_topic
from aqua_perception.storage.paths import DEFAULT_STATE_FOLDER, get_camera_directory

_CALIBRATION_PARAMETERS = ("camera_info_topic", "camera_info_url", "field_of_view")
# By node type, the launch arguments that override the parameter of the same name unless they are empty.
_OVERRIDING_ARGUMENTS = {
    "player": ("source",),
    "restoration": ("device", *_CALIBRATION_PARAMETERS),
    "detector": ("model", "device"),
    "counter": ("camera_mount", *_CALIBRATION_PARAMETERS),
}
_SENSOR_TOPIC_ARGUMENTS = ("altitude_topic", "depth_topic", "odometry_topic", "camera_info_topic")
_SINGLE_CAMERA_ARGUMENTS = ("camera_mount", "camera_info_topic", "camera_info_url")
DEFAULT_ALTITUDE_TOPIC = "/altitude"
_MAX_SOURCE_STEM_LENGTH = 40  # characters in the name of a state directory
_DEMO_SOURCES = ("demo", "demo-pond")
_FILE_SERVER_SCHEMES = ("http://", "https://", "ftp://")  # these serve both live streams and recordings
PLAYER_PARAMETERS = ("source", "rate", "loop", "frame_id")  # checked here, since a player may not be started


class LaunchProfile(NamedTuple):
    """What distinguishes one launch file from another."""

    bundled_params_path: Path  # the default `params_file`
    should_merge_defaults: bool  # whether that file supplies what a user's `params_file` omits
    demo_source: str  # what `source:=demo` plays
    overlay_input: str  # `raw` or `restored`: the images that the overlay draws on with `detect_on:=auto`


def parse_boolean(argument_value: str) -> bool:
    """Return the value of a boolean launch argument."""
    return argument_value.lower() == "true"


def build_node_configs(
    arguments: Mapping[str, str], namespace: str, cameras: Mapping[str, str], profile: LaunchProfile
) -> ParamsFile:
    """Return the configuration of each node by name, upstream first. A player is included only if it has a source.

    Args:
        arguments: The launch arguments by name.
        namespace: The absolute namespace, without a trailing slash.
        cameras: The image topic of each camera by name.
        profile: The launch file's defaults.

    Raises:
        AquaError: If an argument or a parameter file is invalid.
    """
    _validate_sensor_arguments(arguments, has_named_cameras="" not in cameras)
    node_names = list_node_names(cameras)
    configs, unused_sections = read_params_file(Path(arguments["params_file"]).expanduser(), namespace, node_names)
    bundled_configs, _ = read_params_file(profile.bundled_params_path, namespace, node_names)
    for node_name, config in configs.items():
        node_type = get_node_type(node_name)
        if profile.should_merge_defaults:
            _apply_defaults(config, bundled_configs[node_name])
        merge_alert_rules(config, bundled_configs[node_name], profile.should_merge_defaults)
        _apply_arguments(config, node_type, arguments)
        if node_type == "counter" and arguments["odometry_topic"]:  # a camera's node is in a deeper namespace
            config.node_parameters["odometry_topic"] = resolve_topic(arguments["odometry_topic"], namespace)
        detect_on = arguments["detect_on"]
        if detect_on == "auto" and node_type == "overlay":
            detect_on = profile.overlay_input
        config.remap_rules += build_image_remaps(node_name, cameras, namespace, detect_on)
    camera_names = ",".join(cameras)
    if configs["detector"].node_parameters.setdefault("cameras", camera_names) != camera_names:
        raise AquaError("the detector's 'cameras' cannot be set in params_file; use the launch argument cameras:=")

    for camera_name, image_topic in cameras.items():
        player_name = add_camera_prefix(camera_name, "player")
        player = configs[player_name]
        counter = configs[add_camera_prefix(camera_name, "counter")]
        source = _get_source(player_name, player)
        if source == "demo":
            source = profile.demo_source
        if source:
            player.node_parameters["source"] = source
            _isolate_playback_state(counter, source, f"{namespace}/{camera_name}")
        else:
            del configs[player_name]

        # The simulated vehicle's altitude stays in the namespace, where a real vehicle will not subscribe to it.
        is_simulated_vehicle = source == "demo"
        altitude_topic = "" if is_simulated_vehicle else arguments["altitude_topic"]
        depth_topic = "" if is_simulated_vehicle else arguments["depth_topic"]
        if is_simulated_vehicle or altitude_topic not in ("", DEFAULT_ALTITUDE_TOPIC):
            counter.node_parameters["altitude_topic"] = altitude_topic and resolve_topic(altitude_topic, namespace)
        _share_calibration(counter, configs[add_camera_prefix(camera_name, "restoration")])
        camera_info_topic = str(counter.get_parameter("camera_info_topic") or "")
        validate_topic_parameters({"camera_info_topic": camera_info_topic})
        sensor_rules = build_sensor_remaps(image_topic, namespace, altitude_topic, depth_topic, camera_info_topic)
        counter.remap_rules += sensor_rules
        player.remap_rules += sensor_rules
        if (
            is_rectified_topic(image_topic)
            and not is_simulated_vehicle
            and "rectified" not in counter.shared_parameters
        ):
            counter.node_parameters.setdefault("rectified", True)
    return ParamsFile(configs, unused_sections)


def _apply_defaults(config: NodeConfig, default_config: NodeConfig) -> None:
    """Add each default parameter that `config` does not set, apart from the alert rules."""
    for name, value in default_config.node_parameters.items():
        if name not in config.shared_parameters and not name.startswith(RULE_PREFIX):
            config.node_parameters.setdefault(name, value)


def _apply_arguments(config: NodeConfig, node_type: str, arguments: Mapping[str, str]) -> None:
    """Override parameters with the launch arguments that differ from their defaults."""
    parameters = config.node_parameters
    for name in _OVERRIDING_ARGUMENTS.get(node_type, ()):
        if arguments[name]:
            parameters[name] = arguments[name]
    if parse_boolean(arguments["use_sim_time"]):
        parameters["use_sim_time"] = True
    if node_type == "player" and parse_boolean(arguments["loop"]):
        parameters["loop"] = True
    if not parse_boolean(arguments["autostart"]):
        parameters["autostart"] = False


def _validate_sensor_arguments(arguments: Mapping[str, str], has_named_cameras: bool) -> None:
    validate_topic_parameters({name: arguments[name] for name in _SENSOR_TOPIC_ARGUMENTS})
    if not has_named_cameras:
        return
    if arguments["depth_topic"]:
        raise AquaError("depth_topic cannot be combined with cameras; publish each camera's depth on <camera>/depth")
    for name in _SINGLE_CAMERA_ARGUMENTS:
        if arguments[name]:
            raise AquaError(f"{name} cannot be combined with cameras; set it for each <camera>/counter in params_file")


def _share_calibration(counter: NodeConfig, restoration: NodeConfig) -> None:
    """Make the restoration node publish the counter's calibration, unless it has its own parameters."""
    for name in _CALIBRATION_PARAMETERS:
        if counter.get_parameter(name) is not None and restoration.get_parameter(name) is None:
            restoration.node_parameters[name] = counter.get_parameter(name)


def _get_source(player_name: str, player: NodeConfig) -> str:
    """Return the player's source, or an empty string if it has none and so will not be started."""
    source = player.get_parameter("source")
    if source not in (None, ""):
        if not isinstance(source, str | int):
            raise AquaError(f"{player_name}: parameter 'source' must be text; put it in quotes")
        return str(source)
    for name in player.node_parameters:
        if name not in (*PLAYER_PARAMETERS, *COMMON_PARAMETERS):
            raise AquaError(f"{player_name}: parameter '{name}' is not a known setting")
    return ""


def _isolate_playback_state(counter: NodeConfig, source: str, camera_namespace: str) -> None:
    """Give each run of a demo or a recording a new state directory, so that it adds to no earlier totals.

    Without a `state_folder`, a demo's synthetic results are exported apart from real ones.
    """
    state_folder = counter.get_parameter("state_folder")
    if not state_folder and source in _DEMO_SOURCES:
        counter.export_directory = f"{DEFAULT_STATE_FOLDER}/{_format_playback_name(source)}"
    if not state_folder or not isinstance(state_folder, str | int):
        return
    if source.lower().startswith(_FILE_SERVER_SCHEMES):
        counter.recording_directory = _find_unused_directory(f"{state_folder}/played-url", camera_namespace)
    elif not is_live_source(source):
        base_directory = f"{state_folder}/{_format_playback_name(source)}"
        counter.node_parameters["state_folder"] = _find_unused_directory(base_directory, camera_namespace)


def _format_playback_name(source: str) -> str:
    """Return the directory name for a demo or a local recording."""
    if source in _DEMO_SOURCES:
        return f"played-{source}"
    path = parse_local_path(source)
    if not path.exists():  # the player rejects it, and it may be a mistyped URL with a password
        return "played-missing"
    stem = os.fsencode(path.stem[:_MAX_SOURCE_STEM_LENGTH]).decode(errors="replace")
    return f"played-{stem}-{zlib.crc32(bytes(path.resolve())):08x}"


def _find_unused_directory(base_directory: str, camera_namespace: str) -> str:
    numbered_directories = (f"{base_directory}-{run_number}" for run_number in itertools.count(2))
    candidates = itertools.chain([base_directory], numbered_directories)
    return next(candidate for candidate in candidates if not get_camera_directory(candidate, camera_namespace).exists())
