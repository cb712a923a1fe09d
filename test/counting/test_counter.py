import numpy as np
import pytest

from aqua_perception.core.box_ops import clip_boxes, get_box_areas
from aqua_perception.core.detections import Detections
from aqua_perception.counting.counter import Counter
from aqua_perception.errors import AquaError
from aqua_perception.media.video_reader import VideoReader
from aqua_perception.restoration.restorer import Restorer
from helpers.fixtures import CLASSES, make_detections
from helpers.moving_camera import ONE_ANIMAL, count_frames


def test_counts_list_every_class_and_only_confirmed_tracks():
    results = count_frames([make_detections([(100, 100), (300, 100)], class_id=[0, 3])] * 3)
    assert results[1].counts == dict.fromkeys(CLASSES, (0, 0))
    assert list(results[2].counts.values()) == [(1, 1), (0, 0), (0, 0), (1, 1)]


def test_class_order_may_change_between_frames():
    crab_first = Detections(ONE_ANIMAL.boxes, ONE_ANIMAL.scores, np.array([0]), ("crab", "eel"))
    crab_last = Detections(ONE_ANIMAL.boxes, ONE_ANIMAL.scores, np.array([1]), ("eel", "crab"))
    assert count_frames([crab_first, crab_last] * 3)[-1].counts == {"crab": (1, 1), "eel": (0, 0)}


def test_add_classes_enforces_the_limit():
    with pytest.raises(AquaError, match="at most 1000 classes"):
        Counter().add_classes(map(str, range(1001)))


def test_keyword_options_are_validated():
    with pytest.raises(AquaError, match="max_gap"):
        Counter(max_gap=-1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(15))
def test_counts_are_consistent_for_random_input(seed):
    rng = np.random.default_rng(seed)
    counter = Counter()
    time = 0.0
    all_ids = set()
    for _ in range(60):
        previous_counts = counter.counts
        box_count = rng.integers(0, 9)
        time += rng.choice((0, 1e-6, 0.03, 0.2, 30))
        detections = make_detections(
            rng.uniform(0, 200, (box_count, 2)), rng.uniform(1, 90), rng.integers(0, 4, box_count)
        )
        result = counter.update(detections, time)
        visible_ids = set(result.tracks.get_track_ids())
        all_ids |= visible_ids
        assert np.isfinite(result.tracks.boxes).all()
        assert len(visible_ids) == len(result.tracks) == sum(count.visible for count in result.counts.values())
        assert len(all_ids) == counter.total
        for name, previous_count in previous_counts.items():
            assert result.counts[name].total >= max(previous_count.total, result.counts[name].visible)


def test_total_of_a_rendered_dive_matches_the_ground_truth(detector, dive):
    counter = Counter()
    expected_ids = set()
    for time in np.arange(0, 12, 0.1):
        counter.update(detector(dive.render_frame(time)), time)
        truth = dive.get_ground_truth(time)
        is_mostly_visible = get_box_areas(clip_boxes(truth.boxes, dive.size)) > get_box_areas(truth.boxes) / 2
        expected_ids.update(truth[is_mostly_visible].get_track_ids())
    assert counter.total == pytest.approx(len(expected_ids), rel=0.12)


def test_close_sea_cucumbers_in_real_footage_are_counted(research_data, detector):
    restorer = Restorer()
    counter = Counter()
    counts = []
    with VideoReader(str(research_data / "clips" / "seabed-1.mp4")) as video:
        for time, image in video:
            frame = restorer(image, time)
            counts.append(counter.update(detector(frame), time, frame=frame).counts["holothurian"])
    assert np.mean([count.visible >= 1 for count in counts[90:]]) > 0.8  # two come into view after six seconds
    assert 2 <= counts[-1].total <= 3  # the edge of a rock is a false positive
