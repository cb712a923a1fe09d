"""Hardware queries, mixed precision and allocator tuning for training."""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import torch
from torch import Tensor

# Parameters of glibc's `mallopt`, from <malloc.h>.
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_MAX = -4

_MAX_C_INT = 2**31 - 1
_HEAP_PADDING_BYTES = 1 << 28


@cache
def has_native_bfloat16(device: torch.device) -> bool:
    """Return whether `device` has bfloat16 instructions. Emulated bfloat16 is far slower than float32."""
    if device.type == "cpu":
        return torch.cpu._is_avx512_bf16_supported()  # PyTorch 2.5, the oldest supported, has no public equivalent
    return torch.cuda.is_bf16_supported(including_emulation=False)


def run_in_mixed_precision(network: Callable[..., Any], pixels: Tensor, *other_inputs: Tensor) -> Any:
    """Return `network(images, *other_inputs)` for uint8 `pixels` (N, H, W, 3), in bfloat16 where that is native."""
    should_use_bfloat16 = has_native_bfloat16(pixels.device)
    images = pixels.permute(0, 3, 1, 2).to(torch.bfloat16 if should_use_bfloat16 else torch.float32)
    # A CUDA graph must contain the casts of the weights, so they are not cached.
    with torch.autocast(pixels.device.type, torch.bfloat16, enabled=should_use_bfloat16, cache_enabled=False):
        return network(images, *other_inputs)


def retain_freed_memory() -> None:
    """Stop glibc from returning each step's activations to the kernel, which causes page faults in the next step."""
    with suppress(OSError):  # the C library is not glibc
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, _MAX_C_INT)
        libc.mallopt(_M_TOP_PAD, _HEAP_PADDING_BYTES)
