"""Builds the pools of cached images from which training crops are sampled."""

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aqua_perception.core.frame import Frame
from aqua_perception.core.image_ops import Size
from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.errors import AquaError
from aqua_perception.media.image_io import read_image
from aqua_perception.pipeline.preprocessing import Preprocessor
from aqua_perception.training.augment import DataSource, SamplePool
from aqua_perception.training.balance import BalancingWindow, select_balancing_windows
from aqua_perception.training.image_cache import cache_image, count_pixel_bytes, scale_labels
from aqua_perception.training.settings import TrainingImages, TrainingSettings
from aqua_perception.training.synthetic_data import create_pasted_images, create_rendered_images
from aqua_perception.training.training_data import TrainingData
from aqua_perception.utils.concurrency import map_ordered

_log = logging.getLogger(__name__)
_POOL_WEIGHTS = {"raw": 0.44, "restored": 0.48, "rendered": 0.05, "pasted": 0.03}
# These weights are relative to the total of the main data set's `raw` and `restored` pools.
_NEGATIVE_WEIGHT_RATIO = 0.36
_EXTRA_WEIGHT_RATIO = 0.083  # for each data set
_MAX_OVERSAMPLING = 10  # relative to an image of the main data set; a handful of images would be memorised

_RENDERED_DIVE_COUNT = 50
_COPY_PASTE_DIVE_COUNT = 120
_PASTED_IMAGE_COUNT = 600
_MIN_SHARD_IMAGE_COUNT = 50  # with fewer images per process, every process uses all images

_ImageOrWindow = LabelledImage | BalancingWindow


class _ImageGroup(NamedTuple):
    """The images of one data set that this process trains on."""

    sources: Sequence[_ImageOrWindow]
    data_source: DataSource
    file_prefix: str
    weight_ratio: float


def prepare_sample_pools(
    data: TrainingData, settings: TrainingSettings, input_size: Size, cache_directory: Path, shard: slice = slice(None)
) -> list[SamplePool]:
    """Balance, preprocess and cache the training images, and add synthetic ones if `settings.seabed` is set.

    Args:
        data: The images, at full resolution.
        settings: Selects the pools.
        input_size: The network's input width and height.
        cache_directory: Receives the `.npy` files. Files from an interrupted run are reused.
        shard: Selects this process's images from each data set that is large enough to divide.

    Raises:
        AquaError: If the disk is too full.
    """
    preprocessors = [
        Preprocessor(detect_on, settings.surface)
        for detect_on in ("raw", "restored")
        if settings.pictures in (detect_on, TrainingImages.both)
    ]
    images = _select_shard(data.train_images, shard)
    windows = select_balancing_windows(images, len(data.classes), settings.seed) if settings.balance else []
    groups = [_ImageGroup([*images, *windows], DataSource.MAIN, "", 1), *_group_other_sites(data, shard)]
    sources = [source for group in groups for source in group.sources]
    pool_bytes = sum(count_pixel_bytes(scale_labels(_get_labels(source), input_size)) for source in sources)
    _require_disk_space(cache_directory, len(preprocessors) * pool_bytes)
    if settings.balance:
        _log.info("preparing %d images and %d balancing windows", len(sources) - len(windows), len(windows))
    else:
        _log.info("preparing %d images", len(sources))

    pools = [
        SamplePool(cached_images, group.weight_ratio * _POOL_WEIGHTS[name], group.data_source)
        for group in groups
        for name, cached_images in _cache_group(group, preprocessors, input_size, cache_directory).items()
    ]
    if settings.seabed:
        pools += _create_synthetic_pools(data, pools, input_size, cache_directory)
    return pools


def _select_shard(images: list[LabelledImage], shard: slice) -> list[LabelledImage]:
    return images[shard] if len(images) >= _MIN_SHARD_IMAGE_COUNT * (shard.step or 1) else images


