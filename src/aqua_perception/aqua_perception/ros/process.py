"""Set-up, spin loop and shutdown of a process that runs one or more nodes."""

import gc
import logging
import os
import pkgutil
import signal
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import FrameType

import rclpy
from rclpy.logging import get_logger
from rclpy.signals import SignalHandlerOptions

from aqua_perception.errors import AquaError, format_error, get_first_line
from aqua_perception.ros.launching.node_config import INCOMPLETE_SHUTDOWN_STATUS, NodeConfig, get_node_type
from aqua_perception.ros.runtime import watchdog
from aqua_perception.ros.runtime.executor import ThrottlingExecutor
from aqua_perception.ros.runtime.logger import EscapingLogger
from aqua_perception.ros.runtime.pipeline_node import PipelineNode
from aqua_perception.ros.runtime.restart_state import RestartState
from aqua_perception.ros.topics.bus import IntraProcessBus
from aqua_perception.utils.control_characters import escape_control_characters
from aqua_perception.utils.fastdds import list_own_segments, remove_segments, use_large_image_profile

# Import paths by node type. A process imports only the nodes that it runs.
NODE_CLASSES = {
    "player": "aqua_perception.ros.nodes.player:PlayerNode",
    "restoration": "aqua_perception.ros.nodes.restoration:RestorationNode",
    "detector": "aqua_perception.ros.nodes.detector:DetectorNode",
    "counter": "aqua_perception.ros.nodes.counter:CounterNode",
    "overlay": "aqua_perception.ros.nodes.overlay:OverlayNode",
}

_LOGGER_NAME = "aqua_perception"
_ERROR_LOG_INTERVAL_SECONDS = 5
_SHUTDOWN_TIMEOUT_SECONDS = 4.0

# A launched process that exceeds one of these timeouts exits, and the launch restarts it.
_NODE_STARTUP_TIMEOUT_SECONDS = 120
_MAIN_THREAD_TIMEOUT_SECONDS = 10
_FRAME_TIMEOUT_SECONDS = 60.0
_FRAME_TIMEOUT_EXIT_STATUS = os.EX_SOFTWARE


class _RosLogHandler(logging.Handler):
    """Forwards Python log records to the ROS logger."""

    def emit(self, record: logging.LogRecord) -> None:
        EscapingLogger(_LOGGER_NAME).log(record.getMessage(), record.levelno)  # ROS has the same numeric levels


class _ShutdownMonitor:
    """Detects SIGINT, SIGTERM, SIGHUP and the exit of the launcher.

    A signal only requests the shutdown, because DDS frees its shared memory only in an orderly exit.
    """

    def __init__(self, launcher_pid: int | None) -> None:
        self._launcher_pid = launcher_pid
        self._has_received_signal = False
        self._forced_exit_timer = threading.Timer(_SHUTDOWN_TIMEOUT_SECONDS, _abort_shutdown)
        self._forced_exit_timer.daemon = True
        signal.signal(signal.SIGINT, self._on_signal)
        signal.signal(signal.SIGTERM, self._on_signal)
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup ignores it
            signal.signal(signal.SIGHUP, self._on_signal)

    @property
    def should_stop(self) -> bool:
        """Whether the process should shut down. A terminated `ros2 launch` does not stop its nodes itself."""
        has_launcher_exited = self._launcher_pid is not None and self._launcher_pid != os.getppid()
        return self._has_received_signal or has_launcher_exited

    def reset_watchdog(self, timeout_seconds: int) -> None:
        """Reset the watchdog, if there is a launcher to restart this process."""
        if self._launcher_pid:
            watchdog.reset_timeout(timeout_seconds)

    def _on_signal(self, signal_number: int, frame: FrameType | None) -> None:
        if not self._has_received_signal:
            self._has_received_signal = True
            self._forced_exit_timer.start()


def _abort_shutdown() -> None:
    try:
        message = f"Error: the shutdown did not complete within {_SHUTDOWN_TIMEOUT_SECONDS:g} s\n"
        os.write(sys.stderr.fileno(), message.encode())  # a blocked thread may hold a logger's lock
        remove_segments(list_own_segments())
    finally:
        os._exit(INCOMPLETE_SHUTDOWN_STATUS)


