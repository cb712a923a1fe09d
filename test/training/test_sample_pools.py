from collections import Counter

import numpy as np
import pytest

from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.training.augment import DataSource
from aqua_perception.training.sample_pools import prepare_sample_pools
from aqua_perception.training.settings import TrainingSettings
from aqua_perception.training.training_data import TrainingData
from helpers.fixtures import CLASSES, write_file


def test_prepare_sample_pools_caches_portrait_image_at_network_scale(tmp_path):
    path = write_file(tmp_path / "a.png", np.zeros((1280, 720, 3), np.uint8))
    image = LabelledImage(path, np.array([[100.0, 200, 300, 400]]), np.array([0]), size=(720, 1280))
    pools = prepare_sample_pools(TrainingData(CLASSES, [image], []), TrainingSettings(), (640, 384), tmp_path / "cache")
    assert len(pools) == 2
    for pool in pools:
        (cached_image,) = pool.images
        assert np.load(cached_image.path).shape == (640, 360, 3)
        assert cached_image.boxes.tolist() == [[50, 100, 150, 200]]


@pytest.mark.parametrize(("negative_count", "expected_negative_ratio"), [(10, 0.36), (1, 0.2)])
def test_prepare_sample_pools_gives_each_source_its_share(negative_count, expected_negative_ratio, tmp_path):
    path = write_file(tmp_path / "a.png", np.zeros((32, 32, 3), np.uint8))
    image = LabelledImage(path, np.zeros((0, 4)), np.zeros(0, int), size=(32, 32))
    data = TrainingData(CLASSES, [image] * 50, [], [[image] * 2, [image] * 9], [image] * negative_count)
    pools = prepare_sample_pools(data, TrainingSettings(pictures="raw"), (32, 32), tmp_path / "cache")
    ratios = Counter()
    for pool in pools:
        ratios[pool.source] += pool.weight / pools[0].weight
    expected_ratios = {DataSource.MAIN: 1, DataSource.EXTRA: 2 * 0.083, DataSource.NEGATIVE: expected_negative_ratio}
    assert ratios == pytest.approx(expected_ratios)
    assert len(list((tmp_path / "cache").iterdir())) == 61 + negative_count
