"""The launch arguments and processes of the pipeline."""

import atexit
import itertools
import signal
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from ament_index_python import get_packages_with_prefixes
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.events.process import ProcessExited
from launch.logging import get_logger
from launch_ros.actions import Node

from aqua_perception.errors import AquaError
from aqua_perception.media.uri import redact_source
from aqua_perception.ros.launching.configuration import (
    DEFAULT_ALTITUDE_TOPIC,
    LaunchProfile,
    build_node_configs,
    parse_boolean,
)
from aqua_perception.ros.launching.launch_directory import (
    LaunchDirectory,
    create_launch_directory,
    remove_abandoned_directories,
)
from aqua_perception.ros.launching.node_config import (
    NODE_CONFIGS_VARIABLE,
    STARTUP_ERROR_STATUS,
    NodeConfig,
    get_node_type,
    serialize_node_configs,
)
from aqua_perception.ros.launching.wiring import add_camera_prefix, parse_cameras, validate_ros_name
from aqua_perception.storage.paths import get_camera_directory
from aqua_perception.utils.control_characters import escape_control_characters
from aqua_perception.utils.files import get_share_directory
from launch import Action, LaunchContext, LaunchDescription

_PACKAGE_NAME = "aqua_perception"
_RESPAWN_DELAY_SECONDS = 0.3  # long enough for a start-up error to shut down the launch first
_MAX_STARTUP_ATTEMPTS = 3
_TERMINATION_STATUSES = (0, -signal.SIGINT, -signal.SIGTERM, -signal.SIGHUP)  # a signal may precede the handlers
# The arguments that the launch library itself reads.
_LIBRARY_ARGUMENTS = ("launch-prefix", "launch-prefix-filter", "emulate_tty", "sigterm_timeout", "sigkill_timeout")


def build_launch_description(
    config_name: str, overlay_input: str, demo_source: str = "demo", should_merge_defaults: bool = False
) -> LaunchDescription:
    """Return the launch description of a pipeline.

    Args:
        config_name: The launch file's name, which selects `config/<config_name>.yaml` as the default `params_file`.
        overlay_input: `raw` or `restored`: the images that the overlay draws on with `detect_on:=auto`.
        demo_source: The source that `source:=demo` plays.
        should_merge_defaults: Whether the bundled file supplies the parameters that a user's `params_file` omits.
    """
    bundled_params_path = get_share_directory("config") / f"{config_name}.yaml"
    profile = LaunchProfile(bundled_params_path, should_merge_defaults, demo_source, overlay_input)
    declarations = _declare_arguments(bundled_params_path)
    # The arguments of a launch file that includes this one may have any name.
    is_top_level = {_PACKAGE_NAME, f"{config_name}.launch.py"} <= set(sys.argv)
    argument_names = [declaration.name for declaration in declarations] if is_top_level else None
    return LaunchDescription([*declarations, OpaqueFunction(function=_start_launch, args=(profile, argument_names))])


