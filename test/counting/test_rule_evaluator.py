import numpy as np
import pytest

from aqua_perception.counting.counter import Counter
from helpers.fixtures import make_detections
from helpers.moving_camera import NO_ANIMAL, ONE_ANIMAL, collect_track_ids, count_frames, simulate_pass


def make_counter(**rule):
    return Counter(alerts={"rule": {"class_id": "holothurian", "threshold": 1, **rule}})


def list_transitions(results):
    return [(index, alert.active) for index, result in enumerate(results) for alert in result.alerts]


def test_hold_delays_raising_and_clearing():
    results = count_frames([ONE_ANIMAL] * 30 + [NO_ANIMAL] * 30, counter=make_counter(hold=1))
    assert list_transitions(results) == [(12, True), (43, False)]  # visible from frame 2 to frame 32
    assert (results[12].alerts[0].count, results[12].alerts[0].class_id) == (1, "holothurian")


def test_dip_shorter_than_hold_changes_no_alert():
    results = count_frames(([ONE_ANIMAL] * 20 + [NO_ANIMAL] * 8) * 4, counter=make_counter(hold=1, cool_down=0))
    assert list_transitions(results) == [(12, True)]


def test_cool_down_delays_the_next_alert():
    frames = [ONE_ANIMAL] * 10 + [NO_ANIMAL] * 10 + [ONE_ANIMAL] * 60
    results = count_frames(frames, counter=make_counter(hold=0, cool_down=4.95))
    assert list_transitions(results) == [(2, True), (13, False), (63, True)]


def test_rule_without_class_sums_all_classes():
    frames = [ONE_ANIMAL] * 5 + [NO_ANIMAL] * 5 + [make_detections([(400, 300)], class_id=1)] * 5
    results = count_frames(frames, counter=make_counter(class_id="", count="total", threshold=2, hold=0))
    assert list_transitions(results) == [(12, True)]


def test_input_gap_does_not_count_towards_the_hold():
    counter = make_counter(hold=1)
    count_frames([ONE_ANIMAL] * 20 + [NO_ANIMAL] * 6, counter=counter)
    counter.reset_holds()
    assert list_transitions(count_frames([NO_ANIMAL] * 15, counter=counter, start=100)) == [(10, False)]


@pytest.mark.parametrize(("empty_frames", "expected"), [(6, [(2, True)]), (0, [(0, False), (2, True)])])
def test_rewind_drops_tracks_and_cool_downs(empty_frames, expected):
    counter = make_counter(hold=0, cool_down=1000)
    count_frames([ONE_ANIMAL] * 5 + [NO_ANIMAL] * empty_frames, counter=counter)
    counter.rewind()
    results = count_frames([ONE_ANIMAL] * 5, counter=counter, start=1.1)
    assert list_transitions(results) == expected
    assert collect_track_ids(results) == {2}


def test_distance_rule_has_hysteresis_and_keeps_its_state_without_a_pose():
    counter = make_counter(count="distance", threshold=2.2, hold=0, cool_down=0)
    assert simulate_pass(counter, [*np.arange(-2, 1.1, 0.1), *[0.8, 1.1] * 5], [(0, 0)]) == [(-0.9, True)]
    assert list_transitions(count_frames([NO_ANIMAL] * 5, rate=1, counter=counter, start=10)) == []
    assert simulate_pass(counter, np.arange(1.1, 2, 0.1), [(0, 0)], start=20) == [(1.4, False)]


def test_density_rule_uses_the_covered_area():
    counter = make_counter(count="density", threshold=0.5, hold=0, cool_down=0)
    assert simulate_pass(counter, np.arange(0, 3, 0.1), [(-0.5, 0), (0, 0), (0.5, 0)]) == [(0.2, True), (0.8, False)]
