"""Loading, validating and splitting the compositor's assets."""

from pathlib import Path

import numpy as np
import pytest

from aqua_perception.errors import AquaError
from aqua_perception.simulation.pond import assets as assets_module
from aqua_perception.simulation.pond.assets import load_assets
from helpers.fixtures import write_file


def test_load_assets_holds_out_the_last_photos(assets):
    assert [photo.path.stem for photo in assets["train"].photos] == ["pond0", "pond1", "pond2", "pond3"]
    assert [photo.path.stem for photo in assets["val"].photos] == ["pond4"]


def test_load_assets_holds_out_the_last_fish(assets):
    train_lengths = [fish.shape[1] for fish in assets["train"].fish]
    validation_lengths = [fish.shape[1] for fish in assets["val"].fish]
    assert min(train_lengths) > max(validation_lengths) > 80


def test_load_assets_rotates_fish_to_horizontal(assets):
    assert max(fish.shape[0] for fish in assets["train"].fish) < 36


def test_load_assets_renders_different_fish_for_each_split(assets):
    for train_fish, validation_fish in zip(assets["train"].rendered_fish, assets["val"].rendered_fish, strict=True):
        assert not np.array_equal(train_fish, validation_fish)


@pytest.mark.parametrize(
    ("parameter", "content", "expected_message"),
    [
        ("fish_directory", np.zeros((20, 40, 3), np.uint8), "transparent background"),
        ("mask_directory", np.zeros((36, 64), np.uint8), "marks no water"),
        ("mask_directory", np.ones((64, 64), np.uint8), r"\(64x64\) must have the aspect ratio of its photo"),
        ("photo_directory", b"not an image", "cannot read"),
    ],
)
def test_load_assets_rejects_invalid_files(asset_directory, tmp_path, parameter, content, expected_message):
    for index in range(2):
        write_file(tmp_path / f"pond{index}.png", content)
    directories = {"photo_directory": asset_directory / "photos", "mask_directory": None, "fish_directory": None}
    directories[parameter] = tmp_path
    with pytest.raises(AquaError, match=expected_message):
        load_assets(**directories, seed=0)


@pytest.fixture
def pond_directory(tmp_path, monkeypatch):
    """Photos with equal names in two subdirectories."""
    monkeypatch.setattr(assets_module, "_RENDERED_CUTOUT_COUNT", 1)
    for name in ("east/1.png", "west/1.png"):
        write_file(tmp_path / name, np.full((36, 64, 3), 90, np.uint8))
    return tmp_path


def test_load_assets_pairs_masks_by_subdirectory_and_does_not_use_them_as_photos(pond_directory, monkeypatch):
    for name, water_row_count in (("east/1.png", 9), ("west/1.png", 18)):
        mask = np.zeros((36, 64), np.uint8)
        mask[:water_row_count] = 255
        write_file(pond_directory / "masks" / name, mask)
    monkeypatch.chdir(pond_directory)
    assets = load_assets(pond_directory, Path("masks"), None, seed=0)
    photos = [*assets["train"].photos, *assets["val"].photos]
    assert [photo.path.parent.name for photo in photos] == ["east", "west"]
    assert [photo.water_mask.mean() for photo in photos] == pytest.approx([0.25, 0.5], abs=0.01)


def test_load_assets_rejects_a_mask_that_matches_two_photos(pond_directory):
    write_file(pond_directory / "masks" / "1.png", np.full((36, 64), 255, np.uint8))
    with pytest.raises(AquaError, match="could be of"):
        load_assets(pond_directory, pond_directory / "masks", None, seed=0)


def test_load_assets_rejects_masks_in_the_photo_directory(pond_directory):
    with pytest.raises(AquaError, match="photos and masks must be in separate directories"):
        load_assets(pond_directory, pond_directory / "east" / "..", None, seed=0)


def test_load_assets_rejects_photos_without_water(pond_directory, monkeypatch):
    monkeypatch.setattr(assets_module, "estimate_water_mask", lambda image: np.zeros(image.shape[:2], np.uint8))
    with pytest.raises(AquaError, match="no water was found in the train photos"):
        load_assets(pond_directory, None, None, seed=0)
