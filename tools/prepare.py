"""Builds the environment of `./run` under `.aqua/`, and prints the shell commands that activate it."""

from __future__ import annotations

import fcntl
import os
import re
import shlex
import shutil
import sys
import threading
from functools import partial
from pathlib import Path

import embedded_ros
from steps import (
    REPOSITORY_ROOT,
    SetupError,
    compute_fingerprint,
    get_state_directory,
    print_progress,
    run_command,
    run_step,
)

_PYTHON_VERSIONS_BY_DISTRIBUTION = {"humble": "3.10", "jazzy": "3.12"}
_PACKAGES_IN_BUILD_ORDER = ("aqua_perception_msgs", "aqua_perception")
_MANIFEST_PATTERNS = ("package.xml", "setup.*", "CMakeLists.txt", "msg/*")
_SYMLINKED_FILE_PATTERNS = ("config/*.*", "launch/*.py", "models/*.*")
_LOCK_NOTICE_DELAY_SECONDS = 2


def get_sourced_distribution() -> str | None:
    """Return the ROS distribution that the user has sourced, if any. The embedded one of an outer `./run` is ignored.

    Raises:
        SetupError: If the distribution is not supported.
    """
    distribution = os.environ.get("ROS_DISTRO")
    prefixes = [prefix for prefix in os.environ.get("AMENT_PREFIX_PATH", "").split(":") if prefix]
    is_embedded = any(re.search(r"/\.aqua/(\w+/)?embedded/", prefix) for prefix in prefixes)
    if not distribution or not prefixes or is_embedded:
        return None
    if distribution not in _PYTHON_VERSIONS_BY_DISTRIBUTION:
        raise SetupError(f"ROS 2 {distribution} is sourced; source Jazzy or Humble, or use a shell with no ROS")
    return distribution


def install_uv() -> Path:
    """Return the path of `uv`, after installing a pinned version if there is none on `PATH`."""
    existing_path = shutil.which("uv")
    if existing_path:
        return Path(existing_path)
    uv_directory = get_state_directory() / "uv"
    requirements_path = REPOSITORY_ROOT / "tools" / "uv.txt"
    options = ("--quiet", "--upgrade", "--require-hashes", "--target", uv_directory, "--requirement", requirements_path)
    run_pip = partial(run_command, sys.executable, "-m", "pip", "install", *options)
    run_step(uv_directory, compute_fingerprint(requirements_path), "Installing uv", run_pip)
    return uv_directory / "bin" / "uv"


def create_virtual_environment(venv_directory: Path, distribution: str | None) -> None:
    """Install the locked packages in a new virtual environment.

    With a sourced ROS `distribution`, the environment also has access to the system's packages, which ROS requires.
    """
    missing_tools = [tool for tool in ("g++", "make") if not shutil.which(tool)]
    if missing_tools:
        raise SetupError(
            f"building the messages requires {' and '.join(missing_tools)}: apt install build-essential python3-dev"
        )
    uv_path = install_uv()
    if distribution:
        python_version = _PYTHON_VERSIONS_BY_DISTRIBUTION[distribution]
        system_python = Path(f"/usr/bin/python{python_version}")
        python_request = str(system_python) if system_python.exists() else python_version
        venv_options = ["--python", python_request, "--system-site-packages"]
        group_options = ["--group=colcon"]
    else:
        python_version = embedded_ros.PYTHON_VERSION
        venv_options = ["--python", python_version]
        group_options = ["--group=colcon", "--group=embedded-ros"]
    shutil.rmtree(venv_directory, ignore_errors=True)
    run_command(
        uv_path, "venv", "--no-project", *venv_options, venv_directory, PATH=_get_python_search_path(python_version)
    )
    venv_variables = dict.fromkeys(("UV_PROJECT_ENVIRONMENT", "UV_PYTHON", "VIRTUAL_ENV"), str(venv_directory))
    # Without precompiled bytecode, every start takes twice as long on a read-only file system.
    run_command(uv_path, "sync", "--frozen", "--compile-bytecode", *group_options, **venv_variables)


def _get_python_search_path(python_version: str) -> str:
    """Return `PATH` with pyenv's installations of `python_version` appended: pyenv hides unselected versions."""
    pyenv_root = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    pyenv_directories = [str(path) for path in pyenv_root.glob(f"versions/{python_version}.*/bin")]
    return ":".join([os.environ["PATH"], *pyenv_directories])


