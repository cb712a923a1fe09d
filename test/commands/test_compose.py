"""`aqua compose`."""

import json

import numpy as np
import pytest

from aqua_perception.datasets.loader import read_dataset
from aqua_perception.simulation.pond.water import Water
from helpers.fixtures import run_aqua, write_file


@pytest.fixture(scope="module")
def photo_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("Teich Ø")
    for index in range(5):
        write_file(directory / f"pond{index}.JPG", Water(np.random.default_rng(index), (640, 360)).render_frame(0))
    return directory


@pytest.fixture(scope="module")
def dataset_directory(photo_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("compose") / "dataset"
    result = run_aqua("compose", photo_directory, directory, "--count", "24", "--val-count", "8")
    assert result.returncode == 0, result.stderr
    return directory


def test_compose_writes_a_valid_dataset(dataset_directory):
    dataset = read_dataset(dataset_directory)
    assert dataset.classes == ("dead_fish",)
    assert dataset.errors == []
    assert len(dataset.get_split("train")) == 24
    assert len(dataset.get_split("val")) == 8


def test_compose_writes_images_with_and_without_fish(dataset_directory):
    box_counts = [len(image.boxes) for image in read_dataset(dataset_directory).get_split("train")]
    assert min(box_counts) == 0
    assert max(box_counts) > 0


def test_compose_records_the_validation_photos(dataset_directory):
    coco = json.loads((dataset_directory / "labels.json").read_text())
    assert coco["info"]["photos"]["val"] == ["pond4.JPG"]


def test_compose_rejects_a_non_empty_output_directory(photo_directory, dataset_directory):
    result = run_aqua("compose", photo_directory, dataset_directory)
    assert result.returncode == 1
    assert "new or empty directory" in result.stderr
