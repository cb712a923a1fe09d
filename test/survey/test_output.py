"""Resuming a survey, and protecting the existing content of its output directory."""

import json
import shutil
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import pytest

from aqua_perception.errors import AquaError
from aqua_perception.survey.run import survey
from helpers.fixtures import AQUA, read_animal_rows, read_survey_files, run_aqua, write_clip, write_file
from helpers.stored_formats import reject_processing, retrain_default_model


class KilledSurvey(NamedTuple):
    inputs: list
    output_directory: Path
    concurrent_run: subprocess.CompletedProcess  # of the same command, while the first process was alive


@pytest.fixture(scope="module")
def killed_survey(clip_path, dive_images, tmp_path_factory):
    """A survey of two videos that was killed during the second."""
    directory = tmp_path_factory.mktemp("killed")
    inputs = [write_file(directory / "a.mp4", clip_path.read_bytes()), write_clip(directory / "b.mp4", dive_images * 6)]
    output_directory = directory / "out"
    arguments = ("survey", *inputs, "--output", output_directory)
    with subprocess.Popen((*AQUA, *arguments)) as process:
        while process.poll() is None:
            if any(path.stat().st_size for path in output_directory.glob(".survey/b-*/boxes.jsonl")):
                break
            time.sleep(0.005)
        process.send_signal(signal.SIGSTOP)
        try:
            concurrent_run = run_aqua(*arguments)
        finally:
            process.kill()
    return KilledSurvey(inputs, output_directory, concurrent_run)


@pytest.fixture
def input_directory(dive_images, tmp_path):
    directory = tmp_path / "in"
    directory.mkdir()
    write_clip(directory / "a.mp4", dive_images[:3])
    write_clip(directory / "b.mp4", dive_images[3:6])
    return directory


@pytest.fixture
def output_directory(input_directory, tmp_path):
    """The output of a complete survey of `input_directory`."""
    assert survey(input_directory, tmp_path / "out")["complete"]
    return tmp_path / "out"


def assert_survey_is_rejected(inputs, output_directory, expected_error, **options):
    expected_files = read_survey_files(output_directory)
    with pytest.raises(AquaError, match=expected_error):
        survey(inputs, output_directory, **options)
    assert read_survey_files(output_directory) == expected_files


def test_survey_rejects_a_locked_output_directory(killed_survey):
    assert killed_survey.concurrent_run.returncode == 1
    assert "another survey is writing" in killed_survey.concurrent_run.stderr


def test_killed_survey_resumes_to_the_same_files(killed_survey, tmp_path):
    inputs, output_directory, _ = killed_survey
    (cache_path,) = output_directory.glob(".survey/b-*/boxes.jsonl")
    with cache_path.open("ab") as cache_file:
        cache_file.write(b"[99, [[1.0, 2")  # a partly written line

    resumed_run = run_aqua("survey", *inputs, "--output", output_directory)

    assert resumed_run.returncode == 0
    assert "1 of 2 recordings are already complete" in resumed_run.stderr
    survey(inputs, tmp_path)
    assert read_survey_files(output_directory) == read_survey_files(tmp_path)


def test_survey_retries_a_failed_recording_that_has_changed(input_directory, tmp_path):
    video_path = input_directory / "b.mp4"
    valid_content = video_path.read_bytes()
    video_path.write_bytes(b"still being copied")
    assert not survey(input_directory, tmp_path / "out")["complete"]
    video_path.write_bytes(valid_content)

    summary = survey(input_directory, tmp_path / "out")

    assert summary["complete"]
    assert summary["frames"] == 6


def test_survey_does_not_overwrite_an_edited_file(input_directory, output_directory):
    write_file(output_directory / "animals.csv", "edited by the user")
    assert_survey_is_rejected(input_directory, output_directory, "animals.csv' has changed")


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        ({"confidence": 0.6}, r"different confidence \('auto', not 0.6\)"),
        ({"counter": {"fixed_camera": False}}, r"different counter.fixed_camera \('auto', not False\)"),
        ({"model": "tinier"}, r"different model \(tinier-fast, not tinier\)"),
        ({"counter": {"max_gap": 5}}, r"different counter.max_gap \(2.0, not 5.0\)"),
    ],
)
def test_survey_rejects_changed_settings(input_directory, output_directory, options, expected_error):
    assert_survey_is_rejected(input_directory, output_directory, expected_error, **options)


def test_survey_rejects_the_removal_of_a_complete_recording(input_directory, output_directory):
    assert_survey_is_rejected(
        input_directory / "a.mp4", output_directory, "'in/b.mp4', which has changed or is missing"
    )


def test_survey_rejects_a_change_to_a_complete_recording(input_directory, output_directory, dive_images):
    write_clip(input_directory / "a.mp4", dive_images[:5])
    assert_survey_is_rejected(input_directory, output_directory, "'in/a.mp4', which has changed")


@pytest.mark.parametrize("output_name", [".", "a.mp4"], ids=["non_empty_directory", "file"])
def test_survey_rejects_an_existing_path_that_holds_no_survey(input_directory, output_name):
    assert_survey_is_rejected(input_directory / "a.mp4", input_directory / output_name, "new or empty directory")


