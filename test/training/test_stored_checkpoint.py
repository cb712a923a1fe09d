"""A run that an earlier release left unfinished must resume. The fixture's README describes the run."""

import lzma
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from aqua_perception.datasets.loader import read_dataset
from aqua_perception.models.model_file import read_model
from helpers.fixtures import run_aqua

STORED_RUN = Path(__file__).parents[1] / "fixtures" / "stored" / "training-interrupted"
STORED_OPTIONS = ("--epochs", "10", "--size", "128x96", "--batch", "2", "--device", "cpu")
MAX_STORED_TENSOR_SIZE = 64
STEM_WEIGHT = "backbone.0.0.conv.weight"


def restore_checkpoint(path):
    """Write the stored checkpoint to `path` with random values in its zeroed tensors, and return all tensors."""
    path.parent.mkdir()
    path.write_bytes(lzma.decompress((STORED_RUN / "checkpoint.safetensors.xz").read_bytes()))
    with safe_open(path, "np") as file:
        metadata = file.metadata()
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    rng = np.random.default_rng(0)
    for name, tensor in tensors.items():
        if tensor.size > MAX_STORED_TENSOR_SIZE:
            is_variance = name.endswith(("running_var", "exp_avg_sq"))
            low, high = (0.5, 1) if is_variance else (-0.01, 0.01)
            tensors[name] = rng.uniform(low, high, tensor.shape).astype(tensor.dtype)
    save_file(tensors, path, metadata)
    return tensors


def test_fingerprint_of_stored_dataset_is_unchanged():
    assert read_dataset(STORED_RUN / "dataset").compute_fingerprint() == "6d9120c17d1497f925ea"


def test_train_resumes_stored_run_at_stored_step(tmp_path):
    stored_tensors = restore_checkpoint(tmp_path / "model.training" / "checkpoint.safetensors")

    result = run_aqua("train", STORED_RUN / "dataset", "--output", tmp_path / "model.safetensors", *STORED_OPTIONS)

    assert result.returncode == 0, result.stderr
    assert "resuming at step 10\n" in result.stderr
    model_info, weights = read_model(tmp_path / "model.safetensors")
    assert model_info.training["steps"] == 16
    # The stem is frozen, so six more updates of its moving average have a known result.
    network_stem = stored_tensors[f"network/{STEM_WEIGHT}"]
    average_stem = stored_tensors[f"average/{STEM_WEIGHT}"]
    retained_fraction = np.prod([step / (step + 9) for step in range(11, 17)])
    expected_stem = network_stem + retained_fraction * (average_stem - network_stem)
    np.testing.assert_allclose(weights[STEM_WEIGHT], expected_stem, atol=1e-5)
