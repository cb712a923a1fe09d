"""An interval without frames is reported, unless it is part of a time-lapse or a concatenation."""

import numpy as np
import pytest

from aqua_perception.survey.frame_gaps import find_frame_gaps
from aqua_perception.survey.run import survey
from helpers.bag_files import START_TIME_NS, make_noise_entries, make_tf_entry, write_bag_entries
from helpers.fixtures import write_clip
from helpers.video_files import FRAME_RATE, encode_video, make_noise_frames


def make_times(*segments):
    """Return the frame times of segments that are given as (start, end, frame interval) in seconds."""
    return np.concatenate([np.arange(*segment) for segment in segments])


@pytest.mark.parametrize(
    ("segments", "expected_gaps"),
    [
        pytest.param([(0, 2, 0.25), (122, 124, 0.25)], [(2, 122)], id="outage"),
        pytest.param([(0, 600, 60), (6000, 6600, 60)], [(600, 6000)], id="outage in a time-lapse"),
        pytest.param([(0, 5, 1), (20, 30, 1), (45, 90, 1), (105, 110, 1)], [(5, 20), (30, 45), (90, 105)], id="three"),
        pytest.param([(0, 1, 1)], [], id="one frame"),
        pytest.param([(0, 5, 0.25), (6, 10, 0.25)], [], id="dropped frames"),
        pytest.param([(0, 600, 60), (660, 1200, 60)], [], id="time-lapse"),
        pytest.param([(0, 5, 0.25), (5, 300, 30), (300, 305, 0.25)], [], id="variable rate"),
        pytest.param([(start, start + 5, 0.25) for start in range(0, 300, 60)], [], id="periodic bursts"),
    ],
)
def test_find_frame_gaps(segments, expected_gaps):
    times = make_times(*segments)
    assert find_frame_gaps(times, times) == expected_gaps


def test_clock_adjustment_is_no_gap():
    assert find_frame_gaps(make_times((0, 10, 1), (130, 140, 1)), make_times((0, 20, 1))) == []


@pytest.mark.parametrize(("gap_seconds", "is_complete"), [(120, False), (3, True)])
def test_gap_in_a_video_is_noted_and_a_substantial_one_is_an_error(dive_images, tmp_path, gap_seconds, is_complete):
    times = [index / 2 + gap_seconds * (index >= 5) for index in range(40)]
    summary = survey(write_clip(tmp_path / "a.mp4", dive_images, times), tmp_path / "out")
    assert summary["complete"] == is_complete
    assert f"frames are missing in 2.5-{2.5 + gap_seconds} s" in summary["recordings"][0]["notes"]


def test_camera_that_stops_before_the_end_of_a_bag_is_an_error(tmp_path):
    entries = make_noise_entries(np.random.default_rng(0), count=20, size=8 * 6 * 3)
    entries.append(make_tf_entry("/tf", START_TIME_NS + 60 * 10**9, x=0.0))
    summary = survey(write_bag_entries(tmp_path / "a.bag", entries), tmp_path / "out")
    assert summary["recordings"][0]["faults"] == ["nothing can be counted in 2.0-60.0 s: frames are missing"]


@pytest.mark.parametrize("start_seconds", [0, 8, 100])
def test_concatenated_transport_streams_have_no_gap(tmp_path, start_seconds):
    first_path = encode_video(tmp_path / "first.ts", make_noise_frames(25))
    second_path = encode_video(tmp_path / "second.ts", make_noise_frames(25), start_index=start_seconds * FRAME_RATE)
    video_path = tmp_path / "both.ts"
    video_path.write_bytes(first_path.read_bytes() + second_path.read_bytes())
    (recording,) = survey(video_path, tmp_path / "out")["recordings"]
    assert not [message for message in recording["notes"] + recording["faults"] if "missing" in message]
