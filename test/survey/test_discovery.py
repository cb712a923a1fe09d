"""Finding and naming the recordings in the inputs."""

import os

import pytest

from aqua_perception.survey.discovery import find_recordings
from aqua_perception.survey.run import survey
from helpers.fixtures import write_file


def test_find_recordings_distinguishes_equal_file_names(tmp_path):
    monday_path = write_file(tmp_path / "monday" / "cam" / "a.mp4", b"")
    tuesday_path = write_file(tmp_path / "tuesday" / "cam" / "a.mp4", b"")

    recordings, _ = find_recordings([tuesday_path.parent, monday_path.parent])

    assert [recording.name for recording in recordings] == ["monday/cam/a.mp4", "tuesday/cam/a.mp4"]


def test_find_recordings_lists_a_file_once_despite_links_and_repeated_inputs(tmp_path):
    video_path = write_file(tmp_path / "monday" / "cam" / "a.mp4", b"")
    (video_path.parent / "loop").symlink_to(tmp_path / "monday")

    recordings, _ = find_recordings([video_path.parent, video_path])

    assert [recording.path for recording in recordings] == [video_path]


def test_find_recordings_accepts_an_input_that_another_input_links_to(tmp_path):
    write_file(tmp_path / "b" / "a.mp4", b"")
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "link").symlink_to(tmp_path / "b")

    recordings, _ = find_recordings([tmp_path / "a", tmp_path / "b"])

    assert [recording.error for recording in recordings] == [""]


def test_find_recordings_skips_thumbnails_and_recycle_bins(tmp_path):
    system_names = ["@eaDir/1.jpg/SYNOPHOTO_THUMB_M.jpg", "$RECYCLE.BIN/a.mp4", "#recycle/a.bag", "Thumbs.db", "a.LRV"]
    for name in ["1.jpg", "2.HEIC", *system_names]:
        write_file(tmp_path / name, b"")

    recordings, ignored_names = find_recordings([tmp_path])

    assert [[path.name for path in recording.files] for recording in recordings] == [["1.jpg", "2.HEIC"]]
    assert ignored_names == []


def test_survey_names_unsupported_media_and_is_incomplete(dive_images, tmp_path):
    write_file(tmp_path / "in" / "1.jpg", dive_images[0])
    for name in ("1.CR2", "2.CR2", "3.insv"):  # the first is the same exposure as the JPEG file
        write_file(tmp_path / "in" / name, b"content")

    summary = survey(tmp_path / "in", tmp_path / "out")

    errors = [error for recording in summary["recordings"] for error in recording["faults"]]
    assert [error.partition(":")[0] for error in errors] == ["cannot read 'in/2.CR2'", "cannot read 'in/3.insv'"]
    assert not summary["complete"]
    assert summary["frames"] == 1


def test_survey_reports_inputs_that_hold_nothing(tmp_path):
    write_file(tmp_path / "notes" / "log.txt", b"")
    os.mkfifo(tmp_path / "pipe.bag")
    (tmp_path / "self.mp4").symlink_to(tmp_path / "self.mp4")

    summary = survey([tmp_path / name for name in ("notes", "pipe.bag", "self.mp4")], tmp_path / "out")

    assert [recording["faults"] for recording in summary["recordings"]] == [
        ["'notes' holds no video, bag or image"],
        ["cannot open 'pipe.bag' as a bag: it is not a regular file"],
        ["'self.mp4' does not exist"],
    ]


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://admin:secret@camera.invalid:554/live",
        "rtsp://camera.invalid:554/user=admin&password=secret.sdp",
        "rtsp://camera.invalid:554/a.mp4?token=secret",
        "rtsp:/admin:secret@camera.invalid:554/live",  # after conversion to a `Path`
    ],
)
def test_survey_keeps_the_secrets_of_a_url_out_of_its_output(url, tmp_path, caplog):
    caplog.set_level("INFO")

    (recording,) = survey(url, tmp_path / "out")["recordings"]

    assert recording["name"] == "rtsp://camera.invalid:554"
    assert "is a URL" in recording["faults"][0]
    assert "secret" not in caplog.text
    for path in (tmp_path / "out").rglob("*"):
        assert "secret" not in path.name
        assert path.is_dir() or b"secret" not in path.read_bytes()
