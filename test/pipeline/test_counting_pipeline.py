from dataclasses import replace

import cv2
import numpy as np
import pytest

from aqua_perception.core.frame import Frame
from aqua_perception.counting.counter import Counter
from aqua_perception.pipeline.counting_pipeline import CountingPipeline
from helpers.fixed_camera import NO_FISH, ONE_FISH, feed_frames, make_fish_detections, make_pipeline, make_water_image
from helpers.moving_camera import NO_ANIMAL, ONE_ANIMAL, make_downward_view

SQUARE = [[0, 0], [200, 0], [200, 200], [0, 200]]


def draw_clock(image, now):
    return cv2.putText(image.copy(), f"{now:.0f}", (5, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 2)


def make_glare_image(now):
    return np.vstack((make_water_image(now)[:120], make_water_image(now, 250, 256)[120:]))


camera_failures = pytest.mark.parametrize(
    ("get_image", "rule"),
    [
        pytest.param(lambda now: draw_clock(make_water_image(now, 0, 14), now), "camera_dark", id="night"),
        pytest.param(lambda now: make_water_image(0, 0, 1), "camera_dark", id="black"),
        pytest.param(make_glare_image, "camera_blinded", id="glare"),
        pytest.param(lambda now: draw_clock(make_water_image(0), now), "camera_frozen", id="frozen"),
    ],
)


@camera_failures
def test_fixed_camera_failure_raises_an_alert_and_clears_no_fish(get_image, rule):
    pipeline = make_pipeline()
    feed_frames(pipeline, lambda now: ONE_FISH, 20, 2, get_image=make_water_image)
    transitions = feed_frames(pipeline, lambda now: NO_FISH, 60, 2, 20, get_image)
    assert [transition[1:] for transition in transitions] == [(rule, True)]
    assert pipeline.is_stale
    transitions = feed_frames(pipeline, lambda now: make_fish_detections((220, 100)), 40, 2, 80, make_water_image)
    assert transitions == [(90, rule, False)]
    assert not pipeline.is_stale


@camera_failures
def test_underwater_camera_failure_raises_an_alert_and_makes_counts_stale(get_image, rule):
    pipeline = CountingPipeline(Counter())
    feed_frames(pipeline, lambda now: NO_ANIMAL, 5, 2, get_image=make_water_image)
    assert not pipeline.is_stale
    transitions = feed_frames(pipeline, lambda now: NO_ANIMAL, 15, 2, 5, get_image)
    assert [transition[1:] for transition in transitions] == [(rule, True)]
    assert pipeline.is_stale
    assert feed_frames(pipeline, lambda now: NO_ANIMAL, 15, 2, 20, make_water_image) == [(30, rule, False)]
    assert not pipeline.is_stale


def test_dark_camera_is_stale_after_stale_after_and_keeps_active_alerts():
    pipeline = CountingPipeline(Counter(alerts={"seen": {"threshold": 1}}))
    feed_frames(pipeline, lambda now: ONE_ANIMAL, 3, 2, get_image=make_water_image)
    assert feed_frames(pipeline, lambda now: NO_ANIMAL, 4, 2, 3, lambda now: make_water_image(now, 0, 9)) == []
    assert pipeline.is_stale
    assert list(pipeline.active_alerts) == ["seen"]


def test_uniform_image_is_a_covered_lens_above_water_and_open_water_below():
    def get_image(now):
        return make_water_image(now, 120, 123)

    assert feed_frames(make_pipeline(), lambda now: NO_FISH, 12, 2, 0, get_image) == [(10, "camera_blinded", True)]
    assert feed_frames(CountingPipeline(Counter()), lambda now: NO_ANIMAL, 12, 2, 0, get_image) == []


def test_corner_mask_leaves_a_moving_camera_usable():
    pipeline = CountingPipeline(Counter(masks={"logo": SQUARE}))
    assert feed_frames(pipeline, lambda now: NO_ANIMAL, 12, 2, get_image=make_water_image) == []


def test_brief_glare_raises_no_alert():
    def get_image(now):
        return make_glare_image(now) if now % 12 < 6 else make_water_image(now)

    assert feed_frames(make_pipeline(), lambda now: NO_FISH, 60, 2, get_image=get_image) == []


def test_calm_water_with_one_moving_object_is_not_frozen():
    def get_image(now):
        return cv2.circle(make_water_image(0), (round(10 * now), 200), 5, (255, 255, 255), -1)

    assert feed_frames(make_pipeline(), lambda now: NO_FISH, 30, 2, get_image=get_image) == []


def test_splash_in_a_frozen_stream_is_not_counted():
    transitions = feed_frames(
        make_pipeline(),
        lambda now: ONE_FISH if now > 9 else NO_FISH,
        60,
        2,
        0,
        lambda now: make_water_image(min(now, 10)),
    )
    assert [rule for _, rule, _ in transitions] == ["camera_frozen"]


def test_fish_in_a_repeated_photo_is_counted():
    transitions = feed_frames(make_pipeline(), lambda now: ONE_FISH, 20, 2, get_image=lambda now: make_water_image(0))
    assert [rule for _, rule, _ in transitions] == ["camera_frozen", "fish/1"]


@pytest.mark.parametrize(("ponds", "expected"), [({}, []), ({"north": SQUARE}, [(10, "camera_dark", True)])])
def test_exposure_is_checked_within_the_ponds(ponds, expected):
    def get_image(now):
        return np.hstack((make_water_image(now, 0, 10)[:, :210], make_water_image(now)[:, 210:]))

    assert feed_frames(make_pipeline(ponds=ponds), lambda now: NO_FISH, 12, 2, get_image=get_image) == expected


def test_pond_outside_the_image_raises_an_alert():
    pipeline = make_pipeline(ponds={"north": SQUARE, "south": (np.array(SQUARE) + 1000).tolist()})
    feed_frames(pipeline, lambda now: NO_FISH, 12, 2, get_image=make_water_image)
    assert pipeline.active_alerts["camera_blinded"].message == "the 640x360 image does not contain south"


def test_input_timeout_raises_stale_once_and_the_next_frame_clears_it():
    pipeline = make_pipeline()
    assert [alert.rule for alert in pipeline.handle_input_timeout()] == ["stale"]
    assert pipeline.handle_input_timeout() == []
    assert pipeline.is_stale
    assert feed_frames(pipeline, lambda now: NO_FISH, 1) == [(0, "stale", False)]
    assert not pipeline.is_stale


def test_localized_frame_is_not_decoded_for_tracking():
    def fail_to_decode():
        raise AssertionError("the frame was requested")

    pipeline = CountingPipeline(Counter())
    for time in np.arange(5) / 10:
        pipeline.update(ONE_ANIMAL, time, time, make_downward_view(0), fail_to_decode, get_latest_frame=lambda: None)
    assert pipeline.counter.total == 1


def make_featureless_image(now):
    return make_water_image(now, 118, 122)


@pytest.mark.parametrize(
    ("get_image", "altitude", "expected_rules", "has_coverage"),
    [
        pytest.param(make_water_image, 2, [], True, id="seabed"),
        pytest.param(lambda now: make_water_image(now, 0, 3), 2, ["camera_dark"], False, id="dark"),
        pytest.param(make_glare_image, 2, ["camera_blinded"], False, id="glare"),
        pytest.param(make_featureless_image, 2, ["camera_blinded"], False, id="covered lens"),
        pytest.param(make_featureless_image, 30, [], False, id="open water"),
    ],
)
def test_only_a_usable_view_of_the_seabed_adds_coverage(get_image, altitude, expected_rules, has_coverage):
    pipeline = CountingPipeline(Counter())
    for now in range(1, 15):
        view = make_downward_view(now)
        view = replace(view, seabed_z=view.position[2] - altitude)
        pipeline.update(NO_ANIMAL, now, now, view, lambda now=now: Frame(get_image(now)))
    assert list(pipeline.active_alerts) == expected_rules
    assert pipeline.is_stale == bool(expected_rules)
    assert (pipeline.counter.animal_map.coverage.area > 0) == has_coverage
