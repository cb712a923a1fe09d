from pathlib import Path

import torch

from aqua_perception.training.hardware import has_native_bfloat16


def test_has_native_bfloat16_matches_cpu_flags():
    cpu_flags = Path("/proc/cpuinfo").read_text().split()
    assert has_native_bfloat16(torch.device("cpu")) == ("avx512_bf16" in cpu_flags)
