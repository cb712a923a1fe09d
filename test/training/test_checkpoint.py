import pytest

from aqua_perception.errors import AquaError
from aqua_perception.training.checkpoint import compute_job_key, read_checkpoint
from aqua_perception.training.settings import TrainingSettings
from helpers.fixtures import write_file

FINGERPRINT = "6d9120c17d1497f925ea"
NON_DEFAULT_OPTIONS = {
    "architecture": "tinier",
    "epochs": 3,
    "minutes": 1.5,
    "size": (320, 192),
    "pictures": "restored",
    "balance": True,
    "mosaic": False,
    "freeze": True,
    "seabed": True,
    "batch": 4,
    "learning_rate": 1e-5,
    "seed": 7,
}


class ExtendedSettings(TrainingSettings):
    added_option: float = 0.5


@pytest.mark.parametrize("settings_type", [TrainingSettings, ExtendedSettings])
@pytest.mark.parametrize(
    ("options", "stored_key"),
    [
        ({}, "1cfab2d705da9fdd710c"),
        ({"model": "dwm-fast", "surface": True, "pictures": "raw"}, "dea856db28fd3c17b982"),
        (NON_DEFAULT_OPTIONS, "82eef80a22d72b3e91fa"),
    ],
)
def test_job_key_equals_key_of_stored_checkpoints(settings_type, options, stored_key):
    assert compute_job_key(FINGERPRINT, settings_type(**options)) == stored_key


def test_job_key_depends_on_added_option_only_if_not_default():
    default_key = compute_job_key(FINGERPRINT, TrainingSettings())
    assert compute_job_key(FINGERPRINT, ExtendedSettings(added_option=0.5)) == default_key
    assert compute_job_key(FINGERPRINT, ExtendedSettings(added_option=0.6)) != default_key


def test_read_checkpoint_discards_corrupt_file_only_with_overwrite(tmp_path):
    path = write_file(tmp_path / "checkpoint.safetensors", "not a checkpoint")
    with pytest.raises(AquaError, match="is corrupt; add --overwrite"):
        read_checkpoint(path, "key", overwrite=False)
    assert read_checkpoint(path, "key", overwrite=True) is None
