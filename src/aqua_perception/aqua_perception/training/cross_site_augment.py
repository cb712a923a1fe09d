"""The stronger augmentation of a run that has negatives or labelled images from other sites."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from aqua_perception.core.box_ops import get_box_centers, get_box_sizes
from aqua_perception.core.image_ops import to_pixel_center_affine
from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.training.augment import CropDataset, DataSource, Tile, sample_rotation_transform
from aqua_perception.training.copy_paste import CutoutPaster
from aqua_perception.training.image_cache import load_cached_image
from aqua_perception.training.photometric import (
    add_jpeg_artifacts,
    draw_random_caption,
    draw_random_dots,
    jitter_colors,
    reduce_resolution,
    sample_hue_matrix,
    simulate_monochrome,
)

_OBJECT_FILL_RANGE = (0.35, 1.05)  # the object's length as a fraction of the tile's shorter side
_MIN_IMAGE_FILL = 0.7  # likewise for the image's shorter side
_MAX_OBJECT_ZOOM = 2.2
_OBJECT_OFFSET_STD = 0.07  # from the tile's centre, as a fraction of its size
_OBJECT_ANGLE_STD = 0.12  # radians from a right angle; boxes become loose at other angles

_LOG_ZOOM_RANGE = (-0.55, 0.35)
_HIGH_LOG_ZOOM_RANGE = (0.35, 1.1)
_HIGH_ZOOM_PROBABILITY = 0.25
_ROTATION_PROBABILITY = 0.6

_PASTE_PROBABILITIES = {DataSource.NEGATIVE: 0.55, DataSource.EXTRA: 0.15, DataSource.MAIN: 0.12}
_MAX_MOSAIC_PASTE_COUNT = 3  # per tile
_MAX_PASTE_COUNT = 6

_HUE_ROTATION_PROBABILITY = 0.35
_MONOCHROME_PROBABILITY = 0.07
_CLOSE_UP_MONOCHROME_PROBABILITY = 0.3
_COLOR_JITTER_PROBABILITY = 0.85
_OWN_WATER_PROBABILITY = 0.5  # that the colour jitter simulates no other water on a tile from another site

_CAPTION_PROBABILITY = 0.1
_MAX_CAPTION_COUNT = 3
_DOTS_PROBABILITY = 0.05
_LOW_RESOLUTION_PROBABILITY = 0.08
_JPEG_PROBABILITY = 0.15
_JPEG_QUALITY_RANGE = (20, 80)


class CrossSiteCropDataset(CropDataset):
    """A `CropDataset` that rotates and zooms other sites' images freely, pastes cut-outs and imitates more cameras.

    Args:
        paster: Pastes the cut-outs. `None` disables copy-paste.
        **options: The arguments of `CropDataset`.
    """

    _MOSAIC_PROBABILITY = 0.55
    _CLOSE_UP_PROBABILITY = 0.17
    _CLOSE_UP_SOURCES = (DataSource.MAIN,)

    def __init__(self, paster: CutoutPaster | None, **options: Any) -> None:
        super().__init__(**options)
        self._paster = paster

    def _render_tile(
        self, image: LabelledImage, tile_size: np.ndarray, is_close_up: bool, rng: np.random.Generator
    ) -> Tile:
        source = self._sources[image]
        is_other_site = source in (DataSource.EXTRA, DataSource.NEGATIVE)
        if is_other_site:
            tile = _sample_rotated_tile(image, tile_size, rng)
            if self._should_change_hues and rng.random() < _HUE_ROTATION_PROBABILITY:
                tile = Tile(cv2.transform(tile.pixels, sample_hue_matrix(rng)), tile.labels)
        else:
            tile = self._sample_tile(image, tile_size, is_close_up, rng)

        if self._paster is not None and not is_close_up and rng.random() < _PASTE_PROBABILITIES.get(source, 0):
            max_count = _MAX_PASTE_COUNT if tile_size.min() == self._crop_size else _MAX_MOSAIC_PASTE_COUNT
            tile = self._paster.paste_cutouts(tile, int(rng.integers(1, max_count + 1)), rng)
        return Tile(self._vary_colors(tile.pixels, is_close_up, is_other_site, rng), tile.labels)

    def _vary_colors(
        self, pixels: np.ndarray, is_close_up: bool, is_other_site: bool, rng: np.random.Generator
    ) -> np.ndarray:
        monochrome_probability = _CLOSE_UP_MONOCHROME_PROBABILITY if is_close_up else _MONOCHROME_PROBABILITY
        if self._should_change_hues and rng.random() < monochrome_probability:
            pixels = simulate_monochrome(pixels, rng)
        if rng.random() < _COLOR_JITTER_PROBABILITY:
            should_keep_water = is_other_site and rng.random() < _OWN_WATER_PROBABILITY
            pixels = jitter_colors(pixels, self._should_change_hues, self._is_surface or should_keep_water, rng)
        return pixels

    def _add_camera_artifacts(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if rng.random() < _CAPTION_PROBABILITY:
            for _ in range(rng.integers(1, _MAX_CAPTION_COUNT + 1)):
                draw_random_caption(pixels, rng)
        if rng.random() < _DOTS_PROBABILITY:
            draw_random_dots(pixels, rng)
        if rng.random() < _LOW_RESOLUTION_PROBABILITY:
            pixels = reduce_resolution(pixels, rng)
        if rng.random() < _JPEG_PROBABILITY:
            pixels = add_jpeg_artifacts(pixels, int(rng.integers(*_JPEG_QUALITY_RANGE)))
        return pixels


def _sample_rotated_tile(image: LabelledImage, tile_size: np.ndarray, rng: np.random.Generator) -> Tile:
    """Return a rotated and zoomed region of `image`: a close-up of an object if it has one."""
    has_objects = len(image.boxes) > 0
    sample_view = _sample_object_view if has_objects else _sample_background_view
    linear, image_point = sample_view(image, tile_size, rng)
    translation = tile_size / 2 - linear @ image_point
    matrix = to_pixel_center_affine(np.column_stack((linear, translation)))
    border_mode = cv2.BORDER_REPLICATE if has_objects else cv2.BORDER_REFLECT  # a reflected object would have no box
    pixels = cv2.warpAffine(load_cached_image(image), matrix, tile_size.tolist(), borderMode=border_mode)

    # Each box is that of its inscribed ellipse, which is tighter than that of its corners.
    centers = get_box_centers(image.boxes) @ linear.T + translation
    half_sizes = np.sqrt((get_box_sizes(image.boxes) / 2) ** 2 @ (linear**2).T)
    return Tile(pixels, replace(image, boxes=np.hstack((centers - half_sizes, centers + half_sizes))))


def _sample_object_view(
    image: LabelledImage, tile_size: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a (2, 2) transform from image to tile, and the point of the image that is the tile's centre."""
    box = image.boxes[rng.integers(len(image.boxes))]
    zoom = rng.uniform(*_OBJECT_FILL_RANGE) * tile_size.min() / get_box_sizes(box).max()
    zoom = min(_MAX_OBJECT_ZOOM, max(zoom, _MIN_IMAGE_FILL * tile_size.min() / min(image.size)))
    image_point = get_box_centers(box) + rng.normal(0, _OBJECT_OFFSET_STD, 2) * tile_size / zoom
    angle = rng.integers(4) * np.pi / 2 + rng.normal(0, _OBJECT_ANGLE_STD)
    return sample_rotation_transform(zoom, angle, rng), image_point


def _sample_background_view(
    image: LabelledImage, tile_size: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Like `_sample_object_view`, for an image without boxes."""
    log_zoom_range = _HIGH_LOG_ZOOM_RANGE if rng.random() < _HIGH_ZOOM_PROBABILITY else _LOG_ZOOM_RANGE
    zoom = np.exp(rng.uniform(*log_zoom_range))
    image_size = np.array(image.size)
    margin = np.minimum(tile_size / zoom, image_size) / 2
    image_point = rng.uniform(margin, image_size - margin)
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < _ROTATION_PROBABILITY else 0
    return sample_rotation_transform(zoom, angle, rng), image_point
