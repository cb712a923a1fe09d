"""A recording in which the camera could not see is incomplete, and is counted as the node counts it."""

import numpy as np
import pytest

from aqua_perception.core.frame import Frame
from aqua_perception.counting.camera_monitor import CameraMonitor
from aqua_perception.survey.quality_log import QualityLog
from aqua_perception.survey.readers import FrameRecord
from aqua_perception.survey.recording_counter import RecordingCounter
from aqua_perception.survey.results import RecordingResult
from aqua_perception.survey.run import survey
from helpers.fixed_camera import NO_FISH, ONE_FISH, feed_frames, make_pipeline, make_settings, make_water_image
from helpers.fixtures import run_aqua, write_clip, write_file

BLACK = np.zeros((360, 640, 3), np.uint8)
STILL = make_water_image(0.5)


def list_errors(duration_seconds, failures, frame_interval=1, is_underwater=True, is_photo_set=False):
    """Return the errors of a recording that shows the given image in each (start, end) interval of `failures`."""
    monitor = CameraMonitor(is_underwater)
    log = QualityLog(monitor, [], frame_interval, is_photo_set)
    for time in np.arange(0, duration_seconds, frame_interval):
        images = [image for (start, end), image in failures.items() if start <= time < end]
        monitor.update(images[0] if images else make_water_image(time), time)
        log.record_sample(time)
    return log.format_errors(duration_seconds - frame_interval)


@pytest.mark.parametrize(
    ("duration_seconds", "failures", "expected_intervals"),
    [
        pytest.param(3, {(0, 3): BLACK}, "0.0-3.0 s", id="all black"),
        pytest.param(20, {(0, 20): STILL}, "0.0-20.0 s", id="all frozen"),
        pytest.param(9, {(3, 9): STILL}, "3.0-9.0 s", id="freezes"),
        pytest.param(40, {(15, 25): BLACK}, "15.0-25.0 s", id="lamp failure"),
        pytest.param(60, {(45, 60): BLACK}, "45.0-60.0 s", id="black end"),
        pytest.param(60, {(15, 20): BLACK, (30, 35): STILL}, "15.0-20.0 s, 30.0-35.0 s", id="two outages"),
    ],
)
def test_substantial_outage_is_an_error_with_its_intervals(duration_seconds, failures, expected_intervals):
    (error,) = list_errors(duration_seconds, failures)
    assert f"in {expected_intervals}:" in error


@pytest.mark.parametrize(
    ("duration_seconds", "failures"),
    [
        pytest.param(40, {(0, 8): BLACK, (35, 40): STILL}, id="title and credits"),
        pytest.param(30, {(12, 14): BLACK, (18, 20): BLACK}, id="fades"),
        pytest.param(6, {(0, 6): STILL}, id="photo"),
    ],
)
def test_titles_and_fades_are_no_error(duration_seconds, failures):
    assert list_errors(duration_seconds, failures) == []


@pytest.mark.parametrize(
    ("frame_interval", "duration_seconds", "outage", "expected_intervals"),
    [
        (0.5, 40, (15, 25), "15.0-25.0 s"),
        (60, 600, (120, 180), "120.0-180.0 s"),
        (60, 600, (540, 600), "540.0-600.0 s"),
    ],
)
def test_outage_of_a_fixed_camera_lasts_until_its_next_frame(
    frame_interval, duration_seconds, outage, expected_intervals
):
    (error,) = list_errors(duration_seconds, {outage: BLACK}, frame_interval, is_underwater=False)
    assert f"in {expected_intervals}:" in error


def test_dark_photos_are_not_titles_or_fades():
    (error,) = list_errors(20, {(0, 3): BLACK, (9, 10): BLACK, (19, 20): BLACK}, is_photo_set=True)
    assert "in images 1-3, image 10, image 20:" in error


def test_one_dark_photo_among_many_is_no_error():
    assert list_errors(20, {(9, 10): BLACK}, is_photo_set=True) == []


def test_report_lists_and_shades_a_dark_last_photo(dive_images, tmp_path):
    for index, image in enumerate([dive_images[0], BLACK]):
        write_file(tmp_path / "in" / f"{index}.jpg", image)

    assert not survey(tmp_path / "in", tmp_path / "out")["complete"]

    report = (tmp_path / "out" / "report.html").read_text()
    assert "shaded intervals: image 2." in report
    assert '<rect x="320.0" y="-176" width="320.0"' in report


def test_mask_in_a_corner_leaves_a_moving_camera_usable(dive_images, tmp_path):
    video_path = write_clip(tmp_path / "a.mp4", dive_images[:3])
    summary = survey(video_path, tmp_path / "out", counter={"masks": {"logo": [0, 0, 150, 0, 150, 80, 0, 80]}})
    assert summary["complete"]


def test_survey_of_a_black_video_fails(tmp_path):
    result = run_aqua("survey", write_clip(tmp_path / "black.mp4", [BLACK] * 30), "--output", tmp_path / "out")
    assert result.returncode == 1
    assert "too dark" in (tmp_path / "out" / "summary.json").read_text()


@pytest.mark.parametrize(("freeze_time", "expected_total"), [(10, 0), (60, 1)])
def test_survey_and_node_pipeline_count_a_fixed_camera_alike(tmp_path, freeze_time, expected_total):
    def get_detections(now):
        return ONE_FISH if now > 9 else NO_FISH

    def get_image(now):
        return make_water_image(min(now, freeze_time))

    pipeline = make_pipeline()
    feed_frames(pipeline, get_detections, 40, 2, get_image=get_image)
    result = RecordingResult(name="pond", recording_type="video")
    with (tmp_path / "tracks.csv").open("w") as tracks_file:
        counter = RecordingCounter(make_settings(), result, tracks_file, frame_rate=2, is_surface=True)
        for index, now in enumerate(np.arange(80) / 2):
            counter.count_frame(FrameRecord(index, now, Frame(get_image(now))), get_detections(now))
    assert len(result.animals) == pipeline.counter.total == expected_total


@pytest.mark.parametrize("duration_seconds", [3, 40])
def test_recording_without_any_usable_view_is_an_error(duration_seconds):
    failures = {(time, time + 1): make_water_image(time, 118, 122) for time in range(duration_seconds)}
    (error,) = list_errors(duration_seconds, failures)
    assert "no usable view: the image is too turbid" in error


def test_descent_through_open_water_is_no_error():
    assert list_errors(40, {(time, time + 1): make_water_image(time, 118, 122) for time in range(30)}) == []
