"""Composes one labelled training image of dead fish and decoys on water."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from aqua_perception.simulation.pond.assets import CompositeAssets
from aqua_perception.simulation.pond.backgrounds import sample_background
from aqua_perception.simulation.pond.cutouts import crop_to_alpha
from aqua_perception.simulation.pond.lighting import LIGHTING_CONDITIONS
from aqua_perception.simulation.pond.sampling import choose_item
from aqua_perception.simulation.pond.scene import CompositeScene
from aqua_perception.simulation.sprites import generate_noise

_SKY_REFLECTION_PROBABILITY = 0.25
_DEBRIS_PROBABILITY = 0.2
_RENDERED_FISH_PROBABILITY = 0.1  # if the user has provided fish cut-outs
_UPRIGHT_ISLAND_PROBABILITY = 0.6
_CLOSE_UP_LENGTH = 130  # pixels; a scene with longer fish is a close-up
_LOG_LENGTH_STD = 0.22  # among the objects of one scene
_MAX_DECOY_COUNT = 6
_MAX_CLOSE_UP_DECOY_COUNT = 2
_PHOTO_PATCH_WIDTH = 160  # pixels

# Cumulative probabilities of the types of decoy. The remainder is litter.
_ISLAND_CUMULATIVE_PROBABILITY = 0.3
_PHOTO_PATCH_CUMULATIVE_PROBABILITY = 0.55
_BIRD_CUMULATIVE_PROBABILITY = 0.7


@dataclass(frozen=True)
class _FishLayout:
    """The number, size and arrangement of the fish in one type of scene."""

    probability: float
    count_range: tuple[int, int]  # inclusive
    length_range: tuple[float, float]  # of the scene's median length, in pixels
    is_clustered: bool = False


_FISH_LAYOUTS = (
    _FishLayout(0.25, count_range=(0, 0), length_range=(40, 300)),  # decoys only
    _FishLayout(0.38, count_range=(1, 6), length_range=(28, 150)),  # scattered fish
    _FishLayout(0.25, count_range=(1, 2), length_range=(130, 420)),  # close-up
    _FishLayout(0.09, count_range=(5, 20), length_range=(40, 170), is_clustered=True),  # group
    _FishLayout(0.03, count_range=(30, 80), length_range=(28, 90), is_clustered=True),  # mass mortality
)


@dataclass(frozen=True)
class Composite:
    """A synthetic image and its labels."""

    image: np.ndarray  # (H, W, 3) uint8 BGR, of `backgrounds.COMPOSITE_SIZE`
    boxes: np.ndarray  # (N, 4) xyxy pixels, around the visible part of each fish
    occluded_rows: tuple[int, ...]  # of `boxes`: the fish that are too occluded to be scored
    lighting: str  # a key of `lighting.LIGHTING_CONDITIONS`


def compose_image(assets: CompositeAssets, rng: Generator) -> Composite:
    """Compose a random scene from `assets`. The result depends only on the assets and the state of `rng`."""
    layout = _FISH_LAYOUTS[rng.choice(len(_FISH_LAYOUTS), p=[layout.probability for layout in _FISH_LAYOUTS])]
    median_length = float(np.exp(rng.uniform(*np.log(layout.length_range))))
    is_close_up = median_length > _CLOSE_UP_LENGTH
    has_fish = layout.count_range[1] > 0

    scene = CompositeScene(sample_background(assets, is_close_up, has_fish, rng), rng)
    if rng.random() < _SKY_REFLECTION_PROBABILITY:
        scene.add_sky_reflections()
    if rng.random() < _DEBRIS_PROBABILITY:
        scene.add_debris(assets.litter)

    cluster_center = scene.sample_water_point() if layout.is_clustered else None
    fish_count = int(rng.integers(*layout.count_range, endpoint=True))
    cluster_std = 0.22 * median_length * fish_count**0.5
    max_decoy_count = _MAX_CLOSE_UP_DECOY_COUNT if is_close_up else _MAX_DECOY_COUNT
    object_count = fish_count + rng.integers(0, max_decoy_count, endpoint=True)
    for is_fish in rng.permutation(np.arange(object_count) < fish_count):
        length = median_length * float(np.exp(rng.normal(0, _LOG_LENGTH_STD)))
        if is_fish:
            cutout = _sample_fish(assets, rng)
            scene.add_object(cutout, length, is_fish=True, cluster_center=cluster_center, cluster_std=cluster_std)
        else:
            cutout, is_upright = _sample_decoy(assets, rng)
            scene.add_object(cutout, length * rng.uniform(0.5, 1.1), is_upright=is_upright)

    lighting = str(
        rng.choice(list(LIGHTING_CONDITIONS), p=[condition.probability for condition in LIGHTING_CONDITIONS.values()])
    )
    boxes, occluded_rows = scene.compute_labels()
    return Composite(LIGHTING_CONDITIONS[lighting].apply(scene.image, rng), boxes, occluded_rows, lighting)


def _sample_fish(assets: CompositeAssets, rng: Generator) -> np.ndarray:
    is_rendered = not assets.fish or rng.random() < _RENDERED_FISH_PROBABILITY
    return choose_item(assets.rendered_fish if is_rendered else assets.fish, rng)


def _sample_decoy(assets: CompositeAssets, rng: Generator) -> tuple[np.ndarray, bool]:
    """Return the cut-out of an object that is not a fish, and whether it is upright."""
    quantile = rng.random()
    if quantile < _ISLAND_CUMULATIVE_PROBABILITY and assets.islands:
        return choose_item(assets.islands, rng), rng.random() < _UPRIGHT_ISLAND_PROBABILITY
    if quantile < _PHOTO_PATCH_CUMULATIVE_PROBABILITY:
        return _cut_photo_patch(assets, rng), False
    if quantile < _BIRD_CUMULATIVE_PROBABILITY:
        return choose_item(assets.birds, rng), True
    return choose_item(assets.litter, rng), False


def _cut_photo_patch(assets: CompositeAssets, rng: Generator) -> np.ndarray:
    """Return an irregular cut-out from a photo, so that photographic texture alone does not indicate a fish."""
    image = assets.read_photo(choose_item(assets.photos, rng))
    nominal_width = min(image.shape[:2]) * rng.uniform(0.15, 0.6)
    height = int(nominal_width * rng.uniform(0.25, 0.9)) + 1
    width = int(nominal_width) + 1
    top, left = rng.integers(0, np.maximum(np.subtract(image.shape[:2], (height, width)), 1))
    patch_height = _PHOTO_PATCH_WIDTH * height // width
    patch = cv2.resize(image[top : top + height, left : left + width], (_PHOTO_PATCH_WIDTH, patch_height))

    # The outline is a superellipse with a noisy radius.
    x, y = np.meshgrid(np.linspace(-1, 1, _PHOTO_PATCH_WIDTH), np.linspace(-1, 1, patch_height))
    exponent = rng.uniform(1.5, 6)
    radius = (np.abs(x) ** exponent + np.abs(y) ** exponent) ** (1 / exponent)
    edge_distance = 0.8 - radius + 0.15 * generate_noise(rng, x.shape, 25)
    alpha = (255 * (12 * edge_distance).clip(0, 1)).astype(np.uint8)
    return crop_to_alpha(np.dstack((patch, alpha)))
