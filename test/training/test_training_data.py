from dataclasses import replace

import numpy as np
import pytest

from aqua_perception.datasets.loader import read_dataset
from aqua_perception.errors import AquaError
from aqua_perception.training.training_data import read_negatives, split_training_data
from helpers.fixtures import make_noise_image, write_file


def write_dataset(directory, classes, seeds_by_split):
    """Write and read a YOLO data set in which every image has a box of every class."""
    write_file(directory / "classes.txt", "\n".join(classes))
    labels = "\n".join(f"{class_id} 0.5 0.5 0.2 0.2" for class_id in range(len(classes)))
    for split, seeds in seeds_by_split.items():
        for seed in seeds:
            write_file(directory / split / f"{seed}.png", make_noise_image(seed))
            write_file(directory / split / f"{seed}.txt", labels)
    return read_dataset(directory)


def write_negatives(directory, seeds_by_subdirectory):
    for subdirectory, seeds in seeds_by_subdirectory.items():
        for seed in seeds:
            write_file(directory / subdirectory / f"{seed}.jpg", make_noise_image(seed))
    return read_negatives(directory)


def get_seeds(images):
    return [int(image.path.stem) for image in images]


@pytest.fixture
def dataset(tmp_path):
    return write_dataset(tmp_path / "main", ["crab", "eel"], {"train": [0, 1], "val": [2]})


def test_split_holds_out_about_a_fifth_of_negatives(dataset, tmp_path):
    data = split_training_data(dataset, negatives=write_negatives(tmp_path / "val-site", {"": range(10, 40)}))
    assert 4 <= len(data.val_negatives) <= 8
    assert sorted(get_seeds(data.train_negatives + data.val_negatives)) == list(range(10, 40))
    assert not any(len(image.boxes) for image in data.train_negatives + data.val_negatives)


def test_split_honours_subdirectories_of_negatives_without_leaking_duplicates(dataset, tmp_path):
    negatives = write_negatives(tmp_path / "empty", {"train/reef": [2, 10, 11], "Valid": [11, 12], "test": [13]})
    data = split_training_data(dataset, negatives=negatives)
    assert get_seeds(data.train_negatives) == [10, 11]
    assert get_seeds(data.val_negatives) == [12]


def test_split_accepts_negatives_of_single_view(tmp_path):
    dataset = write_dataset(tmp_path / "main", ["fish"], {"": [0, 1, 2]})
    negatives = write_negatives(tmp_path / "empty", {"": [3, 4, 5]})
    descriptor = dataset.images[0].descriptor
    dataset, negatives = (
        replace(source, images=[replace(image, descriptor=descriptor) for image in source.images])
        for source in (dataset, negatives)
    )
    data = split_training_data(dataset, negatives=negatives)
    assert (get_seeds(data.train_negatives), get_seeds(data.val_negatives)) == ([3, 4], [5])


def test_split_rejects_negative_that_has_box_in_data_set(dataset, tmp_path):
    with pytest.raises(AquaError, match=r"0\.png', which has a box"):
        split_training_data(dataset, negatives=read_negatives(tmp_path / "main"))


def test_read_negatives_skips_unreadable_file_with_warning(tmp_path, caplog):
    write_file(tmp_path / "broken.jpg", "not an image")
    assert get_seeds(write_negatives(tmp_path, {"": [0, 1]}).images) == [0, 1]
    assert "broken.jpg" in caplog.text


@pytest.mark.parametrize(("name", "expected_message"), [("missing", "is not a directory"), (".", "it has 1")])
def test_read_negatives_rejects_directory_without_two_images(name, expected_message, tmp_path):
    write_file(tmp_path / "a.jpg", make_noise_image(0))
    with pytest.raises(AquaError, match=expected_message):
        read_negatives(tmp_path / name)


def test_split_maps_extra_classes_by_name_and_does_not_treat_undeclared_ones_as_absent(dataset, tmp_path, caplog):
    extra = write_dataset(tmp_path / "extra", ["diver", "EEL"], {"train": [2, 10], "val": [11]})
    (image,) = split_training_data(dataset, [extra]).extra_images
    assert get_seeds([image]) == [10]
    np.testing.assert_array_equal(image.class_ids, [1])
    assert image.non_exhaustive_class_ids == (0,)
    assert "are not trained: diver" in caplog.text


def test_split_rejects_extra_data_set_without_shared_class(dataset, tmp_path):
    with pytest.raises(AquaError, match="has no box of the classes crab, eel"):
        split_training_data(dataset, [write_dataset(tmp_path / "extra", ["diver"], {"": [10]})])
