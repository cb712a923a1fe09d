from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from aqua_perception.datasets.dataset import Dataset, LabelledImage
from aqua_perception.datasets.duplicates import compute_descriptor
from aqua_perception.datasets.splitting import replace_val_split, split_dataset
from aqua_perception.errors import AquaError
from helpers.fixtures import make_noise_image


def make_image(scene, name="", class_id=0, brightness=0, **fields):
    """Return an image with one box. Images with the same `scene` seed are near-duplicates."""
    descriptor = compute_descriptor(make_noise_image(scene) + np.uint8(brightness))
    return LabelledImage(Path(name), np.array([[0.0, 0, 9, 9]]), np.array([class_id]), descriptor=descriptor, **fields)


def get_names(images):
    return {image.path.name for image in images}


@pytest.mark.parametrize("seed", range(8))
def test_split_dataset_keeps_clusters_together_and_every_class_in_training(seed):
    rng = np.random.default_rng(seed)
    scenes = rng.permutation(np.repeat(np.arange(20), rng.integers(1, 9, 20)))
    images = [make_image(scene, str(scene), class_id=min(scene, 3), brightness=rng.integers(40)) for scene in scenes]
    train_images, val_images = split_dataset(Dataset(tuple("abcd"), images))
    assert not get_names(train_images) & get_names(val_images)
    assert len(train_images) + len(val_images) == len(images)
    assert 0.1 <= len(val_images) / len(images) <= 0.3
    assert {image.class_ids[0] for image in train_images} == {0, 1, 2, 3}


def test_split_dataset_keeps_group_of_distinct_images_together():
    images = [make_image(scene, name=str(scene % 7), group=str(scene % 7)) for scene in range(35)]
    train_images, val_images = split_dataset(Dataset(("a",), images))
    assert val_images
    assert not get_names(train_images) & get_names(val_images)


def test_split_dataset_removes_near_duplicates_from_declared_val_split():
    images = [
        make_image(0, "a", split="train"),
        make_image(1, "b", split="train"),
        make_image(0, "copy of a", split="val"),
        make_image(2, "c", split="val"),
        make_image(3, "d", split="test"),
    ]
    train_images, val_images = split_dataset(Dataset(("a",), images))
    assert get_names(train_images) == {"a", "b"}
    assert get_names(val_images) == {"c"}


def test_split_dataset_holds_out_end_of_single_scene_with_warning(caplog):
    images = [make_image(0, str(index)) for index in range(10)]
    _, val_images = split_dataset(Dataset(("a",), images))
    assert get_names(val_images) == {"8", "9"}
    assert "all images are near-duplicates" in caplog.text


def test_split_dataset_rejects_single_image_with_boxes():
    background = replace(make_image(1), boxes=np.zeros((0, 4)), class_ids=np.zeros(0, int))
    with pytest.raises(AquaError, match="at least two"):
        split_dataset(Dataset(("a",), [make_image(0), background]))


def test_replace_val_split_uses_other_dataset_with_remapped_classes():
    dataset = Dataset(("crab", "fish"), [make_image(0, "a", split="train"), make_image(1, "b", split="val")])
    combined = replace_val_split(dataset, Dataset(("Fish",), [make_image(2, "c", split="test")]))
    assert get_names(combined.get_split("train")) == {"a"}
    (val_image,) = combined.get_split("val")
    assert val_image.path.name == "c"
    assert val_image.class_ids.tolist() == [1]


def test_replace_val_split_does_not_train_on_the_test_split():
    dataset = Dataset(("crab",), [make_image(0, "a"), make_image(1, "b", split="test")])
    combined_dataset = replace_val_split(dataset, Dataset(("crab",), [make_image(2, "c")]))
    assert get_names(combined_dataset.get_split("train")) == {"a"}
