"""Tests of `./run` in a prepared checkout. Continuous integration covers the first run."""

import importlib
import os
import subprocess
from pathlib import Path
from unittest.mock import Mock

import pytest

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def prepare(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY_ROOT / "tools")
    return importlib.import_module("prepare")


@pytest.mark.parametrize(("second_fingerprint", "expected_build_count"), [("a", 1), ("b", 2)])
def test_run_step_rebuilds_only_if_fingerprint_changes(prepare, tmp_path, second_fingerprint, expected_build_count):
    build_output = Mock()
    prepare.run_step(tmp_path, "a", "Building", build_output)
    prepare.run_step(tmp_path, second_fingerprint, "Building", build_output)
    assert build_output.call_count == expected_build_count


def test_run_step_rebuilds_after_interruption(prepare, tmp_path):
    build_output = Mock()
    prepare.run_step(tmp_path, "a", "Building", build_output)
    with pytest.raises(KeyboardInterrupt):
        prepare.run_step(tmp_path, "b", "Building", Mock(side_effect=KeyboardInterrupt))
    prepare.run_step(tmp_path, "a", "Building", build_output)
    assert build_output.call_count == 2


@pytest.mark.parametrize(
    ("distribution", "prefix", "expected"),
    [("humble", "/opt/ros/humble", "humble"), ("jazzy", "", None), ("jazzy", "/repo/.aqua/embedded/ros", None)],
)
def test_get_sourced_distribution_detects_only_external_ros(prepare, monkeypatch, distribution, prefix, expected):
    monkeypatch.setenv("ROS_DISTRO", distribution)
    monkeypatch.setenv("AMENT_PREFIX_PATH", prefix)
    assert prepare.get_sourced_distribution() == expected


@pytest.mark.skipif(".aqua" not in os.environ.get("VIRTUAL_ENV", ""), reason="requires a completed set-up by ./run")
def test_run_script_preserves_arguments_directory_output_and_exit_status(tmp_path):
    script = 'echo "$1 in $PWD"; exit 7'
    command = (REPOSITORY_ROOT / "run", "sh", "-c", script, "sh", "a  b")
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 7
    assert result.stdout == f"a  b in {tmp_path}\n"
    assert result.stderr == ""
