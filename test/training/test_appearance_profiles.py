import numpy as np
import pytest

from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.restoration.restorer import Restorer
from aqua_perception.training.appearance_profiles import fit_appearance_profiles
from helpers.fixtures import make_noise_image, write_file


def make_green_image(seed):
    return (make_noise_image(seed) * (0.7, 1.2, 0.3)).astype(np.uint8)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    directory = tmp_path_factory.mktemp("images")
    paths = [write_file(directory / f"{seed}.png", make_green_image(seed)) for seed in range(100)]
    return [LabelledImage(path, boxes=np.zeros((0, 4)), class_ids=np.zeros(0, int), size=(200, 100)) for path in paths]


def test_each_profile_describes_its_own_preprocessing(images):
    profiles = fit_appearance_profiles(images, is_surface=False)
    raw_image = make_green_image(seed=0)
    restored_image = Restorer()(raw_image).pixels
    assert not profiles["raw"].is_outlier(raw_image)
    assert not profiles["restored"].is_outlier(restored_image)
    assert profiles["raw"].is_outlier(restored_image)


def test_small_data_set_has_no_profile(images):
    assert fit_appearance_profiles(images[:99], is_surface=False) == {}
