import numpy as np
import pytest

from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.training import teacher
from aqua_perception.training.augment import CropDataset, SamplePool


@pytest.fixture
def cached_image(tmp_path):
    """A cached black image with one white box of class 0."""
    pixels = np.zeros((360, 640, 3), np.uint8)
    pixels[150:220, 300:360] = 255
    path = tmp_path / "image.npy"
    np.save(path, pixels)
    return LabelledImage(path, np.array([[300.0, 150, 360, 220]]), np.array([0]), size=(640, 360))


@pytest.fixture
def batch(cached_image):
    pools = [SamplePool([cached_image], 1)]
    return next(iter(CropDataset(pools, class_count=1, crop_size=96, batch_size=4, seed=[0], should_use_mosaic=False)))


@pytest.fixture(scope="session")
def tiny_dinov2_directory(tmp_path_factory):
    from transformers import Dinov2Config, Dinov2Model

    directory = tmp_path_factory.mktemp("dinov2")
    config = Dinov2Config(hidden_size=16, num_hidden_layers=4, num_attention_heads=2, image_size=56, patch_size=14)
    Dinov2Model(config).save_pretrained(directory)
    return directory


@pytest.fixture
def tiny_dinov2(tiny_dinov2_directory, monkeypatch):
    """Make `Teacher` load a small, randomly initialised transformer instead of downloading one."""
    monkeypatch.setattr(teacher, "DINOV2_REPOSITORY", str(tiny_dinov2_directory))
