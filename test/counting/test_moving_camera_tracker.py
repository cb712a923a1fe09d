import cv2
import numpy as np
import pytest

from aqua_perception.core.detections import Detections
from aqua_perception.core.frame import Frame
from aqua_perception.counting.counter import Counter
from aqua_perception.counting.moving_camera_tracker import MovingCameraTracker
from aqua_perception.counting.settings import CounterSettings
from aqua_perception.counting.tracker import FrameContext
from aqua_perception.mapping.animal_map import AnimalMap
from helpers.fixtures import CLASSES, make_detections
from helpers.moving_camera import NO_ANIMAL, ONE_ANIMAL, collect_track_ids, count_frames


@pytest.mark.parametrize(("score", "expected_seconds"), [(0.9, 0.1), (0.7, 0.35), (0.5, 0.8), (0.1, 1.2), (0, 0.1)])
@pytest.mark.parametrize("rate", [20, 60])
def test_confirmation_time_depends_on_the_score_and_not_the_rate(score, expected_seconds, rate):
    results = count_frames([make_detections([(100, 100)], score=score)] * 2 * rate, rate)
    unconfirmed_count = sum(not len(result.tracks) for result in results)
    assert unconfirmed_count / rate == pytest.approx(expected_seconds, abs=0.06)


@pytest.mark.parametrize("steps", [[25] * 10, [25, -70, 90, 0, -110, 60, 100, -30, -90, 80]], ids=["pan", "abrupt"])
def test_image_motion_keeps_the_ids_of_identical_objects(steps, dive):
    counter = Counter()
    centers = np.array([(500.0, 150), (560, 150), (620, 150)])
    for index, left in enumerate(300 + np.cumsum(steps)):
        detected_rows = [0, 1, 2] if index < 4 else [index % 3]
        detections = make_detections((centers - (left, 0))[detected_rows])
        frame = Frame(dive.seabed.texture[:480, left : left + 640].copy())
        result = counter.update(detections, index / 10, frame=frame)
        if index >= 4:
            is_detected = (result.tracks.boxes == detections.boxes).all(1)
            assert result.tracks[is_detected].get_track_ids() == [index % 3 + 1]
    assert result.counts["holothurian"] == (3, 3)


def test_resolution_change_counts_nothing_again(seabed_image):
    counter = Counter()
    centers = np.array([(100, 100), (700, 400)])
    for index, scale in enumerate([1] * 5 + [2] * 5 + [0.5] * 5):
        frame = Frame(cv2.resize(seabed_image, None, fx=scale, fy=scale))
        counter.update(make_detections(centers * scale, 40 * scale), index / 10, frame=frame)
    assert counter.counts["holothurian"] == (2, 2)


def test_two_frame_detection_is_not_counted():
    results = count_frames(([ONE_ANIMAL] * 2 + [NO_ANIMAL] * 8) * 5)
    assert results[-1].counts["holothurian"] == (0, 0)


@pytest.mark.parametrize("rate", [1, 5, 30])
@pytest.mark.parametrize("step", [25, 90])
def test_fast_pan_keeps_the_ids(rate, step):
    centers = np.array([(50, 60), (170, 200), (240, 90)])
    results = count_frames([make_detections(centers + np.array((step * index, 0))) for index in range(10)], rate)
    assert len(collect_track_ids(results)) == 3
    assert results[-1].counts["holothurian"] == (3, 3)


@pytest.mark.parametrize("rate", [1, 10, 60])
def test_three_missed_frames_change_no_count(rate):
    results = count_frames([ONE_ANIMAL] * 10 + [NO_ANIMAL] * 3 + [ONE_ANIMAL] * 5, rate)
    assert {result.counts["holothurian"] for result in results[9:]} == {(1, 1)}


def test_lost_track_moves_with_the_others():
    centers = np.array([(100, 100), (300, 250), (420, 80)])
    frames = []
    for index in range(30):
        offset = 6 * min(index, 14) - 9 * max(0, index - 14)  # the camera reverses while the first is hidden
        detected_centers = centers[1:] if 10 < index < 25 else centers
        frames.append(make_detections(detected_centers + offset))
    assert len(collect_track_ids(count_frames(frames))) == 3


@pytest.mark.parametrize("single_box_frames", [0, 1, 5])
def test_nested_box_starts_no_second_track(single_box_frames):
    boxes = np.array([[80.0, 80, 120, 120], [82, 85, 105, 115]])
    nested = Detections(boxes, np.array([0.9, 0.5]), np.zeros(2, int), CLASSES)
    assert len(collect_track_ids(count_frames([ONE_ANIMAL] * single_box_frames + [nested] * 10))) == 1


def test_track_missed_while_a_pan_stops_keeps_its_id():
    frames = [make_detections([(100 + 30 * index, 100)]) for index in range(8)]
    assert len(collect_track_ids(count_frames(frames + [NO_ANIMAL] * 5 + frames[-1:] * 5))) == 1


def test_alternating_class_is_one_object():
    frames = [make_detections([(100, 100)], class_id=0 if index % 4 else 2) for index in range(20)]
    assert [count.total for count in count_frames(frames)[-1].counts.values()] == [1, 0, 0, 0]


def test_object_that_returns_after_max_gap_is_counted_again():
    results = count_frames([ONE_ANIMAL] * 5 + [NO_ANIMAL] * 40 + [ONE_ANIMAL] * 5)
    assert results[12].counts["holothurian"] == (0, 1)
    assert results[-1].counts["holothurian"] == (1, 2)


def test_track_table_stays_bounded(rng):
    tracker = MovingCameraTracker(AnimalMap())
    settings = CounterSettings()
    centers = rng.uniform(0, 50_000, (1500, 2))
    for index in range(len(centers)):
        tracker.update(make_detections(centers[max(0, index - 9) : index + 1]), FrameContext(index / 30), settings)
    assert len(tracker._tracks) < 100
