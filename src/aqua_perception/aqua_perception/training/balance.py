"""Instance-Balanced Augmentation: enlarged windows of the training images that contain the rare classes."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from aqua_perception.core.box_ops import clip_boxes, get_box_sizes
from aqua_perception.core.image_ops import to_pixel_center_affine
from aqua_perception.datasets.dataset import LabelledImage, count_boxes

_ZOOM = 1.5
_WINDOW_POSITIONS = (0, 0.5, 1)  # along each axis, as a fraction of the possible offset
# Every box must have less than the first or more than the second fraction of its area inside a window.
_MAX_EXCLUDED_FRACTION = 0.05
_MIN_INCLUDED_FRACTION = 0.95
_TARGET_IMBALANCE = 1.5  # the box count of the most common class divided by that of the rarest
_MAX_MEAN_WINDOWS_PER_IMAGE = 3
_MAX_WINDOWS_PER_IMAGE = 4
_FLIP_PROBABILITY = 0.5
_MAX_JITTER = 0.2  # of the contrast and brightness factors


@dataclass(frozen=True)
class BalancingWindow:
    """A region of an image, enlarged to the image's size, with jittered contrast and brightness."""

    image: LabelledImage  # the window's boxes, with the path of the source image
    matrix: np.ndarray  # (2, 3) affine transform from source to window, in pixel-corner coordinates
    contrast: float
    brightness: float

    def extract_pixels(self, source_pixels: np.ndarray) -> np.ndarray:
        """Return the window's pixels, given the (H, W, 3) uint8 pixels of the source image."""
        matrix = to_pixel_center_affine(self.matrix)
        pixels = cv2.warpAffine(source_pixels, matrix, self.image.size, borderMode=cv2.BORDER_REPLICATE)
        offset = self.brightness * (1 - self.contrast) * float(pixels.mean())
        return cv2.addWeighted(pixels, self.brightness * self.contrast, pixels, 0, offset)


def select_balancing_windows(images: Sequence[LabelledImage], class_count: int, seed: int) -> list[BalancingWindow]:
    """Greedily select the windows with the highest fraction of the rarest class, while that reduces the imbalance."""
    rng = np.random.default_rng(seed)
    windows = [window for image in images if len(image.boxes) for window in _generate_windows(image, rng)]
    all_box_counts = count_boxes(images, class_count)
    used_class_ids = np.flatnonzero(all_box_counts)
    if len(used_class_ids) < 2 or not windows:
        return []
    box_counts = all_box_counts[used_class_ids]
    window_box_counts = np.array([count_boxes([window.image], class_count)[used_class_ids] for window in windows])
    candidates_by_class = _rank_windows(window_box_counts, rng)

    selected_windows: dict[int, BalancingWindow] = {}
    window_counts_by_path: Counter[Path] = Counter()

    def is_useful(index: int) -> bool:
        if index in selected_windows or window_counts_by_path[windows[index].image.path] >= _MAX_WINDOWS_PER_IMAGE:
            return False
        return _compute_class_variance(box_counts + window_box_counts[index]) < _compute_class_variance(box_counts)

    max_window_count = _MAX_MEAN_WINDOWS_PER_IMAGE * len(images)
    while box_counts.max() > _TARGET_IMBALANCE * box_counts.min() and len(selected_windows) < max_window_count:
        index = next(filter(is_useful, candidates_by_class[box_counts.argmin()]), None)
        if index is None:
            break
        selected_windows[index] = windows[index]
        window_counts_by_path[windows[index].image.path] += 1
        box_counts = box_counts + window_box_counts[index]
    return list(selected_windows.values())


def _rank_windows(window_box_counts: np.ndarray, rng: np.random.Generator) -> list[Iterator[int]]:
    """Return, per class, the indices of the windows that contain it, by descending fraction of their boxes."""
    shuffled_indices = rng.permutation(len(window_box_counts))  # breaks ties at random
    class_fractions = window_box_counts / window_box_counts.sum(axis=1, keepdims=True)
    rankings = []
    for fractions in class_fractions[shuffled_indices].T:
        ranking = np.argsort(-fractions, kind="stable")[: np.count_nonzero(fractions)]
        rankings.append(iter(shuffled_indices[ranking].tolist()))
    return rankings


def _compute_class_variance(box_counts: np.ndarray) -> float:
    return float((box_counts / box_counts.sum()).var())


def _generate_windows(image: LabelledImage, rng: np.random.Generator) -> Iterator[BalancingWindow]:
    """Yield those of an image's nine windows that contain a box and truncate none."""
    width = image.size[0]
    for position in itertools.product(_WINDOW_POSITIONS, repeat=2):
        offset = (_ZOOM - 1) * np.array(image.size) * position
        zoomed_boxes = _ZOOM * image.boxes - np.tile(offset, 2)
        clipped_boxes = clip_boxes(zoomed_boxes, image.size)
        visible_fractions = get_box_sizes(clipped_boxes).prod(axis=1) / get_box_sizes(zoomed_boxes).prod(axis=1)
        is_included = visible_fractions > _MIN_INCLUDED_FRACTION
        is_excluded = visible_fractions < _MAX_EXCLUDED_FRACTION
        if not is_included.any() or not (is_included | is_excluded).all():
            continue

        matrix = np.column_stack((_ZOOM * np.eye(2), -offset))
        boxes = clipped_boxes[is_included]
        if rng.random() < _FLIP_PROBABILITY:
            matrix[0] = (0, 0, width) - matrix[0]
            boxes[:, (0, 2)] = width - boxes[:, (2, 0)]
        contrast, brightness = rng.uniform(1 - _MAX_JITTER, 1 + _MAX_JITTER, 2).tolist()
        yield BalancingWindow(replace(image.select_boxes(is_included), boxes=boxes), matrix, contrast, brightness)
