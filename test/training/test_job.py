"""Whole runs with negatives, extra data and distillation, on a few small images and with a small teacher."""

import logging

import cv2
import numpy as np
import pytest

from aqua_perception.commands.train import train
from aqua_perception.errors import AquaError
from aqua_perception.models.model_file import read_model
from aqua_perception.models.networks import load_network
from aqua_perception.training import cutouts, job
from aqua_perception.training.segmentation import ObjectMask
from helpers.fixtures import make_noise_image, write_file

pytestmark = pytest.mark.usefixtures("tiny_dinov2")


class BrightnessSegmenter:
    """Segments the white discs of these tests, which the random weights of a small SAM could not."""

    def __init__(self, device):
        pass

    def segment_windows(self, windows):
        return [ObjectMask(window.pixels.min(axis=2) > 200, quality=1) for window in windows]


def write_discs(directory, seeds):
    write_file(directory / "classes.txt", "disc")
    for seed in seeds:
        pixels = cv2.circle(make_noise_image(seed, (96, 64)), (48, 32), 16, (250, 250, 250), cv2.FILLED)
        write_file(directory / f"{seed}.png", pixels)
        write_file(directory / f"{seed}.txt", f"0 0.5 0.5 {1 / 3} 0.5")
    return directory


@pytest.fixture
def run_training(tmp_path, monkeypatch, caplog):
    """A function that runs `aqua train` in this process with all options, writing `tmp_path/model.safetensors`."""
    caplog.set_level(logging.INFO, "aqua_perception")
    monkeypatch.setattr(cutouts, "Segmenter", BrightnessSegmenter)
    for seed in range(20, 24):
        write_file(tmp_path / "negatives" / f"{seed}.png", make_noise_image(seed, (96, 64)))
    data = write_discs(tmp_path / "main", range(3))
    default_options = {
        "val": write_discs(tmp_path / "held-out", [5]),
        "negatives": tmp_path / "negatives",
        "extra": [write_discs(tmp_path / "extra", [10])],
        "distill": True,
        "epochs": 12,
        "size": "96x64",
        "batch": 2,
        "device": "cpu",
    }
    return lambda **options: train(data, tmp_path, **(default_options | options))


def interrupt_after_checkpoint(monkeypatch, file_name):
    write_checkpoint = job.write_checkpoint

    def write_and_interrupt(path, *arguments):
        write_checkpoint(path, *arguments)
        if path.name == file_name:
            monkeypatch.setattr(job, "write_checkpoint", write_checkpoint)
            raise KeyboardInterrupt

    monkeypatch.setattr(job, "write_checkpoint", write_and_interrupt)


def test_train_resumes_in_both_phases_and_records_recipe(run_training, tmp_path, monkeypatch, caplog, capsys):
    monkeypatch.setattr(job, "_MIN_TEACHER_MAP50", 0)
    monkeypatch.setattr(job, "_MAX_TEACHER_MAP50_DEFICIT", 100)
    for file_name in ("teacher-checkpoint.safetensors", "checkpoint.safetensors"):
        interrupt_after_checkpoint(monkeypatch, file_name)
        with pytest.raises(KeyboardInterrupt):
            run_training()
    run_training()

    assert caplog.text.count("selecting objects and distractors") == 1
    assert caplog.text.count("copy-paste uses 4 objects") == 3
    assert caplog.text.count("resuming the teacher at step 1") == 1
    assert caplog.text.count("resuming at step 1") == 1
    model_path = tmp_path / "model.safetensors"
    info, _ = read_model(model_path)
    record = info.training
    assert type(load_network(model_path)).__name__ == "TinierFast"
    assert (record["teacher"]["epochs"], record["epochs"], record["teacher"]["dropped"]) == (3, 9, False)
    assert [extra["train"] for extra in record["extra"]] == [1]
    assert (record["negatives"]["train"], record["negatives"]["val"]) == (3, 1)
    assert f"Held-out negatives with a box: {record['negatives']['fraction_with_box']:.1%}" in capsys.readouterr().out
    assert info.video_thresholds["disc"] >= info.image_thresholds["disc"]
    assert [path.name for path in (tmp_path / "model.training").rglob("*.safetensors")] == ["teacher.safetensors"]


def test_train_rejects_teacher_checkpoint_of_other_data(run_training, tmp_path, monkeypatch):
    interrupt_after_checkpoint(monkeypatch, "teacher-checkpoint.safetensors")
    with pytest.raises(KeyboardInterrupt):
        run_training(negatives=None)
    for options in ({}, {"negatives": None, "extra": None}, {"negatives": None, "distill": False}):
        with pytest.raises(AquaError, match="unfinished run with other data or options"):
            run_training(**options)
    assert (tmp_path / "model.training" / "teacher-checkpoint.safetensors").exists()


def test_train_continues_on_labels_alone_if_teacher_is_weak(run_training, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(job, "_MIN_TEACHER_MAP50", 101)
    run_training(negatives=None, epochs=2)
    info, weights = read_model(tmp_path / "model.safetensors")
    assert caplog.text.count("the teacher is too weak") == 1
    assert info.training["teacher"]["dropped"]
    assert all(np.isfinite(weight).all() for weight in weights.values())


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"architecture": "tinier"}, "--distill needs the architecture"),
        ({"seabed": True}, "--seabed needs the classes"),
    ],
)
def test_train_rejects_unsuitable_option_before_writing(options, expected_message, run_training, tmp_path):
    with pytest.raises(AquaError, match=expected_message):
        run_training(**options)
    assert not (tmp_path / "model.training").exists()
