import numpy as np
import pytest

from helpers.fixed_camera import NO_FISH, ONE_FISH, feed_frames, make_fish_detections, make_pipeline

FISH_LENGTH = 40 * 2**0.5
FIRST_ALERT = (15, "fish/1", True)
TWO_PONDS = {"west": [0, 0, 150, 0, 150, 300, 0, 300], "east": [160, 0, 2000, 0, 2000, 300, 160, 300]}


def make_timeline(*segments):
    """Return a scene from (start time, detections) pairs, in order."""
    return lambda now: [detections for start, detections in segments if start <= now][-1]


def drop_times(transitions):
    return [(rule, is_active) for _, rule, is_active in transitions]


@pytest.mark.parametrize("rate", [0.2, 1, 5, 30])
def test_fish_raises_one_alert_that_clears_after_its_removal(rate):
    pipeline = make_pipeline()
    raised, cleared = feed_frames(pipeline, make_timeline((0, ONE_FISH), (60, NO_FISH)), 100, rate)
    assert raised == FIRST_ALERT
    assert cleared[1:] == ("fish/1", False)
    assert 85 <= cleared[0] <= 90
    assert pipeline.counter.counts["dead_fish"] == (0, 1)


@pytest.mark.parametrize("seed", range(12))
def test_drifting_fish_with_missed_detections_are_reported_once_and_in_time(seed):
    rng = np.random.default_rng(seed)
    start_positions = np.arange(4)[:, None] * rng.uniform(60, 200, 2)
    velocity = rng.uniform(-0.2, 0.2, 2) * FISH_LENGTH

    def get_detections(now):
        centers = start_positions + velocity * now + rng.normal(0, 2, (4, 2))
        return make_fish_detections(*centers[rng.random(4) > 0.2], side=rng.normal(40, 2))

    transitions = feed_frames(make_pipeline(), get_detections, 120, rng.choice((2, 5, 10)))
    assert sorted(drop_times(transitions)) == [(f"fish/{track_id}", True) for track_id in (1, 2, 3, 4)]
    assert max(transitions)[0] <= 30


TRANSIENT_SCENES = {
    "fish that surfaces for ten seconds": lambda now, rng: ONE_FISH if now % 16 < 10 else NO_FISH,
    "stationary glint": lambda now, rng: ONE_FISH if rng.random() < 0.3 else NO_FISH,
    "patch of glitter": lambda now, rng: make_fish_detections(*rng.uniform(0, 200, (6, 2))),
    "aerator splash": lambda now, rng: ONE_FISH if now % 3 < 1 else NO_FISH,
    "slow duck": lambda now, rng: make_fish_detections((0.5 * FISH_LENGTH * now, 100)),
    "circling duck": lambda now, rng: make_fish_detections(200 * np.array((np.cos(now / 5), np.sin(now / 5)))),
}


@pytest.mark.parametrize("rate", [2, 10])
@pytest.mark.parametrize("scene_name", TRANSIENT_SCENES)
def test_transient_object_raises_no_alert(scene_name, rate, rng):
    assert feed_frames(make_pipeline(), lambda now: TRANSIENT_SCENES[scene_name](now, rng), 120, rate) == []


def test_crossing_bird_does_not_capture_the_track():
    def get_detections(now):
        bird = (100 + 60 * (now - 30), 100)
        return make_fish_detections(bird) if abs(now - 30) < 1 else make_fish_detections(bird, (100, 100))

    assert feed_frames(make_pipeline(), get_detections, 90) == [FIRST_ALERT]


def test_slow_swimmer_that_occludes_a_fish_raises_no_second_alert():
    def get_detections(now):
        swimmer = (100 + 0.35 * FISH_LENGTH * (now - 30), 100)
        if 30 <= now < 32:
            return make_fish_detections(swimmer)
        return make_fish_detections(swimmer, (100, 100)) if 32 <= now < 36 else ONE_FISH

    assert feed_frames(make_pipeline(), get_detections, 90) == [FIRST_ALERT]