def list_build_inputs(package: str) -> list[str | Path]:
    """Return the fingerprint inputs of a package: the contents of its manifests and the names of symlinked files."""
    package_directory = REPOSITORY_ROOT / "src" / package
    inputs: list[str | Path] = []
    for pattern in _MANIFEST_PATTERNS:
        inputs.extend(sorted(package_directory.glob(pattern)))
    for pattern in _SYMLINKED_FILE_PATTERNS:
        inputs.extend(str(path) for path in sorted(package_directory.glob(pattern)))
    return inputs


def build_package(package: str, workspace: Path, python_path: Path, setup_scripts: list[Path]) -> None:
    """Build one package with colcon in its own `workspace`, after sourcing `setup_scripts`."""
    shutil.rmtree(workspace, ignore_errors=True)
    workspace.mkdir()
    command: list[str | Path] = ["python", "-m", "colcon", "--log-level", "error", "--log-base", workspace / "log"]
    command += ["build", "--symlink-install", "--paths", REPOSITORY_ROOT / "src" / package]
    command += ["--build-base", workspace / "build", "--install-base", workspace / "install"]
    command += ["--cmake-args", "-Wno-dev", "-DBUILD_TESTING=OFF", f"-DPython3_EXECUTABLE={python_path}"]
    run_command(
        "bash", "-ec", _format_source_commands(setup_scripts) + '"$@"', "bash", *command, PYTHONWARNINGS="ignore"
    )


def _format_source_commands(setup_scripts: list[Path]) -> str:
    return "".join(f"source {shlex.quote(str(path))}\n" for path in setup_scripts)


def prepare_environment() -> str:
    """Run the set-up steps that are out of date, and return the shell commands that activate the environment.

    Each step's fingerprint includes that of the step before it, so a change also rebuilds all later steps.
    """
    distribution = get_sourced_distribution()
    if not distribution:
        embedded_ros.require_supported_platform()
    environment_directory = get_state_directory() / (distribution or "embedded")
    venv_directory = environment_directory / "venv"
    python_path = venv_directory / "bin" / "python"

    fingerprint = compute_fingerprint(REPOSITORY_ROOT / "uv.lock")
    run_step(
        venv_directory,
        fingerprint,
        "Installing the locked Python packages (about 3 GB, once)",
        partial(create_virtual_environment, venv_directory, distribution),
    )
    setup_scripts = [venv_directory / "bin" / "activate"]

    if not distribution:
        ros_directory = environment_directory / "ros"
        fingerprint = compute_fingerprint(
            fingerprint, embedded_ros.REQUIREMENTS_PATH, embedded_ros.LAUNCH_COMMAND_PATH, Path(embedded_ros.__file__)
        )
        run_step(
            ros_directory,
            fingerprint,
            "No ROS 2 is sourced, so assembling an embedded Jazzy",
            lambda: embedded_ros.assemble_installation(ros_directory, install_uv(), python_path),
        )
        setup_scripts.append(ros_directory / "setup.bash")

    for package in _PACKAGES_IN_BUILD_ORDER:
        workspace = environment_directory / package
        fingerprint = compute_fingerprint(fingerprint, *list_build_inputs(package))
        run_colcon = partial(build_package, package, workspace, python_path, setup_scripts)
        run_step(workspace, fingerprint, f"Building {package}", run_colcon)
        setup_scripts.append(workspace / "install" / "local_setup.bash")
    return _format_source_commands(setup_scripts)


def main() -> None:
    """Prepare the environment under a file lock, which the kernel releases however this process exits."""
    os.environ.setdefault("UV_NATIVE_TLS", "1")  # uses the system's certificates, which include those of proxies
    state_directory = get_state_directory()
    state_directory.mkdir(parents=True, exist_ok=True)
    with (state_directory / "lock").open("w") as lock_file:
        notice_timer = threading.Timer(
            _LOCK_NOTICE_DELAY_SECONDS, print_progress, ["Waiting for another ./run to finish its set-up"]
        )
        notice_timer.start()
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
        finally:
            notice_timer.cancel()
        os.set_inheritable(lock_file.fileno(), True)  # a subprocess that outlives this process retains the lock
        print(prepare_environment())


if __name__ == "__main__":
    try:
        main()
    except (SetupError, OSError) as error:
        raise SystemExit(f"[run] Error: {error}") from None
    except KeyboardInterrupt:
        raise SystemExit("[run] Interrupted. Run the same command again to resume.") from None
