"""Samples and augments the background of a composite."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from aqua_perception.core.image_ops import get_image_size
from aqua_perception.simulation.pond.assets import CompositeAssets
from aqua_perception.simulation.pond.sampling import choose_item
from aqua_perception.simulation.pond.water import BANK_HEIGHT_FRACTION, Water, sample_water_color

COMPOSITE_SIZE = (640, 360)
_RENDERED_WATER_PROBABILITY = 0.08
_AUGMENTATION_PROBABILITY = 0.3
_RECOLOR_PROBABILITY = 0.4
_FLIP_PROBABILITY = 0.5

# Relative to the widest crop of a photo.
_MAX_ZOOM = 1.6
_MAX_CLOSE_UP_ZOOM = 3

# A background for fish is the crop with the most water out of this many.
_CANDIDATE_CROP_COUNT = 2
_CLOSE_UP_CANDIDATE_CROP_COUNT = 6


class Background(NamedTuple):
    """An image of `COMPOSITE_SIZE` on which objects can be placed."""

    image: np.ndarray  # (H, W, 3) uint8 BGR
    water_mask: np.ndarray  # (H, W) uint8, 1 on water and 0 elsewhere
    scale: float  # image pixels per pixel of the source photo


def sample_background(assets: CompositeAssets, is_close_up: bool, has_fish: bool, rng: Generator) -> Background:
    """Return an augmented crop of a random photo or, occasionally, rendered water.

    Args:
        assets: Provides the photos.
        is_close_up: Whether the objects will be large, which allows a tighter crop.
        has_fish: Whether to prefer a crop with much water.
        rng: The random number generator.
    """
    if rng.random() < _RENDERED_WATER_PROBABILITY:
        return _render_background(rng)

    max_zoom = _MAX_CLOSE_UP_ZOOM if is_close_up else _MAX_ZOOM
    if not has_fish:
        candidate_count = 1
    elif is_close_up:
        candidate_count = _CLOSE_UP_CANDIDATE_CROP_COUNT
    else:
        candidate_count = _CANDIDATE_CROP_COUNT
    image, water_mask, scale = _crop_random_photo(assets, max_zoom, candidate_count, rng)

    if rng.random() < _AUGMENTATION_PROBABILITY:
        image, water_mask = _augment_background(image, water_mask, rng)
    if water_mask.any() and rng.random() < _RECOLOR_PROBABILITY:
        image = _recolor_water(image, water_mask, rng)
    if rng.random() < _FLIP_PROBABILITY:
        image = cv2.flip(image, 1)
        water_mask = cv2.flip(water_mask, 1)
    return Background(image, water_mask, scale)


def _render_background(rng: Generator) -> Background:
    width, height = COMPOSITE_SIZE
    water_mask = np.ones((height, width), np.uint8)
    water_mask[: round(BANK_HEIGHT_FRACTION * height)] = 0
    water = Water(rng, COMPOSITE_SIZE)
    return Background(water.render_frame(time=rng.uniform(0, 9)), water_mask, scale=1)


def _crop_random_photo(assets: CompositeAssets, max_zoom: float, candidate_count: int, rng: Generator) -> Background:
    """Return the crop with the most water out of `candidate_count` random crops of one photo at one scale."""
    photo = choose_item(assets.photos, rng)
    image = assets.read_photo(photo)
    photo_size = np.array(get_image_size(image))
    min_scale = float(np.max(COMPOSITE_SIZE / photo_size))
    max_scale = max(1, min_scale * max_zoom)
    scale = float(np.exp(rng.uniform(np.log(min_scale), np.log(max_scale))))
    crop_size = (np.array(COMPOSITE_SIZE) / scale).clip(1, photo_size).astype(int)

    mask_size = get_image_size(photo.water_mask)
    origins = rng.integers(0, photo_size - crop_size + 1, (candidate_count, 2))
    mask_crops = []
    for origin in origins:
        mask_left, mask_top = (origin * mask_size / photo_size).astype(int)
        mask_right, mask_bottom = ((origin + crop_size) * mask_size / photo_size).astype(int)
        mask_crops.append(photo.water_mask[mask_top : mask_bottom + 1, mask_left : mask_right + 1])
    best_index = np.argmax([mask_crop.mean() for mask_crop in mask_crops])

    left, top = origins[best_index]
    right, bottom = origins[best_index] + crop_size
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    crop = cv2.resize(image[top:bottom, left:right], COMPOSITE_SIZE, interpolation=interpolation)
    return Background(crop, cv2.resize(mask_crops[best_index], COMPOSITE_SIZE), scale)


def _augment_background(image: np.ndarray, water_mask: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rotate a background and usually invert its luminance, which yields many pale negatives from few photos."""
    center = np.divide(COMPOSITE_SIZE, 2).tolist()
    rotation = cv2.getRotationMatrix2D(center, angle=rng.normal(0, 40), scale=1)
    image = cv2.warpAffine(image, rotation, COMPOSITE_SIZE, borderMode=cv2.BORDER_REFLECT)
    water_mask = cv2.warpAffine(water_mask, rotation, COMPOSITE_SIZE, borderMode=cv2.BORDER_REFLECT)

    luminance_projection = np.full((3, 3), 1 / 3)
    chroma_projection = np.eye(3) - luminance_projection
    luminance_sign = rng.choice((-1, -1, 1))
    contrast = rng.uniform(0.9, 1.7)
    saturation = rng.uniform(0.2, 1)
    color_matrix = contrast * (luminance_sign * luminance_projection + saturation * chroma_projection)
    target_mean = rng.uniform(70, 140)
    offset = target_mean - (color_matrix @ cv2.mean(image)[:3]).mean()
    return cv2.transform(image, np.column_stack((color_matrix, np.full(3, offset)))), water_mask


def _recolor_water(image: np.ndarray, water_mask: np.ndarray, rng: Generator) -> np.ndarray:
    """Give the water the colour of a fish pond. The water in most photos is bluer and brighter."""
    desaturation_matrix = 0.3 * np.eye(3) + 0.7 / 3
    mean_color = desaturation_matrix @ cv2.mean(image, water_mask)[:3]
    gains = sample_water_color(rng) / np.maximum(mean_color, 40)  # the floor limits the gain on dark water
    recolored_image = cv2.transform(image, gains[:, None] * desaturation_matrix)
    feathered_mask = cv2.blur(water_mask.astype(np.float32), (25, 25))
    return cv2.blendLinear(recolored_image, image, feathered_mask, 1 - feathered_mask)
