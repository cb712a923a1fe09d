import numpy as np
import pytest
import torch

from aqua_perception.restoration.gpu import GpuCorrector
from aqua_perception.restoration.restorer import Restorer

REQUIRES_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a CUDA GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=REQUIRES_GPU)])
@pytest.mark.parametrize("strength", [1.0, 0.4])
def test_gpu_corrector_matches_opencv_implementation(dive, device, strength):
    corrector = GpuCorrector(device)
    for time in (0, 20):
        frame = Restorer(strength=strength)(dive.render_frame(time))
        absolute_error = np.abs(corrector(frame).astype(int) - frame.pixels)
        assert np.percentile(absolute_error, 95) <= 2
