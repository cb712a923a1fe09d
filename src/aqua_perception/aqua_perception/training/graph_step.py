"""Replay of a training step as one CUDA graph, without which a small network waits on kernel launches."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from aqua_perception.errors import get_first_line

_log = logging.getLogger(__name__)
_EAGER_STEP_COUNT = 3  # lets cuDNN select kernels and the optimiser allocate its state, which a capture forbids
_MAX_PENDING_STEP_COUNT = 4  # bounds the pinned memory of queued batches, and the error of the host's clock


class GraphStep:
    """Calls `take_step` exactly once per batch: directly at first, then by replaying a captured graph.

    The graph is captured again after the shapes of the inputs change. If a capture fails, a warning is logged and
    all later steps are direct calls.

    Args:
        take_step: Receives the tensors of a batch on `device`. It must not read a tensor's value on the host.
        device: A CUDA device, or the CPU, on which everything but the capture works.
    """

    def __init__(self, take_step: Callable[..., None], device: torch.device) -> None:
        self._take_step = take_step
        self._device = device
        self._device_module: Any = torch.get_device_module(device)
        self._stream = self._device_module.Stream()
        self._pending_events: deque[Any] = deque()
        self._can_capture = True
        self.discard_graph()

    @property
    def is_captured(self) -> bool:
        """Whether the next step is a replay, unless its shapes differ."""
        return self._graph is not None

    def discard_graph(self) -> None:
        """Capture a new graph. Call this if `take_step` will run other operations or use other tensors."""
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor] = []
        self._eager_step_count = 0

    def run_step(self, batch: Sequence[Tensor]) -> None:
        """Queue one step on `batch`. The host waits only if it is several steps ahead of the device."""
        self._copy_inputs(batch)
        if self._graph is None and self._can_capture and self._eager_step_count >= _EAGER_STEP_COUNT:
            self._capture_graph()
        if self._graph is None:
            self._run_eager_step()
        else:
            self._graph.replay()
        self._limit_pending_steps()

    def _copy_inputs(self, batch: Sequence[Tensor]) -> None:
        if [tensor.shape for tensor in batch] != [tensor.shape for tensor in self._inputs]:
            self.discard_graph()
            self._inputs = [torch.empty_like(tensor, device=self._device) for tensor in batch]
        for graph_input, tensor in zip(self._inputs, batch, strict=True):
            graph_input.copy_(tensor, non_blocking=True)

    def _run_eager_step(self) -> None:
        """Take a step on the stream that the capture uses, because libraries allocate their workspaces per stream."""
        main_stream = self._device_module.current_stream()
        self._stream.wait_stream(main_stream)
        with self._device_module.stream(self._stream):
            self._take_step(*self._inputs)
        main_stream.wait_stream(self._stream)
        self._eager_step_count += 1

    def _capture_graph(self) -> None:
        """Record a step without executing it."""
        try:
            graph = torch.cuda.CUDAGraph()
            # The outer context restores the current stream, which `graph` does not do after a failed capture. The
            # mode is thread-local because the data loader's thread pins memory during the capture.
            with (
                self._device_module.stream(self._stream),
                torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"),
            ):
                self._take_step(*self._inputs)
        except RuntimeError as error:
            _log.warning("cannot capture the step as a CUDA graph, so training is slower: %s", get_first_line(error))
            self._can_capture = False
        else:
            self._graph = graph

    def _limit_pending_steps(self) -> None:
        event = self._device_module.Event()
        event.record()
        self._pending_events.append(event)
        if len(self._pending_events) > _MAX_PENDING_STEP_COUNT:
            self._pending_events.popleft().synchronize()
