"""The Fast DDS profile and its shared-memory segments. This module does not import ROS."""

import filecmp
import os
from contextlib import suppress
from pathlib import Path

from aqua_perception.utils.files import get_share_directory

PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
SHARED_MEMORY_DIRECTORY = Path("/dev/shm")

_WORKING_DIRECTORY_PROFILE = "DEFAULT_FASTRTPS_PROFILES.xml"  # Fast DDS loads it if it exists
_LOCK_SUFFIX = "_el"  # of the lock file that the owner of a segment or port keeps open
_RESTART_PARTICIPANT_IDS = range(8, 32)  # without multicast, ROS does not discover higher ids

# The RTPS standard derives a participant's unicast user port from its domain id and participant id.
_BASE_PORT = 7411
_PORTS_PER_DOMAIN = 250
_PORTS_PER_PARTICIPANT = 2


def get_user_profile() -> str | None:
    """Return the path of the profile that the environment or the working directory provides, if any."""
    for variable in PROFILE_VARIABLES:
        if os.environ.get(variable):
            return os.environ[variable]
    return _WORKING_DIRECTORY_PROFILE if Path(_WORKING_DIRECTORY_PROFILE).exists() else None


def get_conflicting_variable() -> str | None:
    """Return the environment variable, if any, whose transport restriction the bundled profile would override."""
    if os.environ.get("ROS_LOCALHOST_ONLY") == "1":
        return "ROS_LOCALHOST_ONLY"
    if "FASTDDS_BUILTIN_TRANSPORTS" in os.environ:
        return "FASTDDS_BUILTIN_TRANSPORTS"
    return None


def use_large_image_profile(restart_profile_directory: Path | None = None) -> None:
    """Select the bundled profile for this process, unless the user has configured the transports.

    Args:
        restart_profile_directory: Set in a process that replaces a crashed one. A copy of the profile with a new
            `participantID` is written there. On the crashed process's port, this process might receive no messages:
            a publisher that finds that port broken deletes it by name, even if it has a new owner.
    """
    profile_path = get_share_directory("config") / "fastdds.xml"
    if get_conflicting_variable():
        return
    user_profile = get_user_profile()
    if user_profile and not _has_same_content(Path(user_profile), profile_path):
        return
    if restart_profile_directory:
        profile_path = _write_restart_profile(profile_path, restart_profile_directory)
    selected_variable, alternative_variable = PROFILE_VARIABLES
    os.environ.pop(alternative_variable, None)
    os.environ[selected_variable] = str(profile_path)


def list_own_segments() -> list[str]:
    """Return the names of this process's shared-memory segments, identified by their open lock files."""
    open_paths = []
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            open_paths.append(descriptor.readlink())
    lock_names = [path.name for path in open_paths if path.match(f"fastrtps_*{_LOCK_SUFFIX}")]
    return [name.removesuffix(_LOCK_SUFFIX) for name in lock_names if "port" not in name]


def remove_segments(segment_names: list[str]) -> None:
    """Delete the segments of a crashed process, which would otherwise remain until the next reboot."""
    for name in segment_names:
        (SHARED_MEMORY_DIRECTORY / name).unlink(missing_ok=True)
        (SHARED_MEMORY_DIRECTORY / f"{name}{_LOCK_SUFFIX}").unlink(missing_ok=True)


def _has_same_content(path: Path, reference_path: Path) -> bool:
    return path.is_file() and filecmp.cmp(path, reference_path, shallow=False)


def _write_restart_profile(template_path: Path, directory: Path) -> Path:
    directory.mkdir(exist_ok=True)
    restart_count = len(list(directory.iterdir()))
    participant_id = _choose_participant_id(restart_count)
    profile = template_path.read_text("utf-8")
    profile = profile.replace("<rtps>", f"<rtps><participantID>{participant_id}</participantID>")
    path = directory / f"{os.getpid()}.xml"
    path.write_text(profile, "utf-8")
    return path


def _choose_participant_id(restart_count: int) -> int:
    """Return the next participant id in round-robin order, skipping those whose port exists."""
    domain_port = _BASE_PORT + _PORTS_PER_DOMAIN * int(os.environ.get("ROS_DOMAIN_ID") or 0)
    start_index = restart_count % len(_RESTART_PARTICIPANT_IDS)
    candidate_ids = [*_RESTART_PARTICIPANT_IDS[start_index:], *_RESTART_PARTICIPANT_IDS[:start_index]]
    for participant_id in candidate_ids:
        port = domain_port + _PORTS_PER_PARTICIPANT * participant_id
        if not (SHARED_MEMORY_DIRECTORY / f"fastrtps_port{port}").exists():
            return participant_id
    return candidate_ids[0]
