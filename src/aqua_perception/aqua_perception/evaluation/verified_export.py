"""Exports a model, and verifies that the export reproduces PyTorch's predictions."""

from pathlib import Path

import numpy as np

from aqua_perception.core.frame import Frame
from aqua_perception.detection.backend import BOX_COLUMNS, SCORE_COLUMN
from aqua_perception.detection.cpu_backend import CpuBackend
from aqua_perception.detection.cuda_backend import TorchBackend
from aqua_perception.detection.onnx_cache import load_cached_onnx
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.errors import AquaError
from aqua_perception.models.exports import read_model_info, write_export
from aqua_perception.models.model_file import read_model
from aqua_perception.simulation.seabed.dive import Dive
from aqua_perception.utils.files import commit_directory

_SCORE_TOLERANCE = 0.005
_BOX_TOLERANCE_PIXELS = 0.5
_BOX_RELATIVE_TOLERANCE = 1e-3


def export_model(model_path: Path, output_path: Path) -> float:
    """Export a model. The files reach `output_path` only if they pass `verify_export`.

    Args:
        model_path: A `.safetensors` model file.
        output_path: An `.onnx` file, or an OpenVINO `.xml` file, beside which the `.bin` file is written.

    Returns:
        The largest difference between a score of the export and that of the original.

    Raises:
        AquaError: If the model is invalid or the export fails verification.
    """
    info, _ = read_model(model_path)
    with commit_directory(output_path.parent) as staging_directory:
        staging_directory.mkdir()
        # OpenVINO writes only to a lower-case suffix.
        staged_path = staging_directory / (output_path.stem + output_path.suffix.lower())
        write_export(staged_path, info, load_cached_onnx(model_path))
        max_score_error = verify_export(staged_path, model_path)
        staged_path.replace(staging_directory / output_path.name)
    return max_score_error


def verify_export(export_path: Path, model_path: Path) -> float:
    """Compare an export's predictions with those of the original in PyTorch, in float32 on a rendered image.

    Returns:
        The largest difference between two corresponding scores.

    Raises:
        AquaError: If a score or a box differs by more than the tolerance.
    """
    input_size = read_model_info(export_path).input_size
    settings = DetectorSettings(precision="float32")
    frame = Frame(Dive(size=input_size, cell_counts=(3, 3)).render_frame(0))
    inputs = [(frame, input_size)]
    actual = CpuBackend(export_path, input_size, settings)(inputs)[0]
    expected = TorchBackend(model_path, input_size, settings, "cpu")(inputs)[0]

    errors = np.abs(actual - expected)
    max_score_error = float(errors[:, SCORE_COLUMN].max())
    has_matching_boxes = np.allclose(
        actual[:, BOX_COLUMNS], expected[:, BOX_COLUMNS], rtol=_BOX_RELATIVE_TOLERANCE, atol=_BOX_TOLERANCE_PIXELS
    )
    if max_score_error <= _SCORE_TOLERANCE and has_matching_boxes:
        return max_score_error
    raise AquaError(
        f"the export of '{model_path}' does not match the original: scores differ by up to {max_score_error:.2g} "
        f"and boxes by up to {errors[:, BOX_COLUMNS].max():.2g} pixels"
    )
