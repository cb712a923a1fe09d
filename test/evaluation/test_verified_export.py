import pytest

from aqua_perception.detection.onnx_cache import load_cached_onnx
from aqua_perception.errors import AquaError
from aqua_perception.evaluation import verified_export
from aqua_perception.models.model_file import read_model, write_model


def test_export_model_writes_nothing_if_the_export_differs_from_the_original(detector, tmp_path, monkeypatch):
    info, weights = read_model(detector.path)
    modified_path = tmp_path / "modified.safetensors"
    write_model(modified_path, info, {**weights, "head.outputs.0.bias": weights["head.outputs.0.bias"] + 1})
    monkeypatch.setattr(verified_export, "load_cached_onnx", lambda _: load_cached_onnx(detector.path))
    output_directory = tmp_path / "exports"

    with pytest.raises(AquaError, match="does not match the original"):
        verified_export.export_model(modified_path, output_directory / "modified.onnx")

    assert list(output_directory.iterdir()) == []
