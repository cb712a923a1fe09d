"""Sampling and geometric augmentation of training crops: mosaics, close-ups, scaling and flips."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset, get_worker_info

from aqua_perception.core.box_ops import clip_boxes, get_box_centers, get_box_sizes
from aqua_perception.core.image_ops import get_image_size, to_pixel_center_affine
from aqua_perception.datasets.dataset import LabelledImage, count_boxes
from aqua_perception.detection.backend import PADDING_VALUE
from aqua_perception.training.image_cache import load_cached_image
from aqua_perception.training.photometric import draw_random_caption, jitter_colors, simulate_close_range_lighting

WEIGHT_STRIDE = 8  # pixels per cell of the loss weights

_NEGATIVE_LOSS_WEIGHT = 2  # a negative is certain to be background, whereas labelled images have missing boxes
_MOSAIC_CENTER_RANGE = (0.3, 0.7)  # as a fraction of the crop size
_CAPTION_PROBABILITY = 0.08
_MIN_VISIBLE_FRACTION = 0.4  # a box with less of its area in the tile is neither a target nor background
_MIN_TARGET_SIDE_PIXELS = 4

_OBJECT_FOCUS_PROBABILITY = 0.7  # that a tile is positioned on an object instead of at random
_FOCUS_MARGIN_FRACTION = 0.4  # of the object's length, between its centre and the tile's edge
_LOG_ZOOM_RANGE = (-0.4, 0.35)
_LOG_STRETCH_RANGE = (-0.12, 0.12)
_FLIP_PROBABILITIES = (0.5, 0.15)  # horizontal, vertical
_TRANSPOSE_PROBABILITY = 0.15
_ROTATED_LOG_STRETCH_RANGE = (-0.2, 0.2)

_CLOSE_UP_FILL_RANGE = (0.4, 0.95)  # the object's length as a fraction of the crop size
_MAX_CLOSE_UP_ZOOM = 3.5
_MIN_CLOSE_UP_LENGTH_PIXELS = 64  # a smaller object has too little detail to enlarge
_MIN_CLOSE_UP_WIDTH_PIXELS = 8
_MAX_WEIGHTED_LENGTH_PIXELS = 3 * _MIN_CLOSE_UP_LENGTH_PIXELS
_SHARPNESS_PATCH_SIZE = (48, 48)
_DETAIL_STD_RANGE = (5, 10)  # grey levels of high-frequency texture in a blurred and in a sharp object


class DataSource(str, Enum):
    """The origin of a training image or of a cut-out."""

    MAIN = "main"  # the data set that is also validated on
    EXTRA = "extra"  # labelled images from other sites
    NEGATIVE = "negative"  # images without an object of any class
    RENDERED = "rendered"


class SamplePool(NamedTuple):
    """Cached images (see `image_cache`) and the relative frequency with which tiles are drawn from them."""

    images: Sequence[LabelledImage]
    weight: float
    source: DataSource = DataSource.MAIN


class Tile(NamedTuple):
    """A part of a crop that shows one image."""

    pixels: np.ndarray  # (H, W, 3) uint8 BGR
    labels: LabelledImage  # the boxes are in the tile's pixels, and are not clipped


class TrainingCrop(NamedTuple):
    """One training sample of S by S pixels."""

    pixels: np.ndarray  # (S, S, 3) uint8 BGR
    targets: np.ndarray  # (L, 5) class id and xyxy in pixels
    loss_weights: np.ndarray  # (classes, S / 8, S / 8) uint8; 0 where an object may have no target


class CropDataset(IterableDataset):
    """An infinite, seeded stream of augmented batches. Rare classes are oversampled.

    A batch is the pixels (N, S, S, 3), targets (L, 6) and loss weights (N, classes, S / 8, S / 8) of N crops, as
    in `TrainingCrop`; a target row starts with the index of its crop. Images are read from disk for every tile, so
    the pools may be larger than memory.

    Args:
        pools: The images to sample from.
        class_count: The number of classes.
        crop_size: The side S of a crop, in pixels.
        batch_size: The number N of crops per batch.
        seed: The seed of the stream. Each `DataLoader` worker appends its id.
        should_use_mosaic: Whether a crop may consist of four tiles.
        should_change_hues: Whether to change the hues of objects occasionally, so that the network does not rely
            on colour alone. Unsuitable for classes that differ only in colour.
        is_surface: Whether the camera is above water, which disables the underwater colour and lighting effects.
    """

    _MOSAIC_PROBABILITY = 0.6
    _CLOSE_UP_PROBABILITY = 0.4  # among the crops that are not drawn as mosaics
    _CLOSE_UP_SOURCES: tuple[DataSource, ...] = (DataSource.MAIN, DataSource.RENDERED)

    def __init__(
        self,
        pools: Sequence[SamplePool],
        class_count: int,
        crop_size: int,
        batch_size: int,
        seed: Sequence[int],
        *,
        should_use_mosaic: bool = True,
        should_change_hues: bool = False,
        is_surface: bool = False,
    ) -> None:
        self._class_count = class_count
        self._crop_size = crop_size
        self._batch_size = batch_size
        self._seed = seed
        self._should_use_mosaic = should_use_mosaic
        self._should_change_hues = should_change_hues
        self._is_surface = is_surface
        self._images = [image for pool in pools for image in pool.images]
        self._sources = {image: pool.source for pool in pools for image in pool.images}

        box_counts = count_boxes(self._images, class_count)
        self._class_weights = np.sqrt(box_counts.max() / box_counts.clip(min=1))
        image_weights = np.concatenate([self._compute_image_weights(pool) for pool in pools])
        self._cumulative_weights = image_weights.cumsum()
        self._close_up_box_weights = {image.path: self._compute_close_up_weights(image) for image in self._images}
        close_up_image_weights = [self._close_up_box_weights[image.path].sum() for image in self._images]
        self._cumulative_close_up_weights = np.cumsum(image_weights * close_up_image_weights)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        worker_info = get_worker_info()
        worker_id = worker_info.id if worker_info else 0
        rng = np.random.default_rng((*self._seed, worker_id))
        while True:
            yield _collate_crops([self.sample_crop(rng) for _ in range(self._batch_size)])

    def sample_crop(self, rng: np.random.Generator) -> TrainingCrop:
        """Return one augmented crop."""
        pixels = np.empty((self._crop_size, self._crop_size, 3), np.uint8)
        cell_count = self._crop_size // WEIGHT_STRIDE
        loss_weights = np.ones((self._class_count, cell_count, cell_count), np.uint8)
        regions, is_close_up = self._sample_layout(rng)
        targets = []
        for region in regions:
            left, top, right, bottom = region
            image = self._sample_image(is_close_up, rng)
            tile = self._render_tile(image, np.array((right - left, bottom - top)), is_close_up, rng)
            pixels[top:bottom, left:right] = tile.pixels
            tile_targets, ignored_rows = _build_tile_targets(tile.labels, region)
            targets.append(tile_targets)
            if self._sources[image] is DataSource.NEGATIVE:
                _fill_cells(loss_weights, region, _NEGATIVE_LOSS_WEIGHT)
                for pasted_box in tile_targets[:, 1:]:
                    _fill_cells(loss_weights, pasted_box, 1)
            for class_id, *box in ignored_rows:
                _fill_cells(loss_weights[int(class_id)], box, 0)
        return TrainingCrop(self._add_camera_artifacts(pixels, rng), np.concatenate(targets), loss_weights)

    def _compute_image_weights(self, pool: SamplePool) -> np.ndarray:
        """Distribute a pool's weight over its images, in proportion to the weight of their rarest class."""
        weights = np.array([self._class_weights[image.class_ids].max(initial=1) for image in pool.images])
        return pool.weight * weights / weights.sum()

    def _compute_close_up_weights(self, image: LabelledImage) -> np.ndarray:
        """Return a weight per box that favours large, sharp objects. Enlarged blur would train false positives."""
        box_sizes = get_box_sizes(image.boxes)
        lengths = box_sizes.max(axis=1)
        is_large = (lengths >= _MIN_CLOSE_UP_LENGTH_PIXELS) & (box_sizes.min(axis=1) >= _MIN_CLOSE_UP_WIDTH_PIXELS)
        sharpness = np.zeros(len(lengths))
        for box_index in np.flatnonzero(is_large & (self._sources[image] in self._CLOSE_UP_SOURCES)):
            detail = measure_detail(load_cached_image(image), image.boxes[box_index])
            sharpness[box_index] = np.interp(detail, _DETAIL_STD_RANGE, (0, 1))
        return sharpness * lengths.clip(max=_MAX_WEIGHTED_LENGTH_PIXELS) * self._class_weights[image.class_ids]

    def _sample_layout(self, rng: np.random.Generator) -> tuple[list[tuple[int, int, int, int]], bool]:
        """Return the xyxy region of each tile of a crop, and whether the crop is a close-up."""
        size = self._crop_size
        whole_crop = [(0, 0, size, size)]
        if rng.random() >= self._MOSAIC_PROBABILITY:
            is_close_up = rng.random() < self._CLOSE_UP_PROBABILITY and self._cumulative_close_up_weights[-1] > 0
            return whole_crop, is_close_up
        if not self._should_use_mosaic:
            return whole_crop, False
        center_cell = (rng.uniform(*_MOSAIC_CENTER_RANGE, 2) * size / WEIGHT_STRIDE).astype(int)
        x, y = center_cell * WEIGHT_STRIDE
        return [(0, 0, x, y), (x, 0, size, y), (0, y, x, size), (x, y, size, size)], False

    def _sample_image(self, is_close_up: bool, rng: np.random.Generator) -> LabelledImage:
        cumulative_weights = self._cumulative_close_up_weights if is_close_up else self._cumulative_weights
        return self._images[np.searchsorted(cumulative_weights, rng.random() * cumulative_weights[-1], side="right")]

    def _render_tile(
        self, image: LabelledImage, tile_size: np.ndarray, is_close_up: bool, rng: np.random.Generator
    ) -> Tile:
        """Return a tile of `image` with geometric and photometric augmentation."""
        pixels, labels = self._sample_tile(image, tile_size, is_close_up, rng)
        return Tile(jitter_colors(pixels, self._should_change_hues, self._is_surface, rng), labels)

    def _add_camera_artifacts(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a crop's pixels, which may be modified in place, with effects that span all of its tiles."""
        if rng.random() < _CAPTION_PROBABILITY:
            draw_random_caption(pixels, rng)
        return pixels

    def _sample_tile(
        self, image: LabelledImage, tile_size: np.ndarray, is_close_up: bool, rng: np.random.Generator
    ) -> Tile:
        """Return a randomly scaled and flipped region of `image`."""
        pixels = load_cached_image(image)
        image_size = np.array(get_image_size(pixels))
        zoom = np.exp(rng.uniform(*_LOG_ZOOM_RANGE))
        # The warp maps `image_point` to `tile_point`.
        image_point = rng.random(2) * image_size
        tile_point = tile_size / 2
        if len(image.boxes) and (is_close_up or rng.random() < _OBJECT_FOCUS_PROBABILITY):
            box = self._sample_box(image, is_close_up, rng)
            box_length = get_box_sizes(box).max()
            if is_close_up:
                zoom = min(_MAX_CLOSE_UP_ZOOM, rng.uniform(*_CLOSE_UP_FILL_RANGE) * self._crop_size / box_length)
            margin = np.minimum(box_length * zoom * _FOCUS_MARGIN_FRACTION, tile_size / 2)
            image_point = get_box_centers(box)
            tile_point = rng.uniform(margin, tile_size - margin)

        linear = _sample_linear_transform(zoom, rng)
        # Keep the tile inside the image where possible, so that no computation is spent on padding.
        far_corner = linear @ image_size
        translation_limits = np.sort((tile_size - far_corner.clip(min=0), -far_corner.clip(max=0)), axis=0)
        translation = (tile_point - linear @ image_point).clip(*translation_limits)
        matrix = to_pixel_center_affine(np.column_stack((linear, translation)))
        tile = cv2.warpAffine(pixels, matrix, tile_size.tolist(), borderValue=[PADDING_VALUE] * 3)
        if is_close_up and not self._is_surface:
            tile = simulate_close_range_lighting(tile, rng)
        corner_points = image.boxes.reshape(-1, 2, 2) @ linear.T + translation
        return Tile(tile, replace(image, boxes=np.sort(corner_points, axis=1).reshape(-1, 4)))

    def _sample_box(self, image: LabelledImage, is_close_up: bool, rng: np.random.Generator) -> np.ndarray:
        weights = self._close_up_box_weights[image.path] if is_close_up else self._class_weights[image.class_ids] ** 2
        return image.boxes[rng.choice(len(weights), p=weights / weights.sum())]


def sample_rotation_transform(zoom: float, angle: float, rng: np.random.Generator) -> np.ndarray:
    """Return a (2, 2) matrix that randomly stretches and mirrors, rotates by `angle` radians and scales by `zoom`."""
    stretch = np.exp(rng.uniform(*_ROTATED_LOG_STRETCH_RANGE))
    sign = -1 if rng.random() < 0.5 else 1
    cos = np.cos(angle)
    sin = np.sin(angle)
    return zoom * np.array(((cos, -sin), (sin, cos))) * (sign * stretch, 1 / stretch)


def _sample_linear_transform(zoom: float, rng: np.random.Generator) -> np.ndarray:
    """Return a (2, 2) matrix that scales by `zoom` and randomly stretches, flips and transposes."""
    stretch = np.exp(rng.uniform(*_LOG_STRETCH_RANGE))
    signs = np.where(rng.random(2) < _FLIP_PROBABILITIES, -1, 1)
    linear = np.diag(zoom * np.array((stretch, 1 / stretch)) * signs)
    if rng.random() < _TRANSPOSE_PROBABILITY:
        return linear[::-1]  # unlike an arbitrary rotation, swapping the axes keeps boxes tight
    return linear


def measure_detail(pixels: np.ndarray, box: np.ndarray) -> float:
    """Return the standard deviation, in grey levels, of the high frequencies in the green channel of an xyxy box."""
    left, top, right, bottom = box.clip(min=0).astype(int)
    green = pixels[top:bottom, left:right, 1]
    patch = cv2.resize(green, _SHARPNESS_PATCH_SIZE, interpolation=cv2.INTER_AREA).astype(np.float32)
    detail = patch - cv2.blur(patch, (5, 5))
    return float(detail.std())


def _build_tile_targets(
    labels: LabelledImage, region: tuple[int, int, int, int]
) -> tuple[np.ndarray, list[Sequence[float]]]:
    """Return the targets of a tile and the regions that the loss ignores, as rows of class id and xyxy in the crop.

    Args:
        labels: The labels of the tile.
        region: The xyxy position of the tile in the crop.
    """
    left, top, right, bottom = region
    clipped_boxes = clip_boxes(labels.boxes, (right - left, bottom - top))
    clipped_sizes = get_box_sizes(clipped_boxes)
    visible_fractions = clipped_sizes.prod(axis=1) / get_box_sizes(labels.boxes).prod(axis=1).clip(min=1)
    is_target = labels.is_not_crowd & (visible_fractions >= _MIN_VISIBLE_FRACTION)
    is_target &= clipped_sizes.min(axis=1) >= _MIN_TARGET_SIDE_PIXELS
    rows = np.column_stack((labels.class_ids, clipped_boxes + np.array((left, top, left, top))))
    ignored_rows: list[Sequence[float]] = [(class_id, *region) for class_id in labels.non_exhaustive_class_ids]
    ignored_rows.extend(rows[~is_target & (visible_fractions > 0)])
    return rows[is_target], ignored_rows


def _fill_cells(loss_weights: np.ndarray, box: Sequence[float], weight: int) -> None:
    """Set the cells of `loss_weights` (..., S / 8, S / 8) that an xyxy box in a crop's pixels covers."""
    left, top, right, bottom = [round(coordinate / WEIGHT_STRIDE) for coordinate in box]
    loss_weights[..., top:bottom, left:right] = weight


def _collate_crops(crops: Sequence[TrainingCrop]) -> tuple[Tensor, Tensor, Tensor]:
    pixels = np.stack([crop.pixels for crop in crops])
    targets = np.concatenate([np.insert(crop.targets, 0, index, axis=1) for index, crop in enumerate(crops)])
    loss_weights = np.stack([crop.loss_weights for crop in crops])
    return torch.from_numpy(pixels), torch.from_numpy(targets.astype(np.float32)), torch.from_numpy(loss_weights)