def _group_other_sites(data: TrainingData, shard: slice) -> list[_ImageGroup]:
    def create_group(images: list[LabelledImage], source: DataSource, prefix: str, ratio: float) -> _ImageGroup:
        max_ratio = _MAX_OVERSAMPLING * len(images) / len(data.train_images)
        return _ImageGroup(_select_shard(images, shard), source, prefix, min(ratio, max_ratio))

    groups = [
        create_group(images, DataSource.EXTRA, f"extra{index}-", _EXTRA_WEIGHT_RATIO)
        for index, images in enumerate(data.extra_image_sets)
    ]
    if data.train_negatives:
        groups.append(create_group(data.train_negatives, DataSource.NEGATIVE, "negative-", _NEGATIVE_WEIGHT_RATIO))
    return groups


def _create_synthetic_pools(
    data: TrainingData, real_pools: Sequence[SamplePool], input_size: Size, cache_directory: Path
) -> list[SamplePool]:
    pools = []
    has_copy_paste = bool(data.train_negatives)
    if not has_copy_paste:  # which would paste rendered animals itself
        backgrounds = [image for pool in real_pools if pool.source is DataSource.MAIN for image in pool.images]
        pasted_images = create_pasted_images(backgrounds, _PASTED_IMAGE_COUNT, data.classes, cache_directory)
        pools.append(SamplePool(pasted_images, _POOL_WEIGHTS["pasted"]))
    dive_count = _COPY_PASTE_DIVE_COUNT if has_copy_paste else _RENDERED_DIVE_COUNT
    _log.info("rendering %d dives", dive_count)
    rendered_images = create_rendered_images(dive_count, data.classes, input_size, cache_directory)
    return [*pools, SamplePool(rendered_images, _POOL_WEIGHTS["rendered"], DataSource.RENDERED)]


def _cache_group(
    group: _ImageGroup, preprocessors: Sequence[Preprocessor], input_size: Size, cache_directory: Path
) -> dict[str, list[LabelledImage]]:
    """Cache every source with every preprocessor, in parallel. Returns the cached images by `detect_on` value."""
    sources = group.sources

    def cache_source(index: int) -> dict[str, LabelledImage]:
        get_pixels = cache(partial(_read_pixels, sources[index]))  # decodes at most once, and only on a cache miss
        cached_images = {}
        for preprocessor in preprocessors:
            name = preprocessor.detect_on
            image = replace(
                _get_labels(sources[index]), path=cache_directory / f"{group.file_prefix}{name}-{index}.npy"
            )
            cached_images[name] = cache_image(image, input_size, partial(_create_frame, preprocessor, get_pixels))
        return cached_images

    pools: dict[str, list[LabelledImage]] = {preprocessor.detect_on: [] for preprocessor in preprocessors}
    for cached_images in map_ordered(cache_source, range(len(sources))):
        for name, image in cached_images.items():
            pools[name].append(image)
    return pools


def _get_labels(source: _ImageOrWindow) -> LabelledImage:
    return source.image if isinstance(source, BalancingWindow) else source


def _read_pixels(source: _ImageOrWindow) -> np.ndarray:
    if isinstance(source, BalancingWindow):
        return source.extract_pixels(read_image(source.image.path))
    return read_image(source.path)


def _create_frame(preprocessor: Preprocessor, get_pixels: Callable[[], np.ndarray]) -> Frame:
    return preprocessor.process_image(get_pixels())


def _require_disk_space(cache_directory: Path, required_bytes: int) -> None:
    cache_directory.mkdir(parents=True, exist_ok=True)
    cached_bytes = sum(path.stat().st_size for path in cache_directory.iterdir())
    available_bytes = shutil.disk_usage(cache_directory).free + cached_bytes
    if required_bytes > available_bytes:
        raise AquaError(
            f"the cached training images need {required_bytes / 1e9:.1f} GB in '{cache_directory.parent}', "
            f"but only {available_bytes / 1e9:.1f} GB are free"
        )
