"""Loads the inputs of the compositor: photos of water, fish cut-outs and decoys."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from aqua_perception.core.image_ops import Size, fit_size, get_image_size
from aqua_perception.errors import AquaError
from aqua_perception.media.image_io import read_image
from aqua_perception.media.listing import list_media
from aqua_perception.simulation.pond.birds import BIRD_RENDERERS
from aqua_perception.simulation.pond.cutouts import CutoutRenderer, crop_to_alpha
from aqua_perception.simulation.pond.fish import render_fish
from aqua_perception.simulation.pond.litter import LITTER_RENDERERS
from aqua_perception.simulation.pond.water_mask import estimate_water_mask, extract_islands
from aqua_perception.utils.concurrency import map_ordered

_log = logging.getLogger(__name__)
COMPOSITE_SPLITS = ("train", "val")  # a split's index is part of its seeds
_VALIDATION_FRACTION = 0.2
_MAX_MASK_SIZE = (640, 640)
_MAX_LOG_ASPECT_RATIO_ERROR = 0.03  # between a mask and its photo
_CUTOUT_CANVAS_SIZE = (512, 512)
_CUTOUT_MARGIN_RATIO = 1.1  # minimum ratio of the canvas's side to the fish's length
_MIN_OPAQUE_ALPHA = 128
_PHOTO_CACHE_BYTES = 1 << 30
_RENDERED_CUTOUT_COUNT = 200  # each of fish, birds and litter


@dataclass(frozen=True)
class BackgroundPhoto:
    """A photo of water, without its pixels."""

    path: Path
    water_mask: np.ndarray  # uint8, 1 on water and 0 elsewhere, at a reduced resolution
    islands: list[np.ndarray]  # cut-outs of the objects that a user's mask shows in the water
    decoded_bytes: int


class CompositeAssets:
    """The assets of one split. Every cut-out is an (H, W, 4) uint8 BGRA image.

    Attributes:
        photos: The background photos.
        fish: The user's fish cut-outs; may be empty.
        islands: The cut-outs of objects in the photos; may be empty.
        rendered_fish: Procedural fish cut-outs.
        birds: Procedural cut-outs of upright decoys.
        litter: Procedural cut-outs of flat decoys.
    """

    def __init__(self, photos: Sequence[BackgroundPhoto], fish: Sequence[np.ndarray], rng: Generator) -> None:
        self.photos = photos
        self.fish = fish
        self.islands = [island for photo in photos for island in photo.islands]
        self.rendered_fish = _render_cutouts((render_fish,), rng)
        self.birds = _render_cutouts(BIRD_RENDERERS, rng)
        self.litter = _render_cutouts(LITTER_RENDERERS, rng)
        cache_size = _PHOTO_CACHE_BYTES // max(photo.decoded_bytes for photo in photos)
        self._read_cached_image = lru_cache(cache_size)(read_image)

    def read_photo(self, photo: BackgroundPhoto) -> np.ndarray:
        """Return a photo's (H, W, 3) uint8 BGR pixels. The array is cached and must not be modified."""
        return self._read_cached_image(photo.path)


def load_assets(
    photo_directory: Path,
    mask_directory: Path | None,
    fish_directory: Path | None,
    seed: int,
    is_excluded_directory: Callable[[Path], bool] | None = None,
) -> dict[str, CompositeAssets]:
    """Read and validate the assets, and divide them into disjoint splits.

    Args:
        photo_directory: Photos of water without dead fish.
        mask_directory: Masks that are white on water, with the file stems of their photos. The water in a photo
            without a mask is estimated.
        fish_directory: Images of fish on a transparent background. If None, only procedural fish are used.
        seed: Seeds the procedural cut-outs.
        is_excluded_directory: Returns true for a subdirectory that holds no assets.

    Returns:
        The assets of each of `COMPOSITE_SPLITS`.

    Raises:
        AquaError: If a directory is missing or has too few images, if an image, mask or cut-out is invalid, or if
            no photo of a split shows water.
    """
    optional_directories = {"photos": photo_directory, "masks": mask_directory, "fish": fish_directory}
    directories = {name: directory for name, directory in optional_directories.items() if directory is not None}
    paths = _list_asset_images(directories, is_excluded_directory)
    photo_splits = _split_paths(paths["photos"], photo_directory)
    fish_splits = _split_paths(paths["fish"], fish_directory) if fish_directory else ([], [])
    mask_paths = (
        _match_masks(paths["photos"], photo_directory, paths["masks"], mask_directory) if mask_directory else {}
    )
    if mask_directory and not mask_paths:
        raise AquaError(f"no mask in '{mask_directory}' has the name of a photo in '{photo_directory}'")

    assets = {}
    for split_index, split in enumerate(COMPOSITE_SPLITS):
        photos = list(map_ordered(lambda path: _load_photo(path, mask_paths.get(path)), photo_splits[split_index]))
        if not any(photo.water_mask.any() for photo in photos):
            raise AquaError(
                f"no water was found in the {split} photos, such as '{photos[0].path}'; mark it with --masks"
            )
        fish = list(map_ordered(_load_fish_cutout, fish_splits[split_index]))
        assets[split] = CompositeAssets(photos, fish, np.random.default_rng((seed, split_index)))
    return assets


def _render_cutouts(renderers: Sequence[CutoutRenderer], rng: Generator) -> list[np.ndarray]:
    return [renderers[index % len(renderers)](rng) for index in range(_RENDERED_CUTOUT_COUNT)]


