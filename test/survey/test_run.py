"""Surveys of videos, from the inputs to the output files."""

import csv
import json
import os

import numpy as np
import pytest

from aqua_perception.counting.counter import Counter
from aqua_perception.media.video_reader import VideoReader
from aqua_perception.models.model_file import read_model, write_model
from aqua_perception.restoration.restorer import Restorer
from aqua_perception.simulation.pond.pond import Pond
from aqua_perception.survey.run import survey
from helpers.fixtures import read_animal_rows, read_survey_files, write_clip, write_file
from helpers.model_files import write_model_with_profile

TRACK_COLUMNS = ("id", "time", "frame", "left", "top", "right", "bottom", "score", "length", "class", "class_score")
BOX_COLUMNS = ("left", "top", "right", "bottom")


def read_track_rows(output_directory):
    (tracks_path,) = output_directory.glob("tracks/*")
    data_lines = [line for line in tracks_path.read_text().splitlines() if not line.startswith("#")]
    return list(csv.DictReader(data_lines, TRACK_COLUMNS))


@pytest.fixture(scope="module")
def animal_rows(clip_summary, clip_output_directory):
    return read_animal_rows(clip_output_directory)


def test_survey_gives_the_totals_of_the_counter(clip_summary, clip_path, detector):
    counter = Counter()
    restorer = Restorer()
    with VideoReader(str(clip_path)) as video:
        for time, image in video:
            frame = restorer(image, time)
            counter.update(detector(frame), time, frame=frame)

    assert clip_summary["complete"]
    assert clip_summary["frames"] == 40
    assert clip_summary["counts"] == {name: count.total for name, count in counter.counts.items()}


def test_survey_returns_the_content_of_the_summary_file(clip_summary, clip_output_directory):
    assert clip_summary == json.loads((clip_output_directory / "summary.json").read_text())


def test_animal_table_has_a_row_for_each_animal(clip_summary, animal_rows):
    assert len(animal_rows) == sum(clip_summary["counts"].values()) > 3


def test_animal_table_gives_an_observation_from_the_tracks(animal_rows, clip_output_directory):
    track_rows = {(row["id"], row["frame"], row["class"]): row for row in read_track_rows(clip_output_directory)}
    for row in animal_rows:
        track_row = track_rows[row["id"], row["frame"], row["class"]]
        assert [row[column] for column in BOX_COLUMNS] == [track_row[column] for column in BOX_COLUMNS]
        assert float(row["time"]) == pytest.approx(int(row["frame"]) / 10)


def test_annotated_video_has_every_frame_at_its_time(clip_summary, clip_output_directory):
    (video_path,) = clip_output_directory.glob("videos/*")
    with VideoReader(str(video_path)) as video:
        assert [time for time, _ in video] == pytest.approx(np.arange(40) / 10)


def test_survey_without_gps_fixes_writes_no_geojson(clip_summary, clip_output_directory):
    assert not (clip_output_directory / "animals.geojson").exists()


def test_tracks_give_the_frame_rate_of_the_video(clip_summary, clip_output_directory):
    (tracks_path,) = clip_output_directory.glob("tracks/*")
    assert tracks_path.read_text().splitlines()[1] == "# metadata,fps: 10"


def test_tracks_give_a_fractional_frame_rate(dive_images, tmp_path):
    survey(write_file(tmp_path / "in" / "1.jpg", dive_images[0]), tmp_path / "out", pictures="frames", rate=29.97)
    (tracks_path,) = tmp_path.glob("out/tracks/*")
    assert tracks_path.read_text().splitlines()[1] == "# metadata,fps: 29.97"


def test_tracks_keep_irregular_frame_times(dive_images, tmp_path):
    video_path = write_clip(tmp_path / "a.mkv", [dive_images[0]] * 5, [0, 0.1, 0.2, 1.0, 1.1])
    survey(video_path, tmp_path / "out")
    assert {row["time"] for row in read_track_rows(tmp_path / "out") if row["frame"] == "3"} == {"00:00:01.000000"}


@pytest.mark.parametrize(
    ("directory_name", "expected_cell"),
    [("Tauchgang Ø 海 1", "Tauchgang Ø 海 1/dive.mp4"), ("=1+1 <b>&[x]", "'=1+1 <b>&[x]/dive.mp4")],
)
def test_survey_accepts_special_characters_in_paths(clip_path, clip_summary, tmp_path, directory_name, expected_cell):
    input_directory = tmp_path / directory_name
    output_directory = input_directory / directory_name
    write_file(input_directory / "dive.mp4", clip_path.read_bytes())
    for _ in range(2):  # in the second run, the input directory contains the first run's video
        summary = survey(input_directory, output_directory, video=True)
        assert summary["counts"] == clip_summary["counts"]
        assert [recording["name"] for recording in summary["recordings"]] == [f"{directory_name}/dive.mp4"]
    assert {row["recording"] for row in read_animal_rows(output_directory)} == {expected_cell}


def test_survey_accepts_a_file_name_that_is_not_utf8(clip_path, tmp_path):
    write_file(tmp_path / "in" / os.fsdecode(b"h\xe4lfte.mp4"), clip_path.read_bytes())
    assert survey(tmp_path / "in", tmp_path / "out")["frames"] == 40


def test_survey_detects_on_the_input_that_the_model_was_trained_on(dive_images, detector, tmp_path):
    info, weights = read_model(detector.path)
    model_path = tmp_path / "raw.safetensors"
    write_model(model_path, info.model_copy(update={"training": {"detect_on": "raw"}}), weights)
    image_path = write_file(tmp_path / "in" / "a.png", dive_images[0])
    tables = {}
    for detect_on in ("auto", "raw", "restored"):
        survey(image_path, tmp_path / detect_on, model=str(model_path), detect_on=detect_on)
        tables[detect_on] = read_survey_files(tmp_path / detect_on)["animals.csv"]
    assert tables["auto"] == tables["raw"] != tables["restored"]


def test_surface_survey_counts_objects_that_stay(tmp_path):
    pond = Pond()
    video_path = write_clip(tmp_path / "day.mp4", [pond.render_frame(60 + index / 10) for index in range(30)])
    summary = survey(video_path, tmp_path / "out", model="dwm-fast")
    assert summary["counts"]["dead_fish"] == len(pond.get_ground_truth(60)) > 0


def test_surface_survey_reports_a_dark_video(tmp_path):
    video_path = write_clip(tmp_path / "night.mp4", [np.full((48, 64, 3), 5, np.uint8)] * 5)
    (recording,) = survey(video_path, tmp_path / "out", model="dwm-fast")["recordings"]
    assert "too dark" in recording["notes"][-1]


def test_survey_reads_every_frame_of_real_recordings(research_data, tmp_path):
    summary = survey(research_data / "clips", tmp_path)
    assert [recording["frames"] for recording in summary["recordings"]] == [210, 32, 32, 4, 3, 433, 1033]
    assert summary["complete"]


@pytest.mark.parametrize("has_same_colors", [True, False])
def test_survey_notes_domain_shift_only_for_unfamiliar_images(has_same_colors, clip_path, tmp_path):
    with VideoReader(str(clip_path)) as video:
        images = [image if has_same_colors else 255 - image for _, image in video]
    model_path = write_model_with_profile(tmp_path / "model.safetensors", 3 * images)
    summary = survey(clip_path, tmp_path / "survey", model=str(model_path))
    (recording,) = summary["recordings"]
    assert any("domain shift" in note for note in recording["notes"]) != has_same_colors
    assert summary["complete"]