def spin_nodes(configs: Mapping[str, NodeConfig], launcher_pid: int | None) -> int:
    """Run nodes until SIGINT, SIGTERM or SIGHUP arrives or the launcher exits, and return the exit status.

    Args:
        configs: The configuration of each node by name, upstream nodes first.
        launcher_pid: The process id of `ros2 launch`, or None outside a launch.

    Raises:
        AquaError: If ROS or a node cannot start, or a node reports a fatal error.
    """
    _select_dds_profile(next(iter(configs.values())))
    watchdog.install_traceback_handler()
    logger = logging.getLogger(_LOGGER_NAME)
    logger.addHandler(_RosLogHandler())
    logger.setLevel(logging.INFO)
    shutdown_monitor = _ShutdownMonitor(launcher_pid)
    try:
        rclpy.init(args=sys.argv, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise AquaError(f"ROS cannot start with these arguments: {get_first_line(error)}") from error

    bus: IntraProcessBus = {}
    nodes: list[PipelineNode] = []
    try:
        for name, config in configs.items():
            shutdown_monitor.reset_watchdog(_NODE_STARTUP_TIMEOUT_SECONDS)
            if shutdown_monitor.should_stop:
                break
            node_class = pkgutil.resolve_name(NODE_CLASSES[get_node_type(name)])
            try:
                node = node_class(bus, config)
                nodes.append(node)
                if len(nodes) == 1:
                    _remove_orphaned_segments(node.restart_state)
                node.restore_lifecycle_state()
                node.poll()
            except AquaError as error:
                raise AquaError(f"{name}: {error}") from error
        if not shutdown_monitor.should_stop:
            _run_executor(nodes, shutdown_monitor)
    finally:
        exit_status = _stop_nodes(nodes)
        rclpy.shutdown()
    return exit_status


def _stop_nodes(nodes: Sequence[PipelineNode]) -> int:
    """Stop and destroy the nodes, and return the exit status. One node's error does not keep another from saving."""
    exit_status = 0
    # Results are saved first, since waiting for the other nodes' threads can use up the shutdown timeout.
    for node in sorted(nodes, key=lambda node: not node.has_results):
        try:
            node.on_process_stop()
        except Exception as error:
            node.get_logger().error(format_error(error))
            exit_status = INCOMPLETE_SHUTDOWN_STATUS
    for node in nodes:
        node.destroy_node()
    return exit_status


def _select_dds_profile(config: NodeConfig) -> None:
    restart_directory = Path(config.restart_directory)
    if config.restart_directory and restart_directory.exists():
        use_large_image_profile(restart_profile_directory=restart_directory.with_name("profiles"))
    else:
        use_large_image_profile()


def _remove_orphaned_segments(restart_state: RestartState) -> None:
    """Delete the shared memory of a crashed predecessor, and register this process's for the next restart."""
    remove_segments(restart_state.values.get("segments", []))
    restart_state.values["segments"] = list_own_segments()  # saved together with the lifecycle state


def _run_executor(nodes: Sequence[PipelineNode], shutdown_monitor: _ShutdownMonitor) -> None:
    executor = ThrottlingExecutor()
    for node in reversed(nodes):
        executor.add_node(node)
        node.on_process_start()
    gc.freeze()  # a full collection would otherwise traverse every imported library and delay a frame
    previous_skipped_count = 0
    while True:
        shutdown_monitor.reset_watchdog(_MAIN_THREAD_TIMEOUT_SECONDS)
        if shutdown_monitor.should_stop:
            return
        skipped_count = sum(node.worker.skipped_count for node in nodes if node.worker)
        try:
            # Every node has a timer, so this returns several times per second.
            executor.run_next_callback(has_skipped_frames=skipped_count > previous_skipped_count)
        except Exception as error:  # for example, a message that rclpy cannot deserialise
            message = escape_control_characters(f"continuing after {format_error(error)}")
            get_logger(_LOGGER_NAME).error(message, throttle_duration_sec=_ERROR_LOG_INTERVAL_SECONDS)
        previous_skipped_count = skipped_count
        for node in nodes:
            _check_node(node)


def _check_node(node: PipelineNode) -> None:
    """Exit if a launched node's worker is blocked, and raise the node's fatal error if it has one."""
    is_restartable = node.restart_state.directory is not None
    if is_restartable and node.worker and node.worker.busy_seconds > _FRAME_TIMEOUT_SECONDS:
        node.get_logger().fatal(f"one frame has taken {_FRAME_TIMEOUT_SECONDS:g} s; restarting the process")
        os._exit(_FRAME_TIMEOUT_EXIT_STATUS)
    if node.fatal_error:
        raise AquaError(f"{node.get_name()}: {node.fatal_error}")
