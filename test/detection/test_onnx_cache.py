import subprocess
import sys

from aqua_perception.detection.onnx_cache import load_cached_onnx
from aqua_perception.utils.files import get_cache_directory

LIST_IMPORTS_PROGRAM = """
import sys
from aqua_perception.detection.detector import Detector

Detector(device="cpu")
print([name for name in ("torch", "openvino_telemetry") if sys.modules.get(name)])
"""


def test_cached_model_starts_without_importing_torch_or_telemetry(detector):
    output = subprocess.check_output((sys.executable, "-c", LIST_IMPORTS_PROGRAM), text=True)
    assert output.strip() == "[]"


def test_load_cached_onnx_rebuilds_a_corrupt_entry(detector, tmp_path, monkeypatch):
    expected = load_cached_onnx(detector.path)
    entry_names = [path.name for path in get_cache_directory().glob("*.onnx")]
    assert entry_names
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    get_cache_directory().mkdir()
    for name in entry_names:
        (get_cache_directory() / name).write_bytes(expected[:1000])
    assert len(load_cached_onnx(detector.path)) == len(expected)


def test_load_cached_onnx_works_with_an_unwritable_cache(detector, tmp_path, monkeypatch):
    expected = load_cached_onnx(detector.path)
    regular_file = tmp_path / "file"
    regular_file.touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(regular_file))
    assert len(load_cached_onnx(detector.path)) == len(expected)
