"""The process group of a run: a single process, or all processes that `torchrun` started."""

import logging
import os
from datetime import timedelta
from typing import TypeVar

import cv2
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from typing_extensions import Self

from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.utils.devices import create_on_device

_Value = TypeVar("_Value")
_PROCESS_GROUP_TIMEOUT = timedelta(hours=2)  # processes wait for each other's image caching and for validation
_MAX_WORKER_COUNT = 16
_CPU_CORES_PER_WORKER = 4  # when training on the CPU, most cores compute gradients


class DistributedContext:
    """This process's rank, device and CPU allocation. As a context manager, it joins the process group.

    Args:
        device: A `--device` value. Without a GPU index, each local process uses the GPU of its local rank.

    Attributes:
        is_main_process: Whether this is rank 0, the only process that logs progress and writes results.
        should_use_graph: Whether steps are replayed as a CUDA graph, which is so for a single process on a GPU.
        worker_count: The number of data loader workers for this process.
    """

    def __init__(self, device: str) -> None:
        self.rank = int(os.environ.get("RANK", 0))
        self.world_size = int(os.environ.get("WORLD_SIZE", 1))
        self.is_main_process = self.rank == 0
        self.device = _select_device(device)
        self.should_use_graph = self.device.type == "cuda" and self.world_size == 1

        core_count = cv2.getNumberOfCPUs() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        worker_count = core_count // _CPU_CORES_PER_WORKER if self.device.type == "cpu" else core_count - 1
        self.worker_count = max(0, min(_MAX_WORKER_COUNT, worker_count))
        # `torchrun` sets OMP_NUM_THREADS=1, so PyTorch's own thread count is a limit only for a single process.
        max_thread_count = torch.get_num_threads() if self.world_size == 1 else core_count
        torch.set_num_threads(max(1, min(core_count - self.worker_count, max_thread_count)))

    def __enter__(self) -> Self:
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
            torch.backends.cudnn.benchmark = True
        if self.world_size > 1:
            backend = "nccl" if self.device.type == "cuda" else "gloo"
            distributed.init_process_group(backend, timeout=_PROCESS_GROUP_TIMEOUT)
        if not self.is_main_process:
            logging.getLogger("aqua_perception").setLevel(logging.ERROR)
        return self

    def __exit__(self, *_: object) -> None:
        if self.world_size > 1:
            distributed.destroy_process_group()

    def broadcast_object(self, value: _Value) -> _Value:
        """Return the `value` that the main process passed. Every process must call this."""
        values = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(values)
        return values[0]

    def compute_mean(self, tensor: Tensor) -> Tensor:
        """Return the mean of `tensor` over all processes. Every process must call this."""
        if self.world_size == 1:
            return tensor
        total = tensor.clone()
        distributed.all_reduce(total)
        return total / self.world_size

    def wrap_module(self, module: nn.Module) -> nn.Module:
        """Return a module that averages gradients over all processes. Every process must call this.

        The result covers the parameters that require gradients at the time of the call.
        """
        if self.world_size == 1:
            return module
        # Only the main process's batch norm statistics are saved, so they need no synchronisation.
        return DistributedDataParallel(module, broadcast_buffers=False)


def _select_device(requested_device: str) -> torch.device:
    requested_device = DetectorSettings.validate_values(device=requested_device).device
    device = _resolve_device(requested_device)
    local_rank = os.environ.get("LOCAL_RANK")
    has_gpu_index = ":" in requested_device
    if device.type == "cuda" and local_rank and not has_gpu_index:
        return _resolve_device(f"cuda:{local_rank}")
    return device


def _resolve_device(name: str) -> torch.device:
    return torch.device(create_on_device(name, lambda gpu_name: gpu_name, lambda: "cpu"))
