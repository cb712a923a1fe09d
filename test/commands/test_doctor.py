import itertools
import os

import pytest

from helpers.fixtures import run_aqua


@pytest.mark.usefixtures("detector")  # fills the model cache
def test_doctor_passes_a_valid_installation():
    result = run_aqua("doctor")
    assert result.returncode == 0
    assert "FAULT " not in result.stdout
    assert "tinier-fast runs on" in result.stdout


@pytest.mark.skipif("ROS_DISTRO" not in os.environ, reason="needs ROS 2; use ./run pytest")
def test_doctor_prints_a_fix_for_each_failed_check(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", str(tmp_path / "missing.xml"))
    monkeypatch.delenv("PYTHONPATH")
    result = run_aqua("doctor", "--model", "missing\x1b[2J")
    next_line_by_subject = {
        line.split()[1]: next_line
        for line, next_line in itertools.pairwise(result.stdout.splitlines())
        if line.startswith("FAULT")
    }
    assert result.returncode == 1
    assert r"missing\x1b[2J" in result.stdout
    assert list(next_line_by_subject) == ["ROS:", "DDS:", "models:"]
    assert all("fix: " in line for line in next_line_by_subject.values())
