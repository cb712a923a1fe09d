"""Restarts and shutdowns of launched processes."""

import json
import pkgutil
import signal
import sys
from pathlib import Path

import pytest

from aqua_perception.ros.launching.node_config import INCOMPLETE_SHUTDOWN_STATUS, NODE_CONFIGS_VARIABLE
from aqua_perception.ros.launching.wiring import list_node_names
from aqua_perception.ros.process import NODE_CLASSES
from aqua_perception.ros.runtime.pipeline_node import PipelineNode
from helpers.fixtures import write_file
from helpers.ros_client import StaticCamera, sum_totals

COUNTER_START_MESSAGE = "alert rules"
DISCOVERY_PORT_PREFIX = "fastrtps_port70"  # these ports carry only the ROS graph
# A launch prefix that runs a node's executable with a shutdown that never completes.
BLOCKED_SHUTDOWN_SCRIPT = """
import runpy, sys, threading
from aqua_perception.ros import process
from aqua_perception.storage.recorder import CounterRecorder

process._SHUTDOWN_TIMEOUT_SECONDS = 0.5
CounterRecorder.close = lambda self: threading.Event().wait()
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def get_restart_root(process):
    """Return the launch's temporary directory."""
    return Path(process.environ()[NODE_CONFIGS_VARIABLE]).parent


def list_shared_memory(process):
    """Return the Fast DDS segments and ports whose lock files `process` has open."""
    return {Path(file.path.removesuffix("_el")) for file in process.open_files() if file.path.endswith("_el")}


def list_segments(process):
    segments = [path for path in list_shared_memory(process) if "port" not in path.name]
    assert segments
    return segments


def has_pending_alarm(process):
    alarm_mask = 1 << (signal.SIGALRM - 1)
    return f"ShdPnd:\t{alarm_mask:016x}" in Path(f"/proc/{process.pid}/status").read_text()


@pytest.mark.parametrize("node_type", list_node_names({"": "/image"}))
def test_node_class_table_resolves_every_launched_node(node_type):
    assert issubclass(pkgutil.resolve_name(NODE_CLASSES[node_type]), PipelineNode)


@pytest.mark.parametrize(("composed", "executable"), [("true", "pipeline"), ("false", "counter")])
def test_killed_process_restarts_with_its_state(ros_client, unambiguous_image, composed, executable):
    launch = ros_client.start_launch(composed=composed)
    camera = StaticCamera(ros_client, unambiguous_image)
    assert ros_client.set_parameter("counter", "max_gap", 3).successful
    total = camera.wait_for_total(frame_count=25)
    assert total > 0
    process = launch.find_child(executable)
    restart_root = get_restart_root(process)
    old_shared_memory = list_shared_memory(process)
    old_segments = list_segments(process)

    process.kill()
    camera.wait_until(lambda: launch.output.count(COUNTER_START_MESSAGE) == 2)
    new_open_paths = {Path(file.path.removesuffix("_el")) for file in launch.find_child(executable).open_files()}
    assert all(path.name.startswith(DISCOVERY_PORT_PREFIX) for path in new_open_paths & old_shared_memory)
    assert camera.wait_for_total(frame_count=25) == total  # animals that stayed in view are not counted again
    totals = [sum_totals(message) for message in camera.counts]
    assert totals == sorted(totals)
    assert ros_client.get_parameter("counter", "max_gap") == 3
    assert not any(path.exists() for path in old_segments)

    launch.send_signal_to_group(signal.SIGINT)
    ros_client.wait_until(lambda: launch.has_exited)
    assert launch.popen.returncode == 0
    assert not restart_root.exists()


def test_watchdog_restarts_a_blocked_process_with_the_same_total(ros_client, unambiguous_image):
    launch = ros_client.start_launch()
    camera = StaticCamera(ros_client, unambiguous_image)
    total = camera.wait_for_total(frame_count=15)
    assert total > 0
    process = launch.find_child("pipeline")
    process.suspend()
    camera.wait_until(lambda: has_pending_alarm(process))
    process.resume()
    camera.wait_until(lambda: launch.output.count(COUNTER_START_MESSAGE) == 2)
    assert camera.wait_for_total(frame_count=15) == total


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGTERM], ids=["SIGHUP", "SIGTERM"])
def test_signal_during_a_model_swap_saves_state_and_frees_shared_memory(
    ros_client, seabed_image, tmp_path, signal_number
):
    params_path = write_file(tmp_path / "params.yaml", f"counter: {{ros__parameters: {{state_folder: {tmp_path}}}}}")
    launch = ros_client.start_launch(params_file=params_path)
    camera = StaticCamera(ros_client, seabed_image)
    total = camera.wait_for_total(frame_count=10)
    assert total > 0
    process = launch.find_child("pipeline")
    temporary_paths = [get_restart_root(process), *list_segments(process)]
    assert all(path.exists() for path in temporary_paths)

    assert ros_client.set_parameter("detector", "model", "dwm").successful
    launch.send_signal_to_group(signal_number)
    camera.wait_until(lambda: launch.has_exited)
    assert "Traceback" not in launch.output
    assert [path for path in temporary_paths if path.exists()] == []
    state = json.loads(next(tmp_path.rglob("state.json")).read_text())
    assert sum(state["totals"].values()) >= total


def test_incomplete_shutdown_fails_the_launch_and_keeps_the_totals(ros_client, seabed_image, tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    script_path = write_file(tmp_path / "blocked_shutdown.py", BLOCKED_SHUTDOWN_SCRIPT)
    launch = ros_client.start_launch(**{"launch-prefix": f"{sys.executable} {script_path}"})
    total = StaticCamera(ros_client, seabed_image).wait_for_total(frame_count=10)
    assert total > 0
    launch.send_signal_to_group(signal.SIGINT)
    ros_client.wait_until(lambda: launch.has_exited)
    assert launch.popen.returncode == 1
    assert f"did not complete its shutdown (status {INCOMPLETE_SHUTDOWN_STATUS})" in launch.output
    (state_path,) = tmp_path.rglob("recovered/*/state.json")
    assert str(state_path.parent) in launch.output
    assert sum(json.loads(state_path.read_text())["totals"].values()) >= total
