"""The checks that `aqua doctor` runs."""

import os
import shutil
import sys
from collections.abc import Iterator
from enum import Enum
from importlib import import_module
from tempfile import TemporaryFile
from typing import NamedTuple
from xml.etree import ElementTree

from aqua_perception.detection.detector import Detector
from aqua_perception.errors import AquaError, format_error
from aqua_perception.models.exports import read_model_info
from aqua_perception.models.model_file import DEFAULT_MODEL, list_bundled_models
from aqua_perception.utils.devices import get_gpu_count, has_nvidia_driver
from aqua_perception.utils.fastdds import (
    PROFILE_VARIABLES,
    SHARED_MEMORY_DIRECTORY,
    get_conflicting_variable,
    get_user_profile,
)
from aqua_perception.utils.files import get_cache_directory, get_share_directory

_TESTED_DISTRIBUTIONS = ("jazzy",)
_MIN_SEGMENT_BYTES = 16 << 20  # for two 1080p frames
_MIN_FREE_SHARED_MEMORY_BYTES = 400 << 20  # for five nodes and a camera
_BUILD_FIX = "build the workspace with `python -m colcon build`, and source install/setup.bash"
_REINSTALL_FIX = "reinstall the package, or restore models/ with git"


class CheckStatus(Enum):
    """The outcome of a check. The values are the printed labels."""

    OK = "ok"
    WARNING = "note"
    ERROR = "FAULT"


class CheckResult(NamedTuple):
    """The outcome of one check, with the action that fixes a problem."""

    status: CheckStatus
    message: str
    fix: str = ""


def check_ros() -> Iterator[CheckResult]:
    """Check that ROS 2 is sourced, that its modules can be imported and that it indexes this package."""
    distribution = os.environ.get("ROS_DISTRO")
    if not distribution:
        yield CheckResult(
            CheckStatus.WARNING, "not sourced; only the nodes need it", "source your ROS 2, or start through ./run"
        )
        return
    if distribution not in _TESTED_DISTRIBUTIONS:
        yield CheckResult(CheckStatus.WARNING, f"{distribution} is untested", "source Jazzy if a node fails")
    fix_by_module = {
        "rclpy": "use a virtual environment of ROS's own Python, created with --system-site-packages",
        "vision_msgs.msg": f"apt install ros-{distribution}-vision-msgs",
        "aqua_perception_msgs.msg": _BUILD_FIX,
    }
    for module_name, fix in fix_by_module.items():
        try:
            import_module(module_name)
        except ImportError as error:
            message = f"{sys.executable} cannot import {module_name}: {format_error(error)}"
            yield CheckResult(CheckStatus.ERROR, message, fix)
            return
    if "aqua_perception" in import_module("ament_index_python").get_packages_with_prefixes():
        yield CheckResult(CheckStatus.OK, f"{distribution}, in domain {os.environ.get('ROS_DOMAIN_ID') or 0}")
    else:
        yield CheckResult(CheckStatus.ERROR, "the package aqua_perception is not in the ament index", _BUILD_FIX)


def check_dds() -> Iterator[CheckResult]:
    """Check the DDS profile, free shared memory and the discovery range, if ROS 2 is sourced."""
    if not os.environ.get("ROS_DISTRO"):
        return
    yield _check_dds_profile()
    free_bytes = shutil.disk_usage(SHARED_MEMORY_DIRECTORY).free
    if free_bytes < _MIN_FREE_SHARED_MEMORY_BYTES:
        yield CheckResult(
            CheckStatus.ERROR,
            f"{SHARED_MEMORY_DIRECTORY} has only {free_bytes >> 20} MiB free",
            "start a container with --shm-size 1g; `fastdds shm clean` removes the segments of crashed processes",
        )
    if os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST":
        yield CheckResult(
            CheckStatus.WARNING,
            "discovery is limited to this machine",
            "to reach a vehicle or a viewer on another machine, export ROS_AUTOMATIC_DISCOVERY_RANGE=SUBNET",
        )


def check_gpu() -> Iterator[CheckResult]:
    """Check that torch can use a GPU, if an NVIDIA driver is installed."""
    gpu_count = get_gpu_count()
    if gpu_count:
        import torch

        yield CheckResult(CheckStatus.OK, ", ".join(torch.cuda.get_device_name(index) for index in range(gpu_count)))
    elif has_nvidia_driver():
        yield CheckResult(
            CheckStatus.WARNING,
            "an NVIDIA driver is installed, but torch detects no GPU, so the CPU is used",
            "check nvidia-smi and CUDA_VISIBLE_DEVICES, and install a build of torch for this driver's CUDA version",
        )
    else:
        yield CheckResult(CheckStatus.OK, "no NVIDIA driver is installed, so the CPU is used")


def check_models(model: str) -> Iterator[CheckResult]:
    """Check the bundled model files, that a detector starts with `model`, and that the model cache is writable."""
    for name, path in list_bundled_models().items():
        try:
            info = read_model_info(path)
        except AquaError as error:
            yield CheckResult(CheckStatus.ERROR, str(error), _REINSTALL_FIX)
        else:
            yield CheckResult(CheckStatus.OK, f"{name} detects {', '.join(info.classes)}")
    yield _check_detector(model)
    cache_directory = get_cache_directory()
    try:
        cache_directory.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=cache_directory).close()
    except OSError as error:
        yield CheckResult(
            CheckStatus.WARNING,
            f"the model cache is not writable, so every start compiles the model: {error}",
            "set XDG_CACHE_HOME to a writable directory",
        )


def _check_dds_profile() -> CheckResult:
    middleware = os.environ.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp"
    if "fastrtps" not in middleware:
        return CheckResult(
            CheckStatus.WARNING,
            f"{middleware} does not use the bundled Fast DDS profile",
            "increase its buffer sizes if large images are lost",
        )
    profile_fix = f"export {PROFILE_VARIABLES[0]}={get_share_directory('config') / 'fastdds.xml'}"
    profile_path = get_user_profile()
    if profile_path:
        return _check_user_profile(profile_path, profile_fix)
    variable = get_conflicting_variable()
    if variable:
        message = f"{variable} prevents the nodes from loading the profile for large images"
        return CheckResult(CheckStatus.WARNING, message, f"unset {variable}")
    message = "the nodes load the profile for large images, but a camera driver started from this shell does not"
    return CheckResult(CheckStatus.WARNING, message, profile_fix)


def _check_user_profile(profile_path: str, fix: str) -> CheckResult:
    try:
        elements = ElementTree.parse(profile_path).iterfind(".//{*}segment_size")
        segment_bytes = max((int(element.text or 0) for element in elements), default=0)
    except (OSError, ValueError, ElementTree.ParseError) as error:
        message = f"the profile '{profile_path}' cannot be read: {format_error(error)}"
        return CheckResult(CheckStatus.ERROR, message, fix)
    if segment_bytes < _MIN_SEGMENT_BYTES:
        message = f"the profile '{profile_path}' has no shared-memory segment for large images"
        return CheckResult(CheckStatus.WARNING, message, fix)
    return CheckResult(CheckStatus.OK, f"the profile '{profile_path}' supports large images")


def _check_detector(model: str) -> CheckResult:
    try:
        detector = Detector(model=model)
    except AquaError as error:
        fix = _REINSTALL_FIX if model == DEFAULT_MODEL else "pass a file that `aqua train` or `aqua export` wrote"
        return CheckResult(CheckStatus.ERROR, str(error), fix)
    return CheckResult(CheckStatus.OK, f"{detector.path.stem} runs on {detector.backend.description}")
