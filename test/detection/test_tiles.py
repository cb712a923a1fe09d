"""Tiled detection of small objects in large frames."""

import cv2
import numpy as np
import pytest

from aqua_perception.detection.detector import Detector
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.detection.tiles import generate_tiles
from aqua_perception.simulation.pond.blending import SceneConditions, render_floating_object
from aqua_perception.simulation.pond.fish import render_fish
from aqua_perception.simulation.pond.water import Water

INPUT_SIZE = (640, 384)

# The second and third fish are on tile edges.
FISH_CENTERS = np.array(((300, 700), (1416, 900), (2424, 1182), (3700, 2000), (1300, 1600), (2900, 700)), float)
FISH_LENGTHS = (60, 60, 60, 60, 170, 700)
SMALL_FISH_COUNT = 4


@pytest.fixture(scope="module")
def pond_image_4k():
    rng = np.random.default_rng(0)
    water = Water(rng, (1280, 720))
    image = cv2.resize(water.render_frame(0), (3840, 2160))
    conditions = SceneConditions(water.color / 255, brightness=1, foreshortening=0.8, blur_sigma=0.5)
    for center, length in zip(FISH_CENTERS, FISH_LENGTHS, strict=True):
        render_floating_object(render_fish(rng), length, conditions, rng).draw_on(image, center)
    return image


def sample_large_frame_size(rng):
    sides = (rng.integers(1400, 8000), rng.integers(200, 5000))
    return tuple(rng.permutation(sides).tolist())


def count_boxes_per_fish(detections):
    centers = FISH_CENTERS[:, None]
    is_inside = (detections.boxes[:, :2] < centers) & (centers < detections.boxes[:, 2:])
    return is_inside.all(axis=2).sum(axis=1).tolist()


@pytest.mark.parametrize("seed", range(20))
def test_tiles_contain_every_small_box_completely(seed):
    rng = np.random.default_rng(seed)
    frame_size = sample_large_frame_size(rng)
    box_sizes = rng.uniform(1, 192, (200, 2))
    top_lefts = rng.uniform(0, np.subtract(frame_size, box_sizes))
    boxes = np.hstack((top_lefts, top_lefts + box_sizes))

    is_covered = np.zeros(len(boxes), bool)
    for tile in generate_tiles(frame_size, INPUT_SIZE):
        is_inside = ((boxes[:, :2] >= tile.window[:2]) & (boxes[:, 2:] <= tile.window[2:])).all(axis=1)
        is_covered |= is_inside & tile.get_valid_box_mask(boxes, frame_size)
    assert is_covered.all()


@pytest.mark.parametrize("seed", range(20))
def test_tiles_have_few_distinct_and_bounded_sizes(seed):
    frame_size = sample_large_frame_size(np.random.default_rng(seed))
    tile_sizes = {tile.size for tile in generate_tiles(frame_size, INPUT_SIZE)}
    assert len(tile_sizes) <= 3
    assert max(max(size) for size in tile_sizes) <= 1536


@pytest.mark.parametrize("frame_size", [(1280, 720), (720, 1280), (1, 1)])
def test_tiles_are_not_used_up_to_720p(frame_size):
    assert list(generate_tiles(frame_size, INPUT_SIZE)) == []


def test_detector_with_tiles_detects_each_fish_in_a_4k_frame_once(pond_image_4k):
    detections = Detector(DetectorSettings(model="dwm-fast", device="cpu"))(pond_image_4k)
    assert count_boxes_per_fish(detections) == [1] * len(FISH_CENTERS)
    assert len(detections) == len(FISH_CENTERS)


def test_detector_without_tiles_misses_small_fish_in_a_4k_frame(pond_image_4k):
    detections = Detector(DetectorSettings(model="dwm-fast", device="cpu", tiles=False))(pond_image_4k)
    assert sum(count_boxes_per_fish(detections)[:SMALL_FISH_COUNT]) < SMALL_FISH_COUNT
