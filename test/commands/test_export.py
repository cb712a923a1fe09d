import shutil

import numpy as np
import onnx
import pytest

from aqua_perception.detection.detector import Detector
from aqua_perception.errors import AquaError
from helpers.fixtures import run_aqua, write_file

EXPORT_NAMES = ["tinier-fast.onnx", "tinier-fast.xml"]


@pytest.fixture(scope="module")
def export_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("exports") / "Tauchgang Ø 海 1"
    result = run_aqua("export", "tinier-fast", "--output", directory)
    assert result.returncode == 0, result.stderr
    return directory


def test_export_writes_both_formats_and_no_other_file(export_directory):
    assert sorted(path.name for path in export_directory.iterdir()) == ["tinier-fast.bin", *EXPORT_NAMES]


@pytest.mark.parametrize("existing_name", ["tinier-fast.bin", *EXPORT_NAMES])
def test_export_does_not_replace_a_file_without_overwrite(tmp_path, existing_name):
    existing_path = write_file(tmp_path / existing_name, "original")
    result = run_aqua("export", "tinier-fast", "--output", tmp_path)
    assert result.returncode == 1
    assert f"{existing_name}' exists; --overwrite" in result.stderr
    assert list(tmp_path.iterdir()) == [existing_path]
    assert existing_path.read_text() == "original"


@pytest.mark.parametrize("export_name", EXPORT_NAMES)
def test_exported_model_matches_its_source(export_directory, export_name, detector, seabed_image):
    export_detector = Detector(model=export_directory / export_name)
    assert export_detector.info == detector.info
    for image in (seabed_image, seabed_image[:, :400]):
        expected = detector(image)
        assert len(expected) > 0
        assert np.allclose(export_detector(image).boxes, expected.boxes, atol=0.5)


@pytest.mark.parametrize("export_name", EXPORT_NAMES)
def test_exported_model_is_rejected_on_a_gpu(export_directory, export_name):
    with pytest.raises(AquaError, match="runs on the CPU"):
        Detector(model=export_directory / export_name, device="cuda")


def test_truncated_onnx_export_is_rejected(export_directory, tmp_path):
    content = (export_directory / "tinier-fast.onnx").read_bytes()
    with pytest.raises(AquaError, match="is corrupt or incomplete"):
        Detector(model=write_file(tmp_path / "model.onnx", content[: len(content) // 2]))


def test_onnx_export_without_metadata_is_rejected(export_directory, tmp_path):
    model = onnx.load_from_string((export_directory / "tinier-fast.onnx").read_bytes())
    model.ClearField("metadata_props")
    with pytest.raises(AquaError, match="another tool"):
        Detector(model=write_file(tmp_path / "model.onnx", model.SerializeToString()))


def test_openvino_export_without_its_weights_is_rejected(export_directory, tmp_path):
    shutil.copy(export_directory / "tinier-fast.xml", tmp_path / "model.xml")
    with pytest.raises(AquaError, match=r"model\.bin"):
        Detector(model=tmp_path / "model.xml")


def test_openvino_export_with_other_weights_is_rejected(export_directory, tmp_path):
    shutil.copy(export_directory / "tinier-fast.xml", tmp_path / "model.xml")
    write_file(tmp_path / "model.bin", (export_directory / "tinier-fast.bin").read_bytes()[::-1])
    with pytest.raises(AquaError, match="do not match their checksum"):
        Detector(model=tmp_path / "model.xml")
