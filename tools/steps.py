"""Resumable set-up steps. This module runs on the system's Python, so it uses only the standard library."""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Callable  # noqa: UP035 (the system's Python may be old)

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent


class SetupError(Exception):
    """A set-up error that the user can fix."""


def get_state_directory() -> Path:
    """Return the directory of environments and builds: `.aqua/` in the checkout, if its path allows."""
    if re.fullmatch(r"[\w./+-]+", str(REPOSITORY_ROOT), re.ASCII):
        return REPOSITORY_ROOT / ".aqua"
    # ROS cannot build messages under a path that contains other characters.
    checkout_hash = hashlib.sha256(os.fsencode(REPOSITORY_ROOT)).hexdigest()[:12]
    return Path.home() / ".aqua" / checkout_hash


def print_progress(message: str) -> None:
    """Print a progress message to stderr. Stdout is reserved for the user's command."""
    print(f"[run] {message}", file=sys.stderr, flush=True)


def run_command(*command: str | Path, **environment_overrides: str) -> None:
    """Run `command` in the checkout with its output on stderr, and raise `SetupError` if it fails."""
    environment = {**os.environ, **environment_overrides}
    exit_status = subprocess.call(
        command, cwd=REPOSITORY_ROOT, env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr, close_fds=False
    )
    if exit_status != 0:
        raise SetupError("this step failed; the cause is above. Run the same command again to resume.")


def compute_fingerprint(*inputs: str | Path) -> str:
    """Hash strings, the contents of files, and the checkout's path, on which environments also depend."""
    contents = [os.fsencode(REPOSITORY_ROOT)]
    for string_or_path in inputs:
        if isinstance(string_or_path, Path):
            contents.append(string_or_path.read_bytes())
        else:
            contents.append(os.fsencode(string_or_path))
    return hashlib.sha256(b"\0".join(contents)).hexdigest()


def run_step(output_directory: Path, fingerprint: str, message: str, build_output: Callable[[], None]) -> None:
    """Print `message` and call `build_output`, unless `output_directory` has a complete build of `fingerprint`."""
    stamp_path = output_directory / ".finished"
    if stamp_path.is_file() and stamp_path.read_text() == fingerprint:
        return
    print_progress(message)
    stamp_path.unlink(missing_ok=True)
    build_output()
    stamp_path.write_text(fingerprint)
