import pytest

from aqua_perception.training.settings import resolve_output_path, resolve_training_settings


@pytest.mark.parametrize(
    ("options", "expected_model", "expected_surface", "expected_preprocessing"),
    [
        ({"model": None, "surface": None, "pictures": None}, None, False, "both"),
        ({"surface": True}, "dwm-fast", True, "raw"),
        ({"surface": True, "architecture": "dwm"}, None, True, "raw"),
        ({"surface": True, "pictures": "both"}, "dwm-fast", True, "both"),
        ({"model": "dwm-fast"}, "dwm-fast", True, "raw"),
        ({"model": "dwm-fast", "surface": False}, "dwm-fast", False, "both"),
    ],
)
def test_resolve_training_settings_derives_unset_options(
    options, expected_model, expected_surface, expected_preprocessing
):
    settings = resolve_training_settings(**options)
    assert settings.model == expected_model
    assert settings.surface == expected_surface
    assert settings.pictures == expected_preprocessing


@pytest.mark.parametrize(
    ("output", "expected_path"), [("crabs.safetensors", "crabs.safetensors"), ("new", "new/model.safetensors")]
)
def test_resolve_output_path_accepts_file_or_directory(output, expected_path, tmp_path):
    assert resolve_output_path(tmp_path / output) == tmp_path / expected_path
