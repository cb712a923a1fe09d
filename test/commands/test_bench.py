import shutil

from aqua_perception.models.model_file import find_model
from helpers.fixtures import run_aqua


def test_bench_times_each_stage_and_backend_and_recommends_a_model():
    result = run_aqua("bench", "--model", "tinier-fast", "--size", "320X180", "--seconds", "0")
    assert result.returncode == 0
    for expected_text in ("restore", "count", "f32", "Under water:", "model:=tinier-fast"):
        assert expected_text in result.stdout


def test_bench_rejects_a_malformed_size():
    result = run_aqua("bench", "--size", "720p")
    assert result.returncode == 1
    assert "--size '720p' must be" in result.stderr


def test_bench_escapes_control_characters_in_a_model_path(tmp_path):
    model_path = shutil.copy(find_model("tinier-fast"), tmp_path / "\x1b[2J.safetensors")
    result = run_aqua("bench", "--model", model_path, "--size", "320x180", "--seconds", "0")
    assert rf"model:={tmp_path}/\x1b[2J.safetensors" in result.stdout
    assert "\x1b" not in result.stdout + result.stderr


def test_bench_does_not_rank_a_custom_model_by_its_recorded_accuracy(tmp_path):
    model_path = shutil.copy(find_model("tinier-fast"), tmp_path / "custom.safetensors")
    result = run_aqua("bench", "--model", model_path, "--model", "tinier-fast", "--size", "320x180", "--seconds", "0")
    assert "not comparable" in result.stdout
    assert "model:=" not in result.stdout
