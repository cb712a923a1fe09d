import numpy as np
import pytest

from aqua_perception.core.frame import Frame
from aqua_perception.counting.counter import Counter
from helpers.fixtures import make_detections
from helpers.moving_camera import make_downward_view

SPECK = (400, 300)


def count_pan(dive, lefts, get_speck_score, rate=15):
    """Pan over one animal, with a speck on the lens in the frames for which it has a score."""
    counter = Counter()
    for index, left in enumerate(lefts):
        centers = [(600 - left, 100)]
        scores = [0.8]
        if get_speck_score(index):
            centers.append(np.add(SPECK, index % 2))
            scores.append(get_speck_score(index))
        frame = Frame(dive.seabed.texture[:480, left : left + 640].copy())
        counter.update(make_detections(centers, 24, score=scores), index / rate, frame=frame)
    return counter


@pytest.mark.parametrize("step", [3, 8, 20])
@pytest.mark.parametrize("score", [0.5, 0.9])
def test_box_that_stays_while_the_seabed_moves_is_not_counted(dive, step, score):
    assert count_pan(dive, step * np.arange(28), lambda index: score).total == 1


def test_known_speck_is_not_counted_when_the_camera_stops(dive):
    lefts = np.minimum(10 * np.arange(60), 150)
    assert count_pan(dive, lefts, lambda index: 0.9 if index < 15 or index > 40 else 0).total == 1


def test_static_box_is_not_mapped():
    counter = Counter()
    for index in range(30):
        counter.update(make_detections([SPECK], 24), index / 10, view=make_downward_view(0.03 * index))
    assert (counter.total, len(counter.animal_map.animals)) == (0, 0)


def test_counted_animal_stays_visible_when_the_odometry_drifts():
    counter = Counter()
    for index in range(100):
        counter.update(make_detections([(320, 240)]), index / 10, view=make_downward_view(0.005 * index))
    assert counter.counts["holothurian"] == (1, 1)
