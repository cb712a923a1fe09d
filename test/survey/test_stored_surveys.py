"""Surveys that release 0.1.0 wrote still open and resume."""

import json
import shutil

import pytest

from aqua_perception.errors import AquaError
from aqua_perception.survey.run import survey
from helpers.fixtures import read_animal_rows
from helpers.stored_formats import copy_stored_formats, reject_processing, retrain_default_model

RELEASED_MODEL_LABEL = "tinier-fast a1bf811c on restored images"


@pytest.fixture(params=["in place", "retrained", "copied"])
def stored_directory(request, tmp_path, monkeypatch):
    """The stored surveys: as they were written, with other default weights, and as `cp -r` copies them."""
    directory = copy_stored_formats(tmp_path / "stored")
    if request.param == "retrained":
        retrain_default_model(tmp_path / "models", monkeypatch)
    if request.param == "copied":
        directory = shutil.copytree(directory, tmp_path / "copy", copy_function=shutil.copyfile)
    return directory


def resume_finished_survey(stored_directory, **options):
    inputs = [stored_directory / "inputs" / name for name in ("bag", "dive-1.mp4")]
    return survey(inputs, stored_directory / "survey-finished", progress_callback=reject_processing, **options)


def resume_interrupted_survey(stored_directory, **options):
    inputs = [stored_directory / "inputs" / name for name in ("dive-1.mp4", "dive-2.mp4")]
    return survey(inputs, stored_directory / "survey-interrupted", **options)


def get_modification_times(paths):
    return {path: path.stat().st_mtime_ns for path in paths}


def test_finished_survey_is_not_recomputed(stored_directory):
    output_directory = stored_directory / "survey-finished"
    paths = [*output_directory.glob(".survey/*/findings.json"), *output_directory.glob("tracks/*")]
    expected_times = get_modification_times(paths)
    assert len(expected_times) == 4

    resume_finished_survey(stored_directory)

    assert get_modification_times(paths) == expected_times


def test_finished_survey_gives_the_stored_summary(stored_directory):
    stored_summary = json.loads((stored_directory / "survey-finished" / "summary.json").read_text())

    summary = resume_finished_survey(stored_directory)

    assert summary == stored_summary | {"version": summary["version"]}
    assert summary["frames"] == 101
    assert summary["counts"] == {"holothurian": 6, "echinus": 3, "scallop": 6, "starfish": 5}
    assert sum(summary["recordings"][0]["counts"].values()) == 9
    assert summary["recordings"][0]["area"] == 5.3


def test_finished_survey_gives_the_stored_animal_table(stored_directory):
    table_path = stored_directory / "survey-finished" / "animals.csv"
    stored_table = table_path.read_bytes()
    table_path.unlink()

    resume_finished_survey(stored_directory)

    assert table_path.read_bytes() == stored_table


def test_migrated_survey_opens_after_a_move(stored_directory):
    expected_summary = resume_finished_survey(stored_directory)
    moved_directory = stored_directory.rename(stored_directory.with_name("moved"))
    assert resume_finished_survey(moved_directory) == expected_summary


def test_finished_survey_drops_the_results_of_a_recycle_bin(stored_directory):
    state_directory = stored_directory / "survey-finished" / ".survey"
    shutil.copytree(next(state_directory.glob("dive-1-*")), state_directory / "old-00000000-00000000")
    manifest = json.loads((state_directory / "plan.json").read_text())
    manifest["recordings"]["old-00000000-00000000"] = "inputs/#recycle/old.mp4"
    (state_directory / "plan.json").write_text(json.dumps(manifest))

    assert resume_finished_survey(stored_directory)["frames"] == 101


def test_finished_survey_rejects_a_changed_option(stored_directory):
    with pytest.raises(AquaError, match=r"different counter.max_gap \(2.0, not 5.0\)"):
        resume_finished_survey(stored_directory, counter={"max_gap": 5})


def test_finished_survey_rejects_another_video_of_the_same_name_and_length(stored_directory):
    shutil.copyfile(stored_directory / "inputs" / "dive-2.mp4", stored_directory / "inputs" / "dive-1.mp4")
    with pytest.raises(AquaError, match=r"'dive-1.mp4', which has changed"):
        resume_finished_survey(stored_directory)


def test_finished_survey_keeps_an_edit_that_only_its_time_reveals(stored_directory):
    table_path = stored_directory / "survey-finished" / "animals.csv"
    edited_table = table_path.read_bytes().replace(b"scallop", b"mussels")
    table_path.write_bytes(edited_table)

    resume_finished_survey(stored_directory)

    assert table_path.with_suffix(".csv.bak").read_bytes() == edited_table


@pytest.mark.parametrize("stored_directory", ["copied"], indirect=True)
def test_interrupted_survey_resumes_at_the_unfinished_recording(stored_directory):
    output_directory = stored_directory / "survey-interrupted"
    (finished_result_path,) = output_directory.glob(".survey/*/findings.json")
    expected_times = get_modification_times([finished_result_path])

    summary = resume_interrupted_survey(stored_directory)

    assert summary["complete"]
    assert summary["frames"] == 180
    assert sum(summary["recordings"][0]["counts"].values()) == 11
    assert get_modification_times([finished_result_path]) == expected_times


@pytest.mark.parametrize("stored_directory", ["retrained"], indirect=True)
def test_interrupted_survey_names_the_model_of_each_recording(stored_directory, tmp_path, caplog):
    output_directory = stored_directory / "survey-interrupted"
    (expected_recording,) = survey(stored_directory / "inputs" / "dive-2.mp4", tmp_path / "new")["recordings"]

    summary = resume_interrupted_survey(stored_directory)

    first, second = summary["recordings"]
    assert sum(first["counts"].values()) == 11
    assert second["counts"] == expected_recording["counts"]
    assert first["model"] == RELEASED_MODEL_LABEL != second["model"]
    assert summary["model"] == f"{first['model']} and {second['model']}"
    assert summary["model"] in caplog.text
    assert "Different models" in (output_directory / "report.html").read_text()
    assert {(row["recording"], row["model"]) for row in read_animal_rows(output_directory)} == {
        (recording["name"], recording["model"]) for recording in (first, second)
    }
    assert resume_interrupted_survey(stored_directory, progress_callback=reject_processing) == summary


def test_interrupted_survey_rejects_a_different_model(stored_directory, detector):
    with pytest.raises(AquaError, match=r"holds a survey with a different model"):
        resume_interrupted_survey(stored_directory, model=str(detector.path.with_stem("tinier")))
