"""Terminates a process whose main thread is blocked, so that the launch restarts it.

Fast DDS can block indefinitely on shared memory that a killed process left locked. No Python code runs in that state,
so the process is terminated by the kernel's SIGALRM.
"""

import faulthandler
import signal


def install_traceback_handler() -> None:
    """Print the traceback of every thread when the timeout expires."""
    faulthandler.register(signal.SIGALRM, chain=True)


def reset_timeout(timeout_seconds: int) -> None:
    """Terminate the process unless this function or `cancel_timeout` is called within `timeout_seconds`."""
    signal.alarm(timeout_seconds)


def cancel_timeout() -> None:
    """Allow an operation of unbounded duration, until the next `reset_timeout` call."""
    signal.alarm(0)