def test_rotating_fish_keeps_its_id():
    def get_detections(now):
        return make_fish_detections((100, 100), side=12 + 50 * np.abs((np.cos(now / 15), np.sin(now / 15))))

    assert feed_frames(make_pipeline(), get_detections, 200) == [FIRST_ALERT]


def test_fish_that_drifts_while_occluded_keeps_its_id():
    def get_detections(now):
        return NO_FISH if 30 < now < 50 else make_fish_detections((12 * now, 100))

    assert feed_frames(make_pipeline(), get_detections, 120) == [FIRST_ALERT]


@pytest.mark.parametrize(
    "second_fish",
    [
        make_fish_detections((400, 100)),
        make_fish_detections((150, 100)),
        make_fish_detections((100, 100), side=70),
        make_fish_detections((100, 100), side=np.array((54, 18))),
    ],
    ids=["far", "near", "larger", "other shape"],
)
def test_new_fish_after_a_removal_raises_its_own_alert(second_fish):
    transitions = feed_frames(make_pipeline(), make_timeline((0, ONE_FISH), (30, NO_FISH), (40, second_fish)), 70)
    assert drop_times(transitions) == [("fish/1", True), ("fish/2", True), ("fish/1", False)]


@pytest.mark.parametrize("outage_seconds", [120, 12 * 3600])
@pytest.mark.parametrize(
    ("ponds", "center"),
    [(TWO_PONDS, (1900, 100)), (TWO_PONDS, (190, 100)), ({}, (400, 100))],
    ids=["distant pond", "adjacent pond", "same pond"],
)
def test_other_fish_after_an_outage_raises_its_own_alert(ponds, center, outage_seconds):
    pipeline = make_pipeline(ponds=ponds)
    feed_frames(pipeline, lambda now: ONE_FISH, 20)
    transitions = feed_frames(pipeline, lambda now: make_fish_detections(center), 40, start=20 + outage_seconds)
    assert drop_times(transitions) == [("fish/2", True), ("fish/1", False)]
    assert pipeline.counter.total == 2


@pytest.mark.parametrize("outage_seconds", [120, 12 * 3600])
def test_fish_that_stays_near_during_an_outage_keeps_its_id(outage_seconds):
    pipeline = make_pipeline()
    feed_frames(pipeline, lambda now: ONE_FISH, 20)
    assert feed_frames(pipeline, lambda now: make_fish_detections((170, 120)), 60, start=20 + outage_seconds) == []


def test_removing_one_of_two_neighbours_clears_its_alert():
    scene = make_timeline((0, make_fish_detections((100, 100), (135, 100))), (30, ONE_FISH))
    assert drop_times(feed_frames(make_pipeline(), scene, 70)) == [
        ("fish/1", True),
        ("fish/2", True),
        ("fish/2", False),
    ]


def test_fish_that_appears_beside_one_before_its_removal_raises_its_own_alert():
    both = make_fish_detections((100, 100), (145, 100))
    scene = make_timeline((0, ONE_FISH), (30, both), (40, make_fish_detections((145, 100))))
    assert drop_times(feed_frames(make_pipeline(), scene, 80)) == [
        ("fish/1", True),
        ("fish/2", True),
        ("fish/1", False),
    ]


def test_sporadic_detections_do_not_keep_an_alert_active(rng):
    transitions = feed_frames(make_pipeline(), lambda now: ONE_FISH if now < 20 or rng.random() < 0.05 else NO_FISH, 80)
    assert drop_times(transitions) == [("fish/1", True), ("fish/1", False)]


def test_nested_box_is_no_second_fish():
    nested = make_fish_detections((100, 100), (105, 100), side=np.array([[40], [24]]))
    assert feed_frames(make_pipeline(), lambda now: nested, 40) == [FIRST_ALERT]


def test_rewind_neither_repeats_nor_clears_an_alert():
    pipeline = make_pipeline()
    assert feed_frames(pipeline, lambda now: ONE_FISH, 20) == [FIRST_ALERT]
    pipeline.counter.rewind()
    assert feed_frames(pipeline, make_timeline((0, NO_FISH), (10_001, ONE_FISH)), 41, start=10_000) == []
