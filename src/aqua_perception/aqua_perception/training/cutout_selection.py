"""Selects the boxes that copy-paste cuts out: the clearest objects of each class, and distractors."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from aqua_perception.core.box_ops import compute_intersection_matrix, get_box_areas, get_box_sizes
from aqua_perception.core.frame import Frame
from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.detection.cuda_backend import TorchBackend
from aqua_perception.detection.detector import Detector
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.media.image_io import read_image, read_reduced_image
from aqua_perception.training.augment import DataSource, measure_detail
from aqua_perception.training.paste_profiles import DISTRACTOR_PROFILE, PasteProfile
from aqua_perception.utils.concurrency import map_ordered

DISTRACTOR_CLASS_ID = -1

# Sizes are in the pixels of the image file.
_MIN_OBJECT_WIDTH = 10
_MIN_LARGE_WIDTH = 26
_MIN_LARGE_LENGTH = 44
_MAX_RANKED_LENGTH = 120
_MIN_CLASS_CANDIDATE_COUNT = 50  # small objects are selected only to reach this count
_MIN_BORDER_DISTANCE = 2
_MAX_OVERLAP_FRACTION = 0.05

_MIN_FALSE_POSITIVE_SCORE = 0.12
_MAX_FALSE_POSITIVES_PER_IMAGE = 2
_MAX_SEARCHED_NEGATIVE_COUNT = 3000

_MAX_BACKGROUND_BOX_COUNT = 100
_BACKGROUND_SIDE_RANGE = (0.14, 0.36)  # as a fraction of the image's shorter side


class CutoutCandidate(NamedTuple):
    """A box to segment."""

    image: LabelledImage
    box: np.ndarray  # xyxy, in the pixels of the image file
    class_id: int  # or `DISTRACTOR_CLASS_ID`
    source: DataSource
    priority: float = 0


def select_clear_objects(
    images: Sequence[LabelledImage], source: DataSource, profiles: Sequence[PasteProfile]
) -> list[CutoutCandidate]:
    """Return the largest and sharpest objects of each class in `images`, by descending priority within a class.

    Args:
        images: Labelled training images, at full resolution.
        source: Their origin. An object of the main data set must not touch the border or another box. Other sites'
            objects are too few for that.
        profiles: The profile of each class id.
    """
    candidates_by_class = defaultdict(list)
    for image_candidates in map_ordered(partial(_rate_objects, source=source), images):
        for candidate in image_candidates:
            candidates_by_class[candidate.class_id].append(candidate)

    selected_candidates = []
    for class_id, candidates in sorted(candidates_by_class.items()):
        candidates.sort(key=lambda candidate: (_is_large(candidate), candidate.priority), reverse=True)
        usable_count = max(_MIN_CLASS_CANDIDATE_COUNT, sum(map(_is_large, candidates)))
        selected_candidates += candidates[: min(usable_count, profiles[class_id].candidate_count)]
    return selected_candidates


def select_false_positives(negatives: Sequence[LabelledImage], model: str) -> list[CutoutCandidate]:
    """Return the highest-scoring boxes that `model`, a name or a path, detects in `negatives`."""
    settings = DetectorSettings.validate_values(model=model, confidence=_MIN_FALSE_POSITIVE_SCORE, precision="float32")
    # The other back ends compile the network for each image size, and negatives come in many.
    detector = Detector(settings, partial(TorchBackend, device="cpu"))
    images = negatives[:: math.ceil(len(negatives) / _MAX_SEARCHED_NEGATIVE_COUNT)]
    frames = map_ordered(lambda image: Frame(read_reduced_image(image.path)), images)

    candidates = []
    for image, detections in zip(images, map(detector, frames), strict=True):
        is_large = get_box_sizes(detections.boxes).min(axis=1) > _MIN_LARGE_WIDTH
        for index in np.flatnonzero(is_large)[:_MAX_FALSE_POSITIVES_PER_IMAGE]:
            box = detections.boxes[index]
            score = float(detections.scores[index])
            candidates.append(CutoutCandidate(image, box, DISTRACTOR_CLASS_ID, DataSource.NEGATIVE, score))
    candidates.sort(key=lambda candidate: candidate.priority, reverse=True)
    return candidates[: DISTRACTOR_PROFILE.candidate_count]


def select_background_boxes(
    images: Sequence[LabelledImage], negatives: Sequence[LabelledImage], seed: int
) -> list[CutoutCandidate]:
    """Return random boxes without an object, at most one per image: from `images`, then from `negatives`."""
    rng = np.random.default_rng(seed)
    candidates = itertools.chain(
        _generate_background_boxes(images, DataSource.MAIN, rng),
        _generate_background_boxes(negatives, DataSource.NEGATIVE, rng),
    )
    return list(itertools.islice(candidates, _MAX_BACKGROUND_BOX_COUNT))


def _rate_objects(image: LabelledImage, source: DataSource) -> list[CutoutCandidate]:
    box_sizes = get_box_sizes(image.boxes)
    is_usable = image.is_not_crowd & (box_sizes.min(axis=1) >= _MIN_OBJECT_WIDTH)
    if source is DataSource.MAIN:
        is_usable &= _find_isolated_boxes(image)
    if not is_usable.any():
        return []
    pixels = read_image(image.path)
    candidates = []
    for index in np.flatnonzero(is_usable):
        box = image.boxes[index]
        priority = measure_detail(pixels, box) * math.sqrt(min(box_sizes[index].max(), _MAX_RANKED_LENGTH))
        candidates.append(CutoutCandidate(image, box, int(image.class_ids[index]), source, priority))
    return candidates


def _find_isolated_boxes(image: LabelledImage) -> np.ndarray:
    """Return an (N,) bool mask of the boxes that touch neither the image's border nor, by much, other boxes."""
    border_distances = np.hstack((image.boxes[:, :2], image.size - image.boxes[:, 2:])).min(axis=1)
    areas = get_box_areas(image.boxes)
    overlap_areas = compute_intersection_matrix(image.boxes, image.boxes).sum(axis=1) - areas
    return (border_distances > _MIN_BORDER_DISTANCE) & (overlap_areas <= _MAX_OVERLAP_FRACTION * areas)


def _is_large(candidate: CutoutCandidate) -> bool:
    width, length = sorted(get_box_sizes(candidate.box))
    return bool(width > _MIN_LARGE_WIDTH and length > _MIN_LARGE_LENGTH)


def _generate_background_boxes(
    images: Sequence[LabelledImage], source: DataSource, rng: np.random.Generator
) -> Iterator[CutoutCandidate]:
    for index in rng.permutation(len(images)):
        image = images[index]
        box_size = rng.uniform(*_BACKGROUND_SIDE_RANGE, 2) * min(image.size)
        top_left = rng.uniform(0, image.size - box_size)
        box = np.concatenate((top_left, top_left + box_size))
        may_contain_object = image.non_exhaustive_class_ids or compute_intersection_matrix(box[None], image.boxes).any()
        if box_size.min() >= _MIN_OBJECT_WIDTH and not may_contain_object:
            yield CutoutCandidate(image, box, DISTRACTOR_CLASS_ID, source)