def _declare_arguments(params_path: Path) -> list[DeclareLaunchArgument]:
    def declare_text(name: str, default_value: str, description: str) -> DeclareLaunchArgument:
        return DeclareLaunchArgument(name, default_value=default_value, description=description)

    def declare_boolean(name: str, default_value: str, description: str) -> DeclareLaunchArgument:
        choices = ["true", "false", "True", "False"]
        return DeclareLaunchArgument(name, default_value=default_value, description=description, choices=choices)

    return [
        declare_text(
            "image_topic",
            "/camera/image_raw",
            "The camera topic: raw images, compressed images, H.264 or H.265.",
        ),
        declare_text(
            "cameras", "", "Several cameras for one detector, such as front=/front/image_raw,down=/down/image_raw."
        ),
        declare_text(
            "source", "", "A source to publish on image_topic: demo, a video, an image, a directory, a device or a URL."
        ),
        declare_text("odometry_topic", "", "The vehicle's Odometry or PoseStamped topic, where TF lacks the link."),
        declare_text("camera_mount", "", "The camera's X,Y,Z,ROLL,PITCH,YAW in base_link, in metres and degrees."),
        declare_text("camera_info_topic", "", "The calibration's topic. Empty: camera_info beside image_topic."),
        declare_text("camera_info_url", "", "A ROS camera calibration YAML, which overrides camera_info."),
        declare_text("field_of_view", "", "The horizontal field of view in water, in degrees, without a calibration."),
        declare_text("altitude_topic", DEFAULT_ALTITUDE_TOPIC, "The altimeter's Range, DVL or Ping topic."),
        declare_text("depth_topic", "", "A topic of depth images that are registered to the camera."),
        declare_boolean("loop", "false", "Repeat a video or directory indefinitely."),
        declare_text("namespace", "aqua", "The namespace of the nodes. Use a different one for each launch."),
        declare_text("model", "", "A bundled model's name or a model file. Empty: the value from params_file."),
        declare_text("device", "", "auto, cpu, cuda or cuda:N. Empty: the value from params_file, or auto."),
        DeclareLaunchArgument(
            "detect_on",
            default_value="auto",
            description="The images that the detector and the overlay read. auto: those that the model was trained on.",
            choices=["auto", "restored", "raw"],
        ),
        declare_boolean("composed", "true", "Run all nodes in one process instead of one process per node."),
        declare_text("params_file", str(params_path), "A YAML file with node parameters and alert rules."),
        declare_boolean("use_sim_time", "false", "Use the time from /clock."),
        declare_boolean("autostart", "true", "Activate the nodes without a lifecycle manager."),
        declare_boolean("rviz", "false", "Show the overlay and the map in rviz2."),
    ]


def _start_launch(context: LaunchContext, profile: LaunchProfile, argument_names: list[str] | None) -> list[Action]:
    try:
        if argument_names:
            _validate_argument_names(context.argv, argument_names)
        return _create_actions(context.launch_configurations, profile)
    except AquaError as error:
        raise AquaError(escape_control_characters(str(error))) from None  # a cause may quote a password


def _validate_argument_names(assignments: list[str], argument_names: list[str]) -> None:
    """Reject a misspelt argument, or a node parameter given as one, which the launch library would ignore."""
    for assignment in assignments:
        name = assignment.partition(":=")[0]
        if name not in (*argument_names, *_LIBRARY_ARGUMENTS):
            raise AquaError(
                f"'{redact_source(name)}' is not a launch argument; expected one of {', '.join(argument_names)}. "
                "Node parameters belong in params_file"
            )


def _create_actions(arguments: Mapping[str, str], profile: LaunchProfile) -> list[Action]:
    namespace = arguments["namespace"].rstrip("/")
    if namespace:
        validate_ros_name("namespace", namespace)
    cameras = parse_cameras(arguments["cameras"], arguments["image_topic"])
    absolute_namespace = _resolve_namespace(namespace, parent_namespace=arguments.get("ros_namespace", ""))
    configs, unused_sections = build_node_configs(arguments, absolute_namespace, cameras, profile)
    for section in unused_sections:
        _log_warning(f"params_file: the section '{section}' matches no node in '{absolute_namespace or '/'}'")
    directory = _prepare_launch_directory(configs, absolute_namespace)

    actions = []
    if parse_boolean(arguments["rviz"]):
        first_camera = next(iter(cameras))
        camera_namespace = f"{namespace}/{first_camera}".rstrip("/")
        fixed_frame = configs[add_camera_prefix(first_camera, "counter")].get_parameter("fixed_frame")
        actions.append(_create_rviz_action(camera_namespace, fixed_frame, parse_boolean(arguments["use_sim_time"])))
    if parse_boolean(arguments["composed"]):
        actions.append(_create_process_action("pipeline", configs, namespace, directory))
    else:
        for node_name, config in configs.items():
            actions.append(_create_process_action(get_node_type(node_name), {node_name: config}, namespace, directory))
    return actions


