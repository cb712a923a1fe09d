import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest

from aqua_perception.models.model_file import read_model
from helpers.fixtures import AQUA, make_noise_image, run_aqua, write_file

SHAPE_CLASSES = ("disc", "Würfel $x^$")
FAST_OPTIONS = ("--size", "128x96", "--batch", "8", "--device", "cpu")


class ResumedRun(NamedTuple):
    model_path: Path
    other_seed_result: subprocess.CompletedProcess
    resumed_result: subprocess.CompletedProcess


@pytest.fixture(scope="module", autouse=True)
def _train_on_one_thread():
    """Another test worker uses the other core, where OpenMP's threads would spend their time waiting for each other."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


@pytest.fixture(scope="module")
def shapes_directory(tmp_path_factory):
    """A YOLO data set of discs and squares, with no split and with one class that has no box."""
    directory = tmp_path_factory.mktemp("data") / "Tauchgang Ø 海 1"
    write_file(directory / "classes.txt", "\n".join(("unused", *SHAPE_CLASSES)))
    rng = np.random.default_rng(0)
    width, height = 256, 192
    for index in range(40):
        pixels = make_noise_image(index, (width, height))
        x, y = rng.integers(50, 140, 2).tolist()
        radius = 20 + index % 15
        if index % 2:
            class_id = 2
            cv2.rectangle(pixels, (x - radius, y - radius), (x + radius, y + radius), (10, 10, 10), cv2.FILLED)
        else:
            class_id = 1
            cv2.circle(pixels, (x, y), radius, (250, 250, 250), cv2.FILLED)
        write_file(directory / f"{index}.jpg", pixels)
        label = f"{class_id} {x / width} {y / height} {2 * radius / width} {2 * radius / height}"
        write_file(directory / f"{index}.txt", label)
    return directory


@pytest.fixture(scope="module")
def resumed_run(shapes_directory):
    """Kill a run at its first checkpoint, repeat the command with another seed, then repeat it unchanged."""
    model_path = shapes_directory / "shapes.safetensors"
    arguments = ("train", shapes_directory, "--output", model_path, "--epochs", "60", *FAST_OPTIONS)
    with subprocess.Popen((*AQUA, *arguments), stderr=subprocess.PIPE, text=True) as process:
        assert any("epoch" in line and "left" in line for line in process.stderr)
        process.kill()
    other_seed_result = run_aqua(*arguments, "--seed", "1")
    return ResumedRun(model_path, other_seed_result, run_aqua(*arguments))


def test_train_rejects_checkpoint_of_other_options(resumed_run):
    assert resumed_run.other_seed_result.returncode == 1
    assert "unfinished run with other data or options" in resumed_run.other_seed_result.stderr


def test_train_resumes_killed_run_and_writes_accurate_model(resumed_run):
    assert resumed_run.resumed_result.returncode == 0
    assert "resuming at step" in resumed_run.resumed_result.stderr
    model_info, _ = read_model(resumed_run.model_path)
    assert model_info.classes == SHAPE_CLASSES
    assert model_info.training["map50"] > 85
    assert model_info.training["epochs"] == pytest.approx(60, abs=1)


def test_train_leaves_only_reports_in_run_directory(resumed_run):
    file_names = {path.name for path in resumed_run.model_path.with_suffix(".training").iterdir()}
    assert file_names == {".lock", "curves.png", "misses.jpg", "precision-recall.png", "scores.json", "val.json"}


def test_train_keeps_existing_model_without_overwrite(resumed_run, shapes_directory):
    model_bytes = resumed_run.model_path.read_bytes()
    result = run_aqua("train", shapes_directory, "--output", resumed_run.model_path)
    assert result.returncode == 1
    assert "exists; --overwrite" in result.stderr
    assert resumed_run.model_path.read_bytes() == model_bytes


def test_train_shares_one_run_between_two_processes(shapes_directory, tmp_path):
    torchrun = (sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")
    options = ("--output", tmp_path, "--epochs", "60", "--freeze", "--balance", *FAST_OPTIONS)
    result = subprocess.run(
        (*torchrun, "--nproc-per-node=2", "--no-python", *AQUA, "train", shapes_directory, *options),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("mAP50-95") == 1
    model_info, _ = read_model(tmp_path / "model.safetensors")
    record = model_info.training
    # A 128x96 image has 0.75 times the pixels of a 128x128 crop, and a step has 8 crops per process.
    assert record["steps"] == pytest.approx(60 * record["pictures"]["train"] * 0.75 / 16, abs=1)
    assert record["processes"] == 2
    assert record["map50"] > 70


def test_train_rejects_val_split_without_training_classes(tmp_path):
    data_directory = tmp_path / "data"
    write_file(data_directory / "classes.txt", "a\nb")
    for class_id, split in enumerate(("train", "val")):
        write_file(data_directory / split / "x.jpg", make_noise_image(class_id))
        write_file(data_directory / split / "x.txt", f"{class_id} 0.5 0.5 0.2 0.2")
    result = run_aqua("train", data_directory, "--output", tmp_path)
    assert result.returncode == 1
    assert "no class has boxes in both" in result.stderr
    assert list(tmp_path.iterdir()) == [data_directory]


@pytest.mark.parametrize(
    ("output_name", "options", "expected_message"),
    [
        ("model.safetensors", ("--size", "100x100"), "multiple of 32"),
        ("model.safetensors", ("--epochs", "0"), "'epochs' cannot be"),
        ("model.safetensors", ("--architecture", "yolo"), "is not one of tinier-fast"),
        ("model.pt", (), "must end in .safetensors"),
    ],
)
def test_train_rejects_invalid_option(output_name, options, expected_message, shapes_directory, tmp_path):
    result = run_aqua("train", shapes_directory, "--output", tmp_path / output_name, *options)
    assert result.returncode == 1
    assert expected_message in result.stderr
    assert not list(tmp_path.iterdir())


def test_train_keeps_surface_settings_of_initial_model(shapes_directory, tmp_path):
    options = ("--model", "dwm-fast", "--epochs", "1", "--output", tmp_path / "farm", *FAST_OPTIONS)
    result = run_aqua("train", shapes_directory, *options)
    assert result.returncode == 0, result.stderr
    model_info, _ = read_model(tmp_path / "farm" / "model.safetensors")
    assert (model_info.architecture, model_info.surface, model_info.detect_on) == ("dwm-fast", True, "raw")
    assert "surface.launch.py model:=" in result.stderr
    assert "detect_on" not in result.stderr


@pytest.mark.parametrize("relative_path", [".", "shapes.training/val.json"])
def test_evaluate_reproduces_validation_scores_of_training(relative_path, resumed_run, shapes_directory, tmp_path):
    expected_scores = json.loads((shapes_directory / "shapes.training" / "scores.json").read_text())
    options = ("--model", resumed_run.model_path, "--output", tmp_path, "--device", "cpu")
    result = run_aqua("evaluate", shapes_directory / relative_path, *options)
    assert result.returncode == 0, result.stderr
    assert SHAPE_CLASSES[1] in result.stdout
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["pictures"] == expected_scores["pictures"] < 15
    assert scores["map50"] == pytest.approx(expected_scores["map50"])
    assert scores["confidence"] == expected_scores["best_confidence"]
    assert cv2.imread(str(tmp_path / "misses.jpg")).std() > 20


def test_evaluate_rejects_dataset_without_model_classes(shapes_directory, tmp_path):
    result = run_aqua("evaluate", shapes_directory, "--output", tmp_path)
    assert result.returncode == 1
    assert "the model detects holothurian" in result.stderr
    assert not list(tmp_path.iterdir())


def test_evaluate_keeps_file_that_is_not_its_report(shapes_directory, tmp_path):
    scores_path = write_file(tmp_path / "scores.json", "{}")
    result = run_aqua("evaluate", shapes_directory, "--output", tmp_path)
    assert result.returncode == 1
    assert "scores.json' exists; --overwrite" in result.stderr
    assert list(tmp_path.iterdir()) == [scores_path]
    assert scores_path.read_text() == "{}"