def test_survey_rejects_the_omission_of_an_option(input_directory, tmp_path):
    survey(input_directory, tmp_path / "out", confidence=0.6)
    assert_survey_is_rejected(input_directory, tmp_path / "out", r"different confidence \(0.6, not 'auto'\)")


def test_survey_rejects_a_changed_model_file(input_directory, detector, tmp_path, monkeypatch):
    model_path = shutil.copy(detector.path, tmp_path / "own.safetensors")
    survey(input_directory, tmp_path / "out", model=str(model_path))
    shutil.copy(retrain_default_model(tmp_path / "models", monkeypatch), model_path)
    assert_survey_is_rejected(input_directory, tmp_path / "out", "different model", model=str(model_path))


def test_survey_opens_after_a_release_has_changed_the_settings(input_directory, output_directory):
    manifest_path = output_directory / ".survey" / "plan.json"
    manifest = json.loads(manifest_path.read_text())
    del manifest["settings"]["iou"], manifest["settings"]["counter"]["drift"]  # added since
    manifest["settings"]["counter"]["max_gap"] = 7  # an earlier default
    manifest["settings"]["removed_setting"] = 1
    manifest["options"].append("removed_setting")
    manifest_path.write_text(json.dumps(manifest))

    assert survey(input_directory, output_directory, progress_callback=reject_processing)["complete"]
    assert_survey_is_rejected(input_directory, output_directory, "different iou", iou=0.3)


@pytest.mark.parametrize("input_name", ["in", "elsewhere/renamed"])
def test_copied_survey_is_not_recomputed(input_directory, output_directory, tmp_path, input_name):
    copy_directory = tmp_path / "copy"
    shutil.copytree(input_directory, copy_directory / input_name, copy_function=shutil.copyfile)  # new times
    shutil.copytree(output_directory, copy_directory / "out", copy_function=shutil.copyfile)

    summary = survey(copy_directory / input_name, copy_directory / "out", progress_callback=reject_processing)

    assert summary["complete"]
    assert read_survey_files(copy_directory / "out").keys() == read_survey_files(output_directory).keys()


def test_results_follow_recordings_whose_names_are_exchanged(dive_images, tmp_path):
    first_path = write_clip(tmp_path / "a.mp4", dive_images[:2])
    second_path = write_clip(tmp_path / "b.mp4", dive_images[:3])
    survey([first_path, second_path], tmp_path / "out")
    first_content = first_path.read_bytes()
    second_path.replace(first_path)
    second_path.write_bytes(first_content)

    summary = survey([first_path, second_path], tmp_path / "out", progress_callback=reject_processing)

    assert [recording["frames"] for recording in summary["recordings"]] == [3, 2]


def test_added_recording_with_a_former_name_gets_its_own_tracks(input_directory, output_directory, dive_images):
    (input_directory / "a.mp4").rename(input_directory / "c.mp4")
    write_clip(input_directory / "a.mp4", dive_images[:2])

    assert survey(input_directory, output_directory)["frames"] == 8
    assert len(list(output_directory.glob("tracks/*"))) == 3


def test_survey_detects_an_edit_that_keeps_the_size(input_directory, output_directory):
    table_path = output_directory / "animals.csv"
    table_path.write_bytes(table_path.read_bytes().replace(b"class", b"taxon"))
    assert_survey_is_rejected(input_directory, output_directory, "animals.csv' has changed")


def test_rejected_survey_keeps_its_manifest(input_directory, output_directory, dive_images):
    expected_manifest = (output_directory / ".survey" / "plan.json").read_bytes()
    write_clip(input_directory / "c.mp4", dive_images[:2])
    write_file(output_directory / "animals.csv", "edited by the user")

    assert_survey_is_rejected(input_directory, output_directory, "has changed")

    assert (output_directory / ".survey" / "plan.json").read_bytes() == expected_manifest


def test_survey_rejects_a_manifest_that_names_another_directory(input_directory, output_directory):
    manifest_path = output_directory / ".survey" / "plan.json"
    manifest = json.loads(manifest_path.read_text())
    _, manifest["recordings"][".."] = manifest["recordings"].popitem()
    manifest_path.write_text(json.dumps(manifest))
    assert_survey_is_rejected(input_directory, output_directory, "plan.json is corrupt")


@pytest.mark.parametrize("is_model_retrained", [False, True])
def test_cached_detections_are_read_only_by_the_same_model(dive_images, tmp_path, monkeypatch, is_model_retrained):
    video_path = write_clip(tmp_path / "a.mp4", dive_images[:1] * 10)
    survey(video_path, tmp_path / "out")
    (result_path,) = tmp_path.glob("out/.survey/*/findings.json")
    result_path.unlink()
    marker_score = 1.0  # higher than any that the detector gives
    lines = [json.dumps([index, [[100, 100, 150, 150, marker_score, 0]]]) for index in range(9)]
    write_file(result_path.with_name("boxes.jsonl"), "\n".join([*lines, "5", ""]))  # the last line is invalid
    if is_model_retrained:
        retrain_default_model(tmp_path / "models", monkeypatch)

    assert survey(video_path, tmp_path / "out")["complete"]

    scores = [float(row["score"]) for row in read_animal_rows(tmp_path / "out")]
    assert (marker_score in scores) != is_model_retrained
