"""A model is never scored on its training images by default, however the data set has changed since."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest

from aqua_perception.datasets.coco import build_coco_document
from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.datasets.loader import read_dataset
from aqua_perception.datasets.splitting import split_dataset
from aqua_perception.errors import AquaError
from aqua_perception.evaluation.image_record import build_image_record, parse_image_records
from aqua_perception.evaluation.selection import select_evaluation_images
from aqua_perception.evaluation.unseen_images import select_unseen_images
from aqua_perception.models.model_file import ModelInfo, list_bundled_models, read_model
from helpers.fixtures import make_noise_image, write_file

IMAGE_COUNT = 20


class TrainingRun(NamedTuple):
    data_directory: Path
    model_path: Path
    model_info: ModelInfo
    train_stems: set[str]
    val_stems: set[str]


def write_labelled_image(path, pixels):
    write_file(path, pixels)
    write_file(path.with_suffix(".txt"), "0 0.5 0.5 0.2 0.2")


def write_dataset(directory, seeds):
    write_file(directory / "classes.txt", "crab")
    for seed in seeds:
        write_labelled_image(directory / f"{seed}.jpg", make_noise_image(seed))
    return directory


def record_training_run(data_directory, has_image_record=True, start=None):
    """Return the metadata, and write the `val.json`, that training on `data_directory` would produce."""
    dataset = read_dataset(data_directory)
    train_images, val_images = split_dataset(dataset)
    training = {"start": start or {}, "data": dataset.compute_fingerprint()}
    if has_image_record:
        training |= build_image_record(train_images, val_images)
    model_info = ModelInfo(
        architecture="tinier", classes=("crab",), input_size=(64, 64), confidence=0.3, training=training
    )
    run_directory = data_directory.parent / "model.training"
    val_labels = build_coco_document(["crab"], [replace(image, split="val") for image in val_images], run_directory)
    write_file(run_directory / "val.json", json.dumps(val_labels))
    stems = [{image.path.stem for image in images} for images in (train_images, val_images)]
    return TrainingRun(data_directory, run_directory.with_suffix(".safetensors"), model_info, *stems)


def select_stems(run, data_directory=None, split="auto"):
    dataset = read_dataset(data_directory or run.data_directory)
    return {image.path.stem for image in select_evaluation_images(dataset, split, run.model_info, run.model_path)}


def edit_label(run):
    write_file(run.data_directory / "0.txt", "0 0.4 0.5 0.2 0.2\n0 0.8 0.5 0.1 0.1")


@pytest.fixture
def data_directory(tmp_path):
    return write_dataset(tmp_path / "data", range(IMAGE_COUNT))


@pytest.mark.parametrize("has_image_record", [True, False])
def test_auto_split_is_unchanged_by_an_edited_label(data_directory, has_image_record):
    run = record_training_run(data_directory, has_image_record)
    assert select_stems(run) == run.val_stems
    edit_label(run)
    assert select_stems(run) == run.val_stems


@pytest.mark.parametrize("has_image_record", [True, False])
def test_auto_split_is_unchanged_by_renamed_copies(data_directory, has_image_record, tmp_path):
    run = record_training_run(data_directory, has_image_record)
    write_file(tmp_path / "copy" / "classes.txt", "crab")
    for path in data_directory.glob("[0-9]*"):
        shutil.copy(path, tmp_path / "copy" / f"dive-{path.name}")
    assert select_stems(run, tmp_path / "copy") == {f"dive-{stem}" for stem in run.val_stems}


def test_auto_split_adds_new_images_but_not_copies_of_training_images(data_directory):
    run = record_training_run(data_directory)
    training_path = data_directory / f"{min(run.train_stems)}.jpg"
    mirrored_copy = cv2.resize(cv2.imread(str(training_path))[:, ::-1], (416, 416))
    training_path.unlink()
    write_labelled_image(data_directory / "copy.png", mirrored_copy)
    write_labelled_image(data_directory / "new.jpg", make_noise_image(100))
    assert select_stems(run) == run.val_stems | {"new"}


def test_auto_split_excludes_training_images_that_were_moved_to_val(data_directory):
    run = record_training_run(data_directory)
    moved_stems = {min(run.train_stems), *run.val_stems}
    for path in list(data_directory.glob("[0-9]*")):
        write_file(data_directory / ("val" if path.stem in moved_stems else "train") / path.name, path.read_bytes())
        path.unlink()
    assert select_stems(run) == run.val_stems


def test_auto_split_keeps_the_held_out_frames_of_a_fixed_camera(tmp_path):
    directory = write_dataset(tmp_path / "data", ())
    for index in range(10):
        pixels = cv2.circle(make_noise_image(0), (20 + 15 * index, 50), 1, (255, 255, 255))
        write_labelled_image(directory / f"{index}.png", pixels)
    run = record_training_run(directory)
    edit_label(run)
    assert select_stems(run) == run.val_stems == {"8", "9"}


def test_auto_split_excludes_the_training_images_of_the_initial_model(data_directory):
    first_run = record_training_run(data_directory)
    write_dataset(data_directory, range(IMAGE_COUNT, 3 * IMAGE_COUNT))
    second_run = record_training_run(data_directory, start={"training": first_run.model_info.training})
    assert second_run.val_stems & first_run.train_stems
    assert select_stems(second_run) == second_run.val_stems - first_run.train_stems


@pytest.mark.parametrize("has_image_record", [True, False])
def test_auto_split_selects_all_images_of_another_dataset(data_directory, has_image_record, tmp_path):
    run = record_training_run(data_directory, has_image_record)
    assert select_stems(run, write_dataset(tmp_path / "other", (100, 101))) == {"100", "101"}


@pytest.mark.parametrize("has_image_record", [True, False])
def test_auto_split_rejects_a_dataset_of_training_images(data_directory, has_image_record):
    run = record_training_run(data_directory, has_image_record)
    for stem in run.val_stems:
        (data_directory / f"{stem}.jpg").unlink()
    with pytest.raises(AquaError, match="--split all"):
        select_stems(run)
    assert select_stems(run, split="all") == run.train_stems


def test_auto_split_rejects_changed_data_if_nothing_identifies_the_training_images(data_directory):
    run = record_training_run(data_directory, has_image_record=False)
    shutil.rmtree(run.model_path.with_suffix(".training"))
    edit_label(run)
    with pytest.raises(AquaError, match="does not record its training images"):
        select_stems(run)


def test_select_unseen_images_accepts_any_dataset_for_a_bundled_model(data_directory):
    dataset = read_dataset(data_directory)
    for model_path in list_bundled_models().values():
        assert select_unseen_images(dataset, read_model(model_path)[0], model_path) is None


def test_build_image_record_is_stable(tmp_path):
    descriptor = (np.arange(18 * 32, dtype=np.float32).reshape(18, 32) ** 2) % 17 - 8
    image = LabelledImage(write_file(tmp_path / "a", "abc"), np.zeros((0, 4)), np.zeros(0), descriptor=descriptor)
    expected_record = {"train": "rqAMYuhkZBpBMbq6ApFglg==", "val": "ungWv48Bz+o="}
    assert build_image_record([image], [image]) == {"images": expected_record}


@pytest.mark.parametrize("record", [None, {"train": "AAAA", "val": ""}, {"train": "", "val": ""}])
def test_parse_image_records_rejects_a_corrupt_record(record):
    with pytest.raises(AquaError, match="is corrupt"):
        parse_image_records({"images": record})
