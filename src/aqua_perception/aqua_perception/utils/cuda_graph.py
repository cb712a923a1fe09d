"""Low-overhead execution of a fixed-shape tensor function as a CUDA graph."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

_WARM_UP_CALL_COUNT = 3  # lets cuDNN select its kernels, which it may not do during a capture
_COPY_THREAD_COUNT = 8  # one thread cannot fill pinned memory as fast as a GPU reads it

_copy_executor = ThreadPoolExecutor(_COPY_THREAD_COUNT)
_capture_lock = threading.Lock()  # torch allows one capture at a time per process


class CudaGraphRunner:
    """Uploads inputs through pinned memory, replays a function as one CUDA graph, and downloads its output.

    Args:
        function: Maps batched input tensors to one batched output tensor.
        example_inputs: One array per argument of `function`, which fixes its shape and dtype. The first axis is the
            maximum batch size. The first array should be the largest.
        device: `cuda:N`, or `cpu` to call `function` directly on the same buffers, which tests it without a GPU.
    """

    def __init__(self, function: Callable[..., Tensor], example_inputs: Sequence[np.ndarray], device: str) -> None:
        self._function = function
        self._graph: torch.cuda.CUDAGraph | None = None
        self._host_inputs = [torch.from_numpy(array.copy()) for array in example_inputs]
        self._device_inputs = [tensor.to(device, copy=True) for tensor in self._host_inputs]
        if device != "cpu":
            self._host_inputs = [tensor.pin_memory() for tensor in self._host_inputs]
            self._capture_graph(device)

    def __call__(self, samples: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
        """Run the function on a batch.

        Args:
            samples: At most the maximum batch size of samples, each with one unbatched array per argument.

        Returns:
            The output, with one row per sample.
        """
        if self._graph is None:
            self._upload_samples(samples)
            return self._function(*self._device_inputs).numpy()[: len(samples)]
        with torch.cuda.device(self._stream.device), torch.cuda.stream(self._stream):
            self._upload_samples(samples)
            self._graph.replay()
            self._host_output.copy_(self._device_output, non_blocking=True)
        self._stream.synchronize()
        return self._host_output.numpy()[: len(samples)].copy()

    def _copy_to_host_inputs(self, row: int, sample: Sequence[np.ndarray]) -> int:
        for host_input, array in zip(self._host_inputs, sample, strict=True):
            np.copyto(host_input.numpy()[row], array)
        return row

    def _upload_samples(self, samples: Sequence[Sequence[np.ndarray]]) -> None:
        """Upload each sample's first (largest) array while later samples are still being copied to pinned memory."""
        map_function = _copy_executor.map if len(samples) > 1 else map
        for row in map_function(self._copy_to_host_inputs, range(len(samples)), samples):
            self._device_inputs[0][row].copy_(self._host_inputs[0][row], non_blocking=True)
        for device_input, host_input in zip(self._device_inputs[1:], self._host_inputs[1:], strict=True):
            device_input.copy_(host_input, non_blocking=True)

    def _capture_graph(self, device: str) -> None:
        with _capture_lock, torch.cuda.device(device):
            self._stream = torch.cuda.Stream()
            self._graph = torch.cuda.CUDAGraph()
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                for _ in range(_WARM_UP_CALL_COUNT):
                    self._function(*self._device_inputs)
            # The mode is thread-local because another node's thread may use the GPU during the capture.
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._device_output = self._function(*self._device_inputs)
            self._host_output = torch.empty(self._device_output.shape, dtype=self._device_output.dtype, pin_memory=True)
