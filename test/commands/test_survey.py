"""`aqua survey`."""

import hashlib
import json

import cv2
import pytest

from helpers.fixtures import run_aqua, write_clip, write_file
from helpers.vehicle_stacks import CALIBRATION_YAML

FRAME_COUNT = 20


@pytest.fixture(scope="module")
def images(dive):
    return [cv2.resize(dive.render_frame(index / 10), (640, 360)) for index in range(FRAME_COUNT)]


@pytest.fixture(scope="module")
def root_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("mixed_inputs")


@pytest.fixture(scope="module")
def mixed_run(images, root_directory):
    """A run on one valid video, five invalid recordings, a missing one, and two files that are not recordings."""
    video_content = write_clip(root_directory / "complete.mkv", images).read_bytes()
    contents = {
        "truncated.mkv": video_content[: len(video_content) // 2],
        "empty.mp4": b"",
        "text.bag": b"no",
        "text.mcap": b"no",
        "x/a.jpg": b"no",
        "log.txt": b"",
        ".hidden.mp4": b"",
    }
    input_directory = root_directory / "in"
    for name, content in contents.items():
        write_file(input_directory / name, content)
    valid_path = write_clip(input_directory / "valid.mp4", images)
    return run_aqua("survey", input_directory, valid_path, root_directory / "missing.mp4", "-o", root_directory / "out")


@pytest.fixture(scope="module")
def mixed_summary(mixed_run, root_directory):
    return json.loads((root_directory / "out" / "summary.json").read_text())


@pytest.fixture(scope="module")
def recordings_by_name(mixed_summary):
    return {recording["name"]: recording for recording in mixed_summary["recordings"]}


@pytest.fixture(scope="module")
def mixed_report(mixed_run, root_directory):
    return (root_directory / "out" / "report.html").read_text()


def test_survey_command_passes_its_options_to_the_survey(images, tmp_path):
    for index, image in enumerate(images[:3]):
        write_file(tmp_path / "in" / f"{index}.bmp", image)
    options = ["--video", "--confidence", "0.3", "--detect-on", "raw", "--pictures", "frames", "--rate", "10"]
    options += ["--topic", "/a", "--altitude-topic", "/b", "--depth-topic", "/c", "--set", "fixed_frame=map"]
    options += ["--odometry-topic", "/d", "--camera-info-topic", "/e", "--camera-mount", "-0.1,0,0,0,90,0"]
    options += ["--field-of-view", "80", "--calibration", write_file(tmp_path / "camera.yaml", CALIBRATION_YAML)]
    expected_settings = {
        "video": True,
        "confidence": 0.3,
        "detect_on": "raw",
        "pictures": "frames",
        "rate": 10,
        "topic": "/a",
        "altitude_topic": "/b",
        "depth_topic": "/c",
        "odometry_topic": "/d",
        "camera_info_topic": "/e",
    }

    result = run_aqua("survey", tmp_path / "in", "--output", tmp_path / "out", *options)

    assert result.returncode == 0
    settings = json.loads((tmp_path / "out" / ".survey" / "plan.json").read_text())["settings"]
    assert {name: settings[name] for name in expected_settings} == expected_settings
    assert settings["counter"]["fixed_frame"] == "map"
    assert (settings["counter"]["camera_mount"], settings["counter"]["field_of_view"]) == ("-0.1,0,0,0,90,0", 80)
    assert settings["counter"]["camera_info_url"] == hashlib.sha256(CALIBRATION_YAML.encode()).hexdigest()
    assert len(list(tmp_path.glob("out/videos/*.mp4"))) == 1


def test_survey_command_fails_if_a_recording_is_incomplete(mixed_run, mixed_summary):
    assert mixed_run.returncode == 1
    assert "the survey is incomplete" in mixed_run.stderr
    assert not mixed_summary["complete"]


def test_survey_command_continues_after_invalid_recordings(mixed_summary):
    recordings = mixed_summary["recordings"]
    assert len(recordings) == 7
    assert [recording["name"] for recording in recordings if recording["complete"]] == ["in/valid.mp4"]


def test_survey_command_lists_ignored_files_except_hidden_ones(mixed_summary):
    assert mixed_summary["ignored"] == ["in/log.txt"]


def test_survey_command_reports_a_missing_input(recordings_by_name):
    assert "does not exist" in recordings_by_name["missing.mp4"]["faults"][0]


def test_survey_command_keeps_the_frames_of_a_truncated_video(recordings_by_name):
    assert 0 < recordings_by_name["in/truncated.mkv"]["frames"] < FRAME_COUNT


def test_survey_command_shows_errors_in_the_report(mixed_report):
    assert "Incomplete" in mixed_report
    assert "is corrupt or truncated" in mixed_report


def test_survey_command_keeps_absolute_paths_out_of_the_report(mixed_report, root_directory):
    assert str(root_directory) not in mixed_report
