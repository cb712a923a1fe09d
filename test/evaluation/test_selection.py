from pathlib import Path

import numpy as np
import pytest

from aqua_perception.datasets.dataset import Dataset, LabelledImage
from aqua_perception.errors import AquaError
from aqua_perception.evaluation.selection import remap_to_model_classes, select_evaluation_images
from aqua_perception.models.model_file import ModelInfo
from helpers.fixtures import write_file

MODEL_INFO = ModelInfo(architecture="tinier", classes=("crab", "starfish"), input_size=(64, 64), confidence=0.3)
MODEL_PATH = Path("model.safetensors")


def make_labelled_image(path, class_ids, split=""):
    boxes = np.tile((0.0, 0, 10, 10), (len(class_ids), 1))
    return LabelledImage(path, boxes, np.array(class_ids), split=split)


def make_dataset(directory, splits):
    images = [make_labelled_image(write_file(directory / f"{split}.jpg", "content"), [0], split) for split in splits]
    return Dataset(("crab",), images)


@pytest.mark.parametrize(
    ("dataset_splits", "requested_split", "expected_splits"),
    [
        (("train", "val", "test"), "auto", ["val"]),
        (("train", "test"), "auto", ["test"]),
        (("train", ""), "auto", ["train", ""]),
        (("train", "val"), "train", ["train"]),
        (("train", "val"), "all", ["train", "val"]),
    ],
)
def test_select_evaluation_images_returns_the_split(tmp_path, dataset_splits, requested_split, expected_splits):
    images = select_evaluation_images(make_dataset(tmp_path, dataset_splits), requested_split, MODEL_INFO, MODEL_PATH)
    assert [image.split for image in images] == expected_splits


def test_select_evaluation_images_rejects_a_missing_split(tmp_path):
    with pytest.raises(AquaError, match="no test split"):
        select_evaluation_images(make_dataset(tmp_path, ("train", "val")), "test", MODEL_INFO, MODEL_PATH)


def test_remap_to_model_classes_matches_names_and_drops_unknown_classes(caplog):
    dataset = Dataset(("Starfish", "eel", "crab"), [make_labelled_image(Path(), [0, 1, 2])])
    (image,) = remap_to_model_classes(dataset, MODEL_INFO)
    assert image.class_ids.tolist() == [1, 0]
    assert "eel" in caplog.text


def test_remap_to_model_classes_rejects_a_dataset_of_other_classes():
    with pytest.raises(AquaError, match=r"crab, starfish.*have eel"):
        remap_to_model_classes(Dataset(("eel",), [make_labelled_image(Path(), [0])]), MODEL_INFO)
