"""The overlay's boxes and counts panel."""

import numpy as np
import pytest

from aqua_perception.core.counts import Count
from aqua_perception.core.drawing import draw_overlay, get_class_color
from helpers.fixtures import CLASSES, make_detections

COUNTS = {class_name: Count(1, 20) for class_name in CLASSES}


@pytest.mark.parametrize("shape", [(1, 1, 3), (48, 64, 3), (480, 640, 3), (1080, 1920, 3)])
def test_panel_covers_no_pixel_and_has_a_constant_even_height(rng, shape):
    image = rng.integers(0, 256, shape, np.uint8)
    overlays = [
        draw_overlay(image, None, COUNTS),
        draw_overlay(image, None, COUNTS, is_stale=True),
        draw_overlay(image, None, dict.fromkeys(CLASSES, Count(999, 99_999))),
    ]
    for overlay in overlays:
        assert np.array_equal(overlay[: len(image)], image)
        assert overlay.shape == overlays[0].shape
    assert (len(overlays[0]) - len(image)) % 2 == 0


@pytest.mark.parametrize("size", [(320, 240), (640, 480), (1920, 1080), (1080, 1920)])
def test_panel_shows_every_class_and_the_stale_warning(size):
    width, height = size
    image = np.zeros((height, width, 3), np.uint8)
    panel = draw_overlay(image, None, COUNTS)[height:]
    for class_name in CLASSES:
        other_counts = COUNTS | {class_name: Count(1, 21)}
        assert not np.array_equal(draw_overlay(image, None, other_counts)[height:], panel)
    assert not np.array_equal(draw_overlay(image, None, COUNTS, is_stale=True)[height:], panel)


def test_many_classes_give_a_bounded_panel_that_still_warns():
    image = np.zeros((480, 640, 3), np.uint8)
    counts = {f"class {index}": Count(0, 0) for index in range(1000)}
    overlay = draw_overlay(image, None, counts)
    assert len(overlay) <= 1.5 * len(image)
    assert not np.array_equal(draw_overlay(image, None, counts, is_stale=True), overlay)


def test_box_keeps_its_pixel_coordinates():
    detections = make_detections([(100, 100)])
    left, top, _, bottom = detections.boxes[0].round().astype(int)
    overlay = draw_overlay(np.zeros((480, 640, 3), np.uint8), detections, COUNTS)
    assert (overlay[top:bottom, left] == get_class_color(detections.names[0])).all()


def test_image_without_counts_keeps_its_size():
    assert draw_overlay(np.zeros((48, 64, 3), np.uint8), None, {}).shape == (48, 64, 3)
