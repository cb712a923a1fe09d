"""Cut-outs for copy-paste, and their cache in the run directory."""

import json
import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from safetensors import safe_open
from safetensors.numpy import save

from aqua_perception.core.box_ops import get_box_areas, get_box_sizes
from aqua_perception.core.image_ops import Size, fit_size_any_orientation
from aqua_perception.media.image_io import read_image
from aqua_perception.models.model_file import DEFAULT_MODEL, SURFACE_MODEL
from aqua_perception.training.augment import DataSource
from aqua_perception.training.cutout_selection import (
    DISTRACTOR_CLASS_ID,
    CutoutCandidate,
    select_background_boxes,
    select_clear_objects,
    select_false_positives,
)
from aqua_perception.training.paste_profiles import create_paste_profiles
from aqua_perception.training.segmentation import MAX_WINDOW_COUNT, ObjectMask, ObjectWindow, Segmenter, extract_window
from aqua_perception.training.settings import TrainingSettings
from aqua_perception.training.training_data import TrainingData
from aqua_perception.utils.concurrency import map_ordered
from aqua_perception.utils.files import write_atomically

_log = logging.getLogger(__name__)
_COMPLETION_MARKER_NAME = "complete"
_LOG_INTERVAL_SECONDS = 60
_BOX_MARGIN_FRACTION = 0.05  # of the window's side; the mask is cleared beyond this distance from the box
_MIN_MASK_AREA_FRACTION = 0.18  # of the box's area
# These two do not apply to distractors, whose shape does not matter.
_MIN_MASK_QUALITY = 0.6
_MIN_MASK_BOUNDS_FRACTION = 0.55  # the area of the mask's bounding box, relative to that of the labelled box


class Cutout(NamedTuple):
    """An object with its surroundings."""

    pixels: np.ndarray  # (H, W, 4) uint8 BGRA; the alpha channel is the object's mask
    class_id: int  # or `DISTRACTOR_CLASS_ID`
    source: DataSource
    original_length: float  # the longer side of the object's box in its own image, at the network's scale


def prepare_cutouts(
    data: TrainingData, settings: TrainingSettings, input_size: Size, device: torch.device, cache_directory: Path
) -> list[Cutout]:
    """Return the cut-outs of a run that has negatives, by descending clarity within a class and source.

    Args:
        data: The images. Only those for training are used.
        settings: Supplies `model`, whose false positives become distractors, `seabed` and `seed`.
        input_size: The network's input width and height.
        device: The device that segments.
        cache_directory: Receives a file per 16 objects. Files from an interrupted run are reused.

    Raises:
        AquaError: If the segmentation model cannot be downloaded.
    """
    marker_path = cache_directory / _COMPLETION_MARKER_NAME
    if not marker_path.exists():
        segmenter = Segmenter(device)
        _log.info("selecting objects and distractors for copy-paste")
        _cache_cutouts(_select_candidates(data, settings), segmenter, input_size, cache_directory)
        marker_path.touch()
    cutouts = [cutout for path in sorted(cache_directory.glob("[0-9]*")) for cutout in _read_cutouts(path)]

    class_ids = [cutout.class_id for cutout in cutouts]
    distractor_count = class_ids.count(DISTRACTOR_CLASS_ID)
    _log.info("copy-paste uses %d objects and %d distractors", len(cutouts) - distractor_count, distractor_count)
    missing_classes = [name for class_id, name in enumerate(data.classes) if class_id not in class_ids]
    if missing_classes:
        _log.warning("no object of these classes could be segmented for copy-paste: %s", ", ".join(missing_classes))
    return cutouts


def create_cutout(
    candidate: CutoutCandidate, window: ObjectWindow, mask: ObjectMask, input_size: Size
) -> Cutout | None:
    """Return the cut-out of a segmented candidate, or `None` if its mask is implausible for its box."""
    side = len(window.pixels)
    box = window.box * side
    margin = _BOX_MARGIN_FRACTION * side
    left, top, right, bottom = (box + np.array((-margin, -margin, margin, margin))).round().clip(min=0).astype(int)
    alpha = np.zeros((side, side), np.uint8)
    alpha[top:bottom, left:right] = 255 * mask.is_object[top:bottom, left:right]

    box_area = get_box_areas(box)
    _, _, mask_width, mask_height = cv2.boundingRect(alpha)
    is_complete = mask.quality >= _MIN_MASK_QUALITY and mask_width * mask_height >= _MIN_MASK_BOUNDS_FRACTION * box_area
    if np.count_nonzero(alpha) < _MIN_MASK_AREA_FRACTION * box_area:
        return None
    if candidate.class_id != DISTRACTOR_CLASS_ID and not is_complete:
        return None
    image_size = candidate.image.size
    network_scale = max(fit_size_any_orientation(image_size, input_size)) / max(image_size)
    original_length = float(network_scale * get_box_sizes(candidate.box).max())
    return Cutout(np.dstack((window.pixels, alpha)), candidate.class_id, candidate.source, original_length)


def _select_candidates(data: TrainingData, settings: TrainingSettings) -> list[CutoutCandidate]:
    profiles = create_paste_profiles(data.classes, settings.seabed)
    model = settings.model or (SURFACE_MODEL if settings.surface else DEFAULT_MODEL)
    return [
        *select_clear_objects(data.train_images, DataSource.MAIN, profiles),
        *select_clear_objects(data.extra_images, DataSource.EXTRA, profiles),
        *select_background_boxes(data.train_images, data.train_negatives, settings.seed),
        *select_false_positives(data.train_negatives, model),
    ]


def _cache_cutouts(
    candidates: Sequence[CutoutCandidate], segmenter: Segmenter, input_size: Size, cache_directory: Path
) -> None:
    cache_directory.mkdir(parents=True, exist_ok=True)
    last_log_time = -math.inf
    for first_index in range(0, len(candidates), MAX_WINDOW_COUNT):
        path = cache_directory / f"{first_index:07d}.safetensors"
        if path.exists():
            continue
        if time.monotonic() - last_log_time > _LOG_INTERVAL_SECONDS:
            _log.info("segmenting cut-out %d of %d", first_index + 1, len(candidates))
            last_log_time = time.monotonic()
        batch = candidates[first_index : first_index + MAX_WINDOW_COUNT]
        windows = list(map_ordered(_read_window, batch))
        masks = segmenter.segment_windows(windows)
        cutouts = [create_cutout(*inputs, input_size) for inputs in zip(batch, windows, masks, strict=True)]
        _write_cutouts(path, [cutout for cutout in cutouts if cutout is not None])


def _read_window(candidate: CutoutCandidate) -> ObjectWindow:
    return extract_window(read_image(candidate.image.path), candidate.box)


def _write_cutouts(path: Path, cutouts: Sequence[Cutout]) -> None:
    tensors = {str(index): cutout.pixels for index, cutout in enumerate(cutouts)}
    rows = [(cutout.class_id, cutout.source.value, cutout.original_length) for cutout in cutouts]
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(tensors, {"cutouts": json.dumps(rows)}))


def _read_cutouts(path: Path) -> list[Cutout]:
    with safe_open(path, "np") as file:
        rows = json.loads(file.metadata()["cutouts"])
        return [
            Cutout(file.get_tensor(str(index)), class_id, DataSource(source), original_length)
            for index, (class_id, source, original_length) in enumerate(rows)
        ]