def _resolve_namespace(namespace: str, parent_namespace: str) -> str:
    """Return `namespace` as an absolute name, under the one that an including launch file may have pushed."""
    if namespace.startswith("/"):
        return namespace
    return f"{parent_namespace.rstrip('/')}/{namespace}".rstrip("/")


def _prepare_launch_directory(configs: Mapping[str, NodeConfig], namespace: str) -> Path:
    """Create the launch's directory, and assign each node a restart directory in it."""
    for path in remove_abandoned_directories():
        _log_warning(f"the results of an earlier launch that was killed are in '{path}'")
    directory = create_launch_directory()
    atexit.register(_release_launch_directory, directory)
    result_directories = {}
    for index, (node_name, config) in enumerate(configs.items()):
        config.restart_directory = str(directory.path / str(index))
        camera_name, _, node_type = node_name.rpartition("/")
        if node_type == "counter":
            result_directories[str(index)] = get_camera_directory(config.export_directory, f"{namespace}/{camera_name}")
        if config.recording_directory:
            config.source_type_path = str(directory.path / f"{index}.source_type")
            configs[add_camera_prefix(camera_name, "player")].source_type_path = config.source_type_path
    directory.write_manifest(result_directories)
    return directory.path


def _release_launch_directory(directory: LaunchDirectory) -> None:
    for path in directory.release():
        _log_warning(f"the counter did not export its results; its last state and map are in '{path}'")


def _log_warning(message: str) -> None:
    get_logger(_PACKAGE_NAME).warning(escape_control_characters(message))


def _create_process_action(executable: str, configs: Mapping[str, NodeConfig], namespace: str, directory: Path) -> Node:
    restart_directories = [Path(config.restart_directory) for config in configs.values()]
    configs_path = directory / f"{restart_directories[0].name}.json"
    configs_path.write_text(serialize_node_configs(configs))
    return Node(
        package=_PACKAGE_NAME,
        executable=executable,
        namespace=namespace or None,
        additional_env={NODE_CONFIGS_VARIABLE: str(configs_path)},
        output="screen",
        respawn=True,
        respawn_delay=_RESPAWN_DELAY_SECONDS,
        on_exit=partial(_check_exit_status, itertools.count(1), restart_directories),
    )


def _create_rviz_action(namespace: str, fixed_frame: str | None, use_sim_time: bool) -> Node:
    if "rviz2" not in get_packages_with_prefixes():
        raise AquaError("rviz:=true requires the rviz2 package; source a ROS 2 desktop installation first")
    frame_arguments = ["-f", str(fixed_frame)] if fixed_frame else []
    return Node(
        package="rviz2",
        executable="rviz2",
        namespace=namespace or None,
        arguments=["-d", str(get_share_directory("config") / "aqua.rviz"), *frame_arguments],
        parameters=[{"use_sim_time": use_sim_time}],
    )


def _check_exit_status(
    exit_counter: Iterator[int], restart_directories: list[Path], event: ProcessExited, context: LaunchContext
) -> None:
    """Fail the launch if a process rejects its configuration, never starts, or does not complete its shutdown.

    A process that has run before has a valid configuration, so it is respawned whatever its exit status.
    """
    exit_count = next(exit_counter)
    is_rejection = event.returncode == STARTUP_ERROR_STATUS
    if context.is_shutdown:
        if not is_rejection and event.returncode not in _TERMINATION_STATUSES:
            raise AquaError(f"{event.process_name} did not complete its shutdown (status {event.returncode})")
        return
    has_started = all(directory.exists() for directory in restart_directories)
    if is_rejection and (exit_count == 1 or not has_started):
        raise AquaError(f"{event.process_name} exited with an error; see its message above")
    if not has_started and exit_count >= _MAX_STARTUP_ATTEMPTS:
        raise AquaError(f"{event.process_name} crashed {exit_count} times while it was starting")
