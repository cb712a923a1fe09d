"""Runs `peer/yolo.py` in the peer's environment, which is installed on first use."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from harness.result_files import REPOSITORY_DIRECTORY

PEER_NETWORKS = ("yolo11n", "yolo26n")

_RESULT_PREFIX = "result: "  # as in peer/yolo.py
_SOURCE_DIRECTORY = REPOSITORY_DIRECTORY / "benchmarks" / "peer"
_WORK_DIRECTORY = REPOSITORY_DIRECTORY / ".aqua" / "peer"
_VENV_DIRECTORY = _WORK_DIRECTORY / "venv"
_PYTHON_PATH = _VENV_DIRECTORY / "bin" / "python"
_FALLBACK_UV_PATH = REPOSITORY_DIRECTORY / ".aqua" / "uv" / "bin" / "uv"  # installed by ./run
_OFFLINE_VARIABLES = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(_WORK_DIRECTORY)}


def describe_peer() -> str:
    """Return a sentence that names the peer's version."""
    _install_environment()
    site_directories = [str(path) for path in _VENV_DIRECTORY.glob("lib/python*/site-packages")]
    (distribution,) = metadata.distributions(name="ultralytics", path=site_directories)
    return f"The peer is ultralytics {distribution.version}."


def start_peer(job: str, *arguments: str | Path, **popen_options: Any) -> subprocess.Popen[str]:
    """Start a job of `peer/yolo.py`. Paths in `arguments` must be absolute."""
    _install_environment()
    command = (_PYTHON_PATH, _SOURCE_DIRECTORY / "yolo.py", job, *arguments)
    environment = {**os.environ, **_OFFLINE_VARIABLES}
    return subprocess.Popen(command, cwd=_WORK_DIRECTORY, env=environment, text=True, **popen_options)


def run_peer(job: str, *arguments: str | Path) -> Any:
    """Run a job of `peer/yolo.py` until its process exits, and return its result."""
    with start_peer(job, *arguments, stdout=subprocess.PIPE) as process:
        result = _read_result(process)
        process.communicate()
    return result


def export_peer_networks() -> None:
    """Create the peer's int8 exports if they are missing, so that no timed run includes the export."""
    for network in PEER_NETWORKS:
        run_peer("export", network, "int8")


@contextmanager
def open_peer_timers(
    precision: str, image_directory: Path, networks: Sequence[str] = PEER_NETWORKS
) -> Iterator[dict[str, Callable[[], float]]]:
    """Load each network in a process that stays idle between measurements.

    Args:
        precision: `int8`, `half` or `float32` on the CPU, or `cuda`.
        image_directory: Its first 20 images are the input.
        networks: The networks to load.

    Yields:
        By contender name, a function that measures the network's median milliseconds per decoded image.
    """
    timers: dict[str, Callable[[], float]] = {}
    with ExitStack() as processes:
        for network in networks:
            arguments = (network, precision, image_directory)
            process = start_peer("time_frames", *arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            processes.enter_context(process)
            _request_measurement(process)  # waits for the start-up, which would disturb another measurement
            timers[f"{network} `predict`"] = partial(_request_measurement, process)
        yield timers


def _request_measurement(process: subprocess.Popen[str]) -> float:
    print(file=process.stdin, flush=True)
    return float(_read_result(process))


def _read_result(process: subprocess.Popen[str]) -> Any:
    assert process.stdout is not None
    for line in process.stdout:
        if line.startswith(_RESULT_PREFIX):
            return json.loads(line.removeprefix(_RESULT_PREFIX))
    raise RuntimeError(f"the peer exited with status {process.wait()} and no result: {process.args!r}")


def _install_environment() -> None:
    requirements_path = _SOURCE_DIRECTORY / "requirements.txt"
    marker_path = _WORK_DIRECTORY / "installed"
    if marker_path.exists() and marker_path.read_text() == requirements_path.read_text():
        return
    uv_path = shutil.which("uv") or _FALLBACK_UV_PATH
    subprocess.run((uv_path, "venv", "--no-project", "--clear", "-p", sys.executable, _VENV_DIRECTORY), check=True)
    install_options = ("-q", "--compile-bytecode", "-p", _PYTHON_PATH, "-r", requirements_path)
    subprocess.run((uv_path, "--no-config", "pip", "install", *install_options), check=True)
    marker_path.write_text(requirements_path.read_text())
