"""A bounded cache of batches together with a frozen network's outputs, which lets several steps share them."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

_MAX_BATCH_COUNT = 250
_GPU_MEMORY_FRACTION = 0.2
_MAX_CPU_BYTES = 1 << 30
# The number of steps per new batch.
_GPU_USE_COUNT = 3
_CPU_USE_COUNT = 12


class ReplayBuffer:
    """Yields a new batch at every third step on a GPU and every twelfth on a CPU, and random recent ones between.

    It holds at most 250 batches, in at most a fifth of the GPU's memory or 1 GiB of the CPU's, and at least one.

    Args:
        compute_outputs: Maps a batch's pixels (N, S, S, 3) to the tensors to append to the batch.
        device: The device on which the outputs are computed and the batches are stored.
        seed: The seed of the replay order.
    """

    def __init__(self, compute_outputs: Callable[[Tensor], Sequence[Tensor]], device: torch.device, seed: int) -> None:
        self._compute_outputs = compute_outputs
        self._device = device
        self._rng = np.random.default_rng(seed)
        self._batches: deque[list[Tensor]] = deque()
        self._fetch_count = 0
        self._use_count = _CPU_USE_COUNT
        self._max_bytes = _MAX_CPU_BYTES
        if device.type == "cuda":
            self._use_count = _GPU_USE_COUNT
            self._max_bytes = int(_GPU_MEMORY_FRACTION * torch.cuda.get_device_properties(device).total_memory)

    def fetch_batch(self, batches: Iterator[Sequence[Tensor]]) -> Sequence[Tensor]:
        """Return the next of `batches` or a stored batch, followed by the network's outputs. Do not modify it."""
        is_replay = self._fetch_count % self._use_count > 0
        self._fetch_count += 1
        if is_replay:
            return self._batches[self._rng.integers(len(self._batches))]

        # A copy releases the shared memory in which a data loader's worker returned the batch.
        batch = [tensor.to(self._device, non_blocking=True, copy=True) for tensor in next(batches)]
        with torch.no_grad():
            batch += self._compute_outputs(batch[0])
        capacity = min(_MAX_BATCH_COUNT, self._max_bytes // sum(tensor.nbytes for tensor in batch))
        while self._batches and len(self._batches) >= capacity:
            self._batches.popleft()
        self._batches.append(batch)
        return batch
