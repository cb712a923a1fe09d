import cv2
import numpy as np
import pytest

from aqua_perception.simulation.pond.assets import load_assets
from aqua_perception.simulation.pond.water import Water
from helpers.fixtures import write_file

OPAQUE_RED = (0, 0, 255, 255)


@pytest.fixture(scope="session")
def asset_directory(tmp_path_factory):
    """Five pond photos, masks that mark their right halves as water, and five vertical fish of decreasing length."""
    directory = tmp_path_factory.mktemp("Teich Ø")
    mask = np.zeros((36, 64), np.uint8)
    mask[:, 32:] = 1
    for index in range(5):
        photo = Water(np.random.default_rng(index), (640, 360)).render_frame(0)
        fish = np.zeros((120, 120, 4), np.uint8)
        cv2.ellipse(fish, ((60, 60), (30, 100 - 4 * index), 10), OPAQUE_RED, cv2.FILLED)
        write_file(directory / "photos" / f"pond{index}.JPG", photo)
        write_file(directory / "masks" / f"Pond{index}.png", mask)
        write_file(directory / "fish" / f"{index}.png", fish)
    return directory


@pytest.fixture(scope="session")
def assets(asset_directory):
    return load_assets(asset_directory / "photos", asset_directory / "masks", asset_directory / "fish", seed=0)
