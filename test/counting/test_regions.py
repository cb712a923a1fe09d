import cv2
import pytest
import yaml

from helpers.fixed_camera import (
    ONE_FISH,
    feed_frames,
    make_fish_detections,
    make_pipeline,
    make_recorded_pipeline,
    make_settings,
    make_water_image,
)

SQUARE = [[0, 0], [200, 0], [200, 200], [0, 200]]
TWO_LARGE_FISH = make_fish_detections((300, 300), (300, 500), side=120)  # at three times the resolution


def make_large_image(now):
    return cv2.resize(make_water_image(now), (1920, 1080))


@pytest.mark.parametrize(
    "polygon",
    [
        SQUARE,
        [0, 0, 200, 0, 200, 200, 0, 200],
        "0,0 200,0 200,200 0,200",
        yaml.safe_load("[(0,0),(200,0),(200,200),(0,200)]"),
    ],
)
def test_ponds_name_alerts_and_masks_exclude_detections(polygon):
    masks = {"aerator": [150, 150, 190, 150, 190, 190, 150, 190]}
    pipeline = make_pipeline(webhook=None, ponds={"north": polygon}, masks=masks)
    feed_frames(pipeline, lambda now: make_fish_detections((100, 100), (170, 170), (300, 100)), 20)
    (alert,) = pipeline.active_alerts.values()
    assert (alert.pond, alert.message) == ("north", "dead_fish 1 in north, at (100, 100)")


@pytest.mark.parametrize("should_restart", [False, True])
def test_ponds_and_tracks_follow_a_resolution_change(should_restart, tmp_path):
    settings = make_settings(ponds={"north": SQUARE}, state_folder=str(tmp_path))
    pipeline, recorder = make_recorded_pipeline(settings)
    feed_frames(pipeline, lambda now: ONE_FISH, 20, 2, get_image=make_water_image)
    if should_restart:
        recorder.close()
        pipeline, _ = make_recorded_pipeline(settings)
    assert feed_frames(pipeline, lambda now: TWO_LARGE_FISH, 40, 2, 20, make_large_image) == [(35, "fish/2", True)]
    assert pipeline.active_alerts["fish/2"].pond == "north"


def test_edited_ponds_refer_to_the_current_resolution(tmp_path):
    pipeline, recorder = make_recorded_pipeline(make_settings(ponds={"north": SQUARE}, state_folder=str(tmp_path)))
    feed_frames(pipeline, lambda now: ONE_FISH, 20, 2, get_image=make_water_image)
    recorder.close()
    edited_ponds = {"north": [0, 0, 400, 0, 400, 400, 0, 400]}
    pipeline, _ = make_recorded_pipeline(make_settings(ponds=edited_ponds, state_folder=str(tmp_path)))
    assert feed_frames(pipeline, lambda now: TWO_LARGE_FISH, 40, 2, 20, make_large_image) == []


def test_aspect_ratio_change_raises_a_camera_alert():
    pipeline = make_pipeline(ponds={"north": SQUARE})
    feed_frames(pipeline, lambda now: ONE_FISH, 2, 2, get_image=make_water_image)
    feed_frames(pipeline, lambda now: ONE_FISH, 12, 2, 2, lambda now: make_water_image(now)[:, :480])
    assert "defined for 640x360 images" in pipeline.active_alerts["camera_blinded"].message
