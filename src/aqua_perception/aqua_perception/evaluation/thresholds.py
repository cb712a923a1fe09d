"""Selection of a model's default score thresholds from its detections on held-out images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aqua_perception.core.detections import Detections
from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.evaluation.metrics import (
    CANDIDATE_THRESHOLDS,
    MatchedScores,
    collect_matched_scores,
    find_peak_index,
)

_MIN_LABEL_COUNT = 10  # a class with fewer uses the mean curve of all classes, because its own is mostly noise
_MAX_NEGATIVE_FRACTION = 0.02  # of the held-out negatives may have a box
_MIN_RETAINED_F1_RATIO = 0.75  # limits the loss if some negatives do contain an object
_VIDEO_F_BETA = 0.5  # a video gives an object many chances to be detected, so precision matters more than recall
_MAX_FALSE_ALARM_RATE = 0.15  # of the images without objects, which in composites are full of distractors


@dataclass(frozen=True)
class Thresholds:
    """The default score thresholds of a model, from 0 to 1.

    Attributes:
        shared: The best single threshold for all classes.
        image: The threshold of each class for single images, indexed by class ID.
        video: Likewise for video frames. None is lower than its counterpart in `image`.
    """

    shared: float
    image: np.ndarray
    video: np.ndarray


def select_thresholds(
    class_count: int,
    images: Sequence[LabelledImage],
    predictions: Sequence[Detections],
    negative_predictions: Sequence[Detections] = (),
    is_surface: bool = False,
) -> Thresholds:
    """Return the thresholds with the best F1 for images and the best F0.5 for video, raised to suit the negatives.

    Thresholds are raised until 2% of the negatives, or one negative, have a box. No class loses more than a quarter
    of its F1 for that.

    Args:
        class_count: The number of classes.
        images: The validation images. At least one must have a box that can be scored.
        predictions: The detections of each image, down to `MIN_EVALUATION_SCORE`.
        negative_predictions: Likewise for held-out images that contain no object of any class.
        is_surface: Whether the model raises alerts above water. Its thresholds are then at least
            `find_false_alarm_threshold`, and equal for images and video.
    """
    matched_scores = collect_matched_scores(class_count, images, predictions)
    mean_f1_curve, f1_curves = _compute_f_curves(matched_scores, beta=1)
    min_threshold = find_false_alarm_threshold(images, predictions) if is_surface else 0
    min_index = int(CANDIDATE_THRESHOLDS.searchsorted(min_threshold))
    shared_index = max(find_peak_index(mean_f1_curve), min_index)

    image_indices = _find_peak_indices(f1_curves).clip(min=min_index)
    if negative_predictions:
        image_indices = _raise_thresholds(image_indices, f1_curves, negative_predictions)
    video_indices = image_indices
    if not is_surface:
        _, video_curves = _compute_f_curves(matched_scores, _VIDEO_F_BETA)
        video_indices = np.maximum(image_indices, _find_peak_indices(video_curves))
    return Thresholds(
        shared=float(CANDIDATE_THRESHOLDS[shared_index]),
        image=CANDIDATE_THRESHOLDS[image_indices],
        video=CANDIDATE_THRESHOLDS[video_indices],
    )


def count_images_with_box(predictions: Sequence[Detections], thresholds: np.ndarray) -> int:
    """Return the number of images with a detection at or above the threshold of its class ID."""
    return sum(bool((detections.scores >= thresholds[detections.class_ids]).any()) for detections in predictions)


def find_false_alarm_threshold(images: Sequence[LabelledImage], predictions: Sequence[Detections]) -> float:
    """Return the lowest score threshold at which about 15% of the images without objects have a detection.

    The result is rounded up to a multiple of 0.01 and is at most 0.95. It is 0 if every image has an object.
    """
    max_scores = [
        detections.scores.max(initial=0)
        for image, detections in zip(images, predictions, strict=True)
        if not len(image.boxes)
    ]
    if not max_scores:
        return 0.0
    threshold = np.quantile(max_scores, 1 - _MAX_FALSE_ALARM_RATE)
    return min(math.ceil(100 * threshold) / 100, float(CANDIDATE_THRESHOLDS[-1]))


def _compute_f_curves(matched_scores: Sequence[MatchedScores], beta: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean F-score (T,) at the T candidate thresholds, and the curve (classes, T) that each class uses."""
    mean_curve = np.mean([scores.compute_f_curve(beta) for scores in matched_scores if scores.label_count], axis=0)
    class_curves = [
        scores.compute_f_curve(beta) if scores.label_count >= _MIN_LABEL_COUNT else mean_curve
        for scores in matched_scores
    ]
    return mean_curve, np.array(class_curves)


def _find_peak_indices(curves: np.ndarray) -> np.ndarray:
    return np.array([find_peak_index(curve) for curve in curves])


def _raise_thresholds(
    indices: np.ndarray, f1_curves: np.ndarray, negative_predictions: Sequence[Detections]
) -> np.ndarray:
    """Greedily remove all boxes from the negative for which that costs the least F1, until few have a box.

    Args:
        indices: The index (classes,) of each class's initial threshold in `CANDIDATE_THRESHOLDS`.
        f1_curves: The F1 (classes, T) at each candidate.
        negative_predictions: The detections of each negative.

    Returns:
        The raised indices.
    """
    class_ids = np.arange(len(indices))
    max_scores = np.zeros((len(negative_predictions), len(indices)))
    for row, detections in zip(max_scores, negative_predictions, strict=True):
        np.maximum.at(row, detections.class_ids, detections.scores)
    # The lowest thresholds (negatives, classes) that remove all boxes. The index T stands for "no candidate does".
    required_indices = CANDIDATE_THRESHOLDS.searchsorted(max_scores, side="right")
    f1_curves = np.pad(f1_curves, ((0, 0), (0, 1)), constant_values=-1)
    min_f1_scores = _MIN_RETAINED_F1_RATIO * f1_curves[class_ids, indices]
    allowed_count = max(1, int(_MAX_NEGATIVE_FRACTION * len(negative_predictions)))

    while True:
        required_indices = required_indices[(required_indices > indices).any(axis=1)]
        candidates = np.maximum(required_indices, indices)
        f1_scores = f1_curves[class_ids, candidates]
        is_affordable = (f1_scores >= min_f1_scores).all(axis=1)
        if len(candidates) <= allowed_count or not is_affordable.any():
            return indices
        # Of candidates with equal F1, the lowest thresholds are first.
        order = np.lexsort((candidates.sum(axis=1), -f1_scores.sum(axis=1)))
        indices = candidates[order[is_affordable[order]][0]]
