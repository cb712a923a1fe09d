"""Selection of the CPU or a CUDA GPU."""

import ctypes
import logging
import re
import sys
from collections.abc import Callable
from typing import Annotated, TypeVar

from pydantic import AfterValidator, Field

from aqua_perception.errors import AquaError, get_first_line
from aqua_perception.utils.settings import CASE_INSENSITIVE

_logger = logging.getLogger(__name__)

_Result = TypeVar("_Result")


def _validate_device(device: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise ValueError("expected auto, cpu, cuda or cuda:N")
    return device


Device = Annotated[
    str,
    CASE_INSENSITIVE,
    AfterValidator(_validate_device),
    Field(frozen=True, description="The compute device: cpu, cuda or cuda:N; auto uses a GPU if there is one."),
]


def create_on_device(
    device: str, create_on_gpu: Callable[[str], _Result], create_on_cpu: Callable[[], _Result]
) -> _Result:
    """Call the factory that matches `device` and return its result.

    Args:
        device: `cpu`, `cuda`, `cuda:N` or `auto`. `auto` uses the first GPU, and falls back to the CPU if there is
            none or if `create_on_gpu` raises `RuntimeError`.
        create_on_gpu: The factory for a GPU. It receives the device as `cuda:N`.
        create_on_cpu: The factory for the CPU.

    Raises:
        AquaError: If an explicitly requested GPU does not exist or fails to start.
    """
    if device == "cpu":
        return create_on_cpu()
    gpu_count = get_gpu_count()
    if device == "auto" and gpu_count == 0:
        return create_on_cpu()
    gpu_index = int(device.partition(":")[2] or 0)
    if gpu_index >= gpu_count:
        raise AquaError(f"device '{device}' is not available: torch detects {gpu_count} CUDA GPUs; use cpu or auto")
    try:
        return create_on_gpu(f"cuda:{gpu_index}")
    except RuntimeError as error:
        if device != "auto":
            raise AquaError(f"device '{device}' failed to start: {get_first_line(error)}") from error
        _logger.warning("using the CPU, because the GPU failed to start: %s", get_first_line(error))
        return create_on_cpu()


def has_nvidia_driver() -> bool:
    """Return whether the NVIDIA driver library can be loaded."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def get_gpu_count() -> int:
    """Return the number of CUDA GPUs."""
    if not has_nvidia_driver():  # avoids the slow import of torch
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def release_gpu_memory() -> None:
    """Release the GPU memory that torch caches. Does nothing if torch has not been imported."""
    cuda_module = sys.modules.get("torch.cuda")
    # The module is incomplete while another thread is importing it.
    if cuda_module is not None and hasattr(cuda_module, "empty_cache"):
        cuda_module.empty_cache()