def _list_asset_images(
    directories: dict[str, Path], is_excluded_directory: Callable[[Path], bool] | None
) -> dict[str, list[Path]]:
    """Return the images below each of the named `directories`, except those below another of them."""
    names_by_directory: dict[Path, str] = {}
    for name, directory in directories.items():
        if not directory.is_dir():
            raise AquaError(f"{name}: '{directory}' is not a directory")
        first_name = names_by_directory.setdefault(directory.resolve(), name)
        if first_name != name:
            raise AquaError(f"{first_name} and {name} must be in separate directories, but both are '{directory}'")

    def should_skip_directory(path: Path) -> bool:
        return path.resolve() in names_by_directory or bool(is_excluded_directory and is_excluded_directory(path))

    paths = {}
    for name, directory in directories.items():
        listing = list_media(directory, should_skip_directory)
        for message in listing.errors.values():
            _log.warning("%s", message)
        paths[name] = listing.images
    return paths


def _match_masks(
    photo_paths: list[Path], photo_directory: Path, mask_paths: list[Path], mask_directory: Path
) -> dict[Path, Path]:
    """Map photos to their masks: by the relative path without its suffix, or else by the file stem, in any case.

    Raises:
        AquaError: If only the stem matches, and several photos have it.
    """
    photos_by_name = defaultdict(list)
    photos_by_stem = defaultdict(list)
    for path in photo_paths:
        photos_by_name[_get_relative_name(path, photo_directory)].append(path)
        photos_by_stem[path.stem.casefold()].append(path)

    masks_by_photo: dict[Path, Path] = {}
    for mask_path in mask_paths:
        photos = photos_by_name.get(_get_relative_name(mask_path, mask_directory))
        if photos:
            masks_by_photo |= dict.fromkeys(photos, mask_path)
            continue
        photos = photos_by_stem[mask_path.stem.casefold()]
        if len({path.parent for path in photos}) > 1:
            raise AquaError(
                f"mask '{mask_path}' could be of '{photos[0]}' or '{photos[-1]}'; "
                "give the masks the same subdirectories as the photos"
            )
        for path in photos:
            masks_by_photo.setdefault(path, mask_path)
    return masks_by_photo


def _get_relative_name(path: Path, directory: Path) -> str:
    return str(path.relative_to(directory).with_suffix("")).casefold()


def _split_paths(paths: list[Path], directory: Path) -> tuple[list[Path], list[Path]]:
    """Return the training and validation paths.

    A series is the files of one directory whose names start with the same word. Its last files are held out, because
    consecutive files often show the same pond or fish.
    """
    if len(paths) < 2:
        raise AquaError(
            f"'{directory}' must contain at least two images, for training and for validation; found {len(paths)}"
        )
    paths_by_series = defaultdict(list)
    for path in paths:
        first_word = re.split(r"[\W\d_]", path.stem)[0]
        paths_by_series[path.parent, first_word].append(path)

    validation_paths = set()
    for series in paths_by_series.values():
        training_count = round(len(series) * (1 - _VALIDATION_FRACTION))
        validation_paths.update(series[training_count:])
    if not validation_paths:
        validation_count = max(1, round(len(paths) * _VALIDATION_FRACTION))
        validation_paths.update(paths[-validation_count:])
    return (
        [path for path in paths if path not in validation_paths],
        [path for path in paths if path in validation_paths],
    )


def _load_photo(path: Path, mask_path: Path | None) -> BackgroundPhoto:
    image = read_image(path)
    mask_size = fit_size(get_image_size(image), _MAX_MASK_SIZE)
    reduced_image = cv2.resize(image, mask_size, interpolation=cv2.INTER_AREA)
    if mask_path is None:
        return BackgroundPhoto(path, estimate_water_mask(reduced_image), [], image.nbytes)
    water_mask = _load_water_mask(mask_path, get_image_size(image), mask_size)
    return BackgroundPhoto(path, water_mask, extract_islands(reduced_image, water_mask), image.nbytes)


def _load_water_mask(path: Path, photo_size: Size, output_size: Size) -> np.ndarray:
    """Read a mask, resize it to `output_size`, and threshold it at half of its maximum."""
    levels = read_image(path).max(axis=2)
    mask_height, mask_width = levels.shape
    photo_width, photo_height = photo_size
    if abs(np.log(mask_height / mask_width * photo_width / photo_height)) > _MAX_LOG_ASPECT_RATIO_ERROR:
        raise AquaError(
            f"mask '{path}' ({mask_width}x{mask_height}) must have the aspect ratio of its photo "
            f"({photo_width}x{photo_height})"
        )
    water_mask = (cv2.resize(levels, output_size) > levels.max() // 2).astype(np.uint8)
    if not water_mask.any():
        raise AquaError(f"mask '{path}' marks no water; water must be white and everything else black")
    return water_mask


def _load_fish_cutout(path: Path) -> np.ndarray:
    """Read a BGRA image, and return it as a cut-out with a horizontal long axis that fits the canvas."""
    image = read_image(path, alpha=True)
    is_opaque = image[..., 3] >= _MIN_OPAQUE_ALPHA
    if is_opaque.all() or not is_opaque.any():
        raise AquaError(f"cut-out '{path}' must be a PNG or WebP image of a fish on a transparent background")

    center, (box_width, box_height), angle_degrees = cv2.minAreaRect(cv2.findNonZero(is_opaque.astype(np.uint8)))
    if box_width < box_height:
        angle_degrees += 90
    length = max(box_width, box_height, 1)
    scale = min(1, _CUTOUT_CANVAS_SIZE[0] / length / _CUTOUT_MARGIN_RATIO)
    image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)

    scaled_center = (center[0] * scale, center[1] * scale)
    image_to_canvas = cv2.getRotationMatrix2D(scaled_center, angle_degrees, scale=1)
    image_to_canvas[:, 2] += np.divide(_CUTOUT_CANVAS_SIZE, 2) - scaled_center
    return crop_to_alpha(cv2.warpAffine(image, image_to_canvas, _CUTOUT_CANVAS_SIZE)).copy()
