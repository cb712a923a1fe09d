"""Synthetic training images of the four seabed classes."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from aqua_perception.core.box_ops import clip_boxes, compute_intersection_matrix, get_box_sizes
from aqua_perception.core.frame import Frame
from aqua_perception.core.image_ops import Size, get_image_size
from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.restoration.restorer import Restorer
from aqua_perception.simulation.seabed.animals import ANIMALS
from aqua_perception.simulation.seabed.dive import Dive
from aqua_perception.simulation.seabed.routes import create_cruise_route
from aqua_perception.simulation.seabed.seabed import Seabed
from aqua_perception.simulation.sprites import Sprite, render_stone
from aqua_perception.training.augment import DataSource
from aqua_perception.training.cutout_selection import DISTRACTOR_CLASS_ID
from aqua_perception.training.cutouts import Cutout
from aqua_perception.training.image_cache import cache_image, load_cached_image
from aqua_perception.training.photometric import add_jpeg_artifacts
from aqua_perception.utils.concurrency import map_ordered

_FRAMES_PER_DIVE = 10
_DIVE_SECONDS = 120
_FIRST_DIVE_SEED = 1000  # lower seeds are the demo's and the benchmarks' dives, which are never trained on
_TURBIDITY_RANGE = (0.5, 1.6)
_LOW_DIVE_INTERVAL = 3  # every third dive is low
_LOW_ALTITUDE_RANGE_METERS = (0.55, 1.3)
_LOW_CELL_COUNTS = (5, 5)
_HIGH_ALTITUDE_RANGE_METERS = (1.2, 2.7)
_HIGH_CELL_COUNTS = (12, 12)
_HIGH_OCCUPANCY = 0.4
_HIGH_MILLIMETERS_PER_PIXEL = 2

_CUTOUT_NAMES = (*["holothurian"] * 4, "echinus", "scallop", "starfish", *[None] * 3)  # `None` is a stone
_CUTOUT_SIDE_PIXELS = 224
_CUTOUT_SEED = 7

_PASTED_CLASS_PROBABILITIES = {"holothurian": 0.7, "echinus": 0.08, "scallop": 0.08, "starfish": 0.14}
_SPRITE_SIZE_RANGE = (0.4, 0.9)  # as a fraction of the background's shorter side
_HAZE_RANGE = (0.05, 0.45)
_TINT_EXPONENT_RANGE = (0.3, 1)
_MIN_WATER_BRIGHTNESS = 0.01
_MAX_OCCLUDED_FRACTION = 0.5
_BLUR_SIGMA_RANGE = (0.4, 1.6)
_JPEG_QUALITY_RANGE = (25, 80)


def create_rendered_images(
    dive_count: int, classes: Sequence[str], input_size: Size, cache_directory: Path
) -> list[LabelledImage]:
    """Render and cache frames of simulated dives. Every second frame is restored."""

    def render_dive(seed: int) -> list[LabelledImage]:
        rng = np.random.default_rng(seed)
        dive = _create_dive(seed, rng)
        images = []
        for frame_index, time in enumerate(rng.uniform(0, _DIVE_SECONDS, _FRAMES_PER_DIVE)):
            ground_truth = dive.get_ground_truth(time)
            image = LabelledImage(
                cache_directory / f"rendered-{seed}-{frame_index}.npy",
                boxes=clip_boxes(ground_truth.boxes, dive.size),
                class_ids=np.array([classes.index(name) for name in ground_truth.names], int),
                size=dive.size,
            )
            preprocess = Restorer() if frame_index % 2 else Frame
            images.append(cache_image(image, input_size, partial(preprocess, dive.render_frame(time))))
        return images

    seeds = range(_FIRST_DIVE_SEED, _FIRST_DIVE_SEED + dive_count)
    return [image for dive_images in map_ordered(render_dive, seeds) for image in dive_images]


def render_cutouts(cutout_count: int, classes: Sequence[str]) -> list[Cutout]:
    """Render animals and stones for copy-paste."""
    cutouts = []
    for index, name in zip(range(cutout_count), itertools.cycle(_CUTOUT_NAMES)):
        render_sprite = render_stone if name is None else ANIMALS[name].render
        sprite = render_sprite(np.random.default_rng((_CUTOUT_SEED, index)), _CUTOUT_SIDE_PIXELS)
        pixels = (255 * np.dstack((sprite.color, sprite.alpha))).clip(0, 255).astype(np.uint8)
        class_id = DISTRACTOR_CLASS_ID if name is None else classes.index(name)
        cutouts.append(Cutout(pixels, class_id, DataSource.RENDERED, _CUTOUT_SIDE_PIXELS))
    return cutouts


def create_pasted_images(
    backgrounds: Sequence[LabelledImage], image_count: int, classes: Sequence[str], cache_directory: Path
) -> list[LabelledImage]:
    """Paste one large rendered animal onto random cached `backgrounds`, whose own close-ups are few and blurred.

    A rendered stone is pasted too, so that the network cannot learn that everything rendered is an animal.
    """
    rng = np.random.default_rng(0)
    class_names = list(_PASTED_CLASS_PROBABILITIES)
    class_probabilities = list(_PASTED_CLASS_PROBABILITIES.values())
    images = []
    for index in range(image_count):
        background = backgrounds[int(rng.integers(len(backgrounds)))]
        class_name = str(rng.choice(class_names, p=class_probabilities))
        pixels = load_cached_image(background)
        water_color = pixels.mean(axis=(0, 1)) / 255
        stone_box = _paste_sprite(pixels, render_stone, water_color, rng)
        animal_box = _paste_sprite(pixels, ANIMALS[class_name].render, water_color, rng)

        visible = _remove_occluded_boxes(background, np.array((stone_box, animal_box)))
        image = replace(
            visible,
            path=cache_directory / f"pasted-{index}.npy",
            boxes=np.vstack((visible.boxes, animal_box)),
            class_ids=np.append(visible.class_ids, classes.index(class_name)),
        )
        np.save(image.path, _blur_and_compress(pixels, rng))
        images.append(image)
    return images


def _create_dive(seed: int, rng: np.random.Generator) -> Dive:
    if seed % _LOW_DIVE_INTERVAL == 0:
        seabed = Seabed(rng, *_LOW_CELL_COUNTS)
        altitude = rng.uniform(*_LOW_ALTITUDE_RANGE_METERS)
    else:
        seabed = Seabed(rng, *_HIGH_CELL_COUNTS, _HIGH_OCCUPANCY, _HIGH_MILLIMETERS_PER_PIXEL)
        altitude = rng.uniform(*_HIGH_ALTITUDE_RANGE_METERS)
    return Dive(seed, scene=(seabed, create_cruise_route(altitude)), turbidity=rng.uniform(*_TURBIDITY_RANGE))


def _paste_sprite(
    pixels: np.ndarray,
    render_sprite: Callable[[np.random.Generator, int], Sprite],
    water_color: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw a sprite in place, tinted with the BGR `water_color` (0 to 1), and return its xyxy box."""
    image_size = get_image_size(pixels)
    side = round(rng.uniform(*_SPRITE_SIZE_RANGE) * min(image_size))
    sprite = render_sprite(rng, side)
    haze = rng.uniform(*_HAZE_RANGE)
    tint = water_color / water_color.mean().clip(min=_MIN_WATER_BRIGHTNESS)
    tinted_color = sprite.color * tint ** rng.uniform(*_TINT_EXPONENT_RANGE)
    sprite = replace(sprite, color=(1 - haze) * tinted_color + haze * water_color)
    top_left = rng.integers(0, np.subtract(image_size, side))
    outline = sprite.draw_on(pixels, top_left)
    return np.concatenate((outline.min(axis=0), outline.max(axis=0)))


def _remove_occluded_boxes(image: LabelledImage, occluder_boxes: np.ndarray) -> LabelledImage:
    occluded_areas = compute_intersection_matrix(image.boxes, occluder_boxes).sum(axis=1)
    areas = get_box_sizes(image.boxes).prod(axis=1)
    return image.select_boxes(occluded_areas <= _MAX_OCCLUDED_FRACTION * areas)


def _blur_and_compress(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    blurred = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(*_BLUR_SIGMA_RANGE))
    return add_jpeg_artifacts(blurred, int(rng.integers(*_JPEG_QUALITY_RANGE)))
