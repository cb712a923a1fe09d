"""COCO average precision, and precision and recall at a score threshold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from aqua_perception.core.box_ops import xyxy_to_xywh
from aqua_perception.core.detections import Detections
from aqua_perception.core.frame import Frame
from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.detection.detector import Detector
from aqua_perception.errors import AquaError
from aqua_perception.evaluation.matching import match_detections, select_exhaustive_classes
from aqua_perception.media.image_io import read_reduced_image
from aqua_perception.pipeline.preprocessing import create_preprocessor
from aqua_perception.utils.concurrency import map_ordered

MIN_EVALUATION_SCORE = 0.005  # the detector's threshold when average precision is measured
CANDIDATE_THRESHOLDS = np.arange(5, 96) / 100
_NEAR_BEST_RATIO = 0.99
_COCO_IOU_THRESHOLD_COUNT = 10
_COCO_RECALL_LEVEL_COUNT = 101
_EPSILON = 1e-9


@dataclass(frozen=True)
class ClassScores:
    """The metrics of one class, in percent. The field names are keys in `scores.json`.

    Attributes:
        boxes: The number of ground-truth boxes.
        ap50: The average precision at an IoU of 0.5.
        ap50_95: The average precision over the IoU thresholds from 0.5 to 0.95.
        confidence: The score threshold of this class, from 0 to 1.
        precision: The precision at `confidence`.
        recall: The recall at `confidence`.
        curve: The precision at each recall from 0% to 100%, at an IoU of 0.5.
    """

    boxes: int
    ap50: float
    ap50_95: float
    confidence: float
    precision: float
    recall: float
    curve: list[float]


@dataclass(frozen=True)
class Scores:
    """The metrics of a model. The field names are keys in `scores.json`.

    Attributes:
        map50: The mean of the classes' `ap50`, in percent.
        map50_95: The mean of the classes' `ap50_95`, in percent.
        confidence: The lowest of the classes' thresholds.
        best_confidence: The median of the thresholds whose mean F1 is within 1% of the highest.
        classes: The metrics of each class that has ground-truth boxes, keyed by name.
    """

    map50: float
    map50_95: float
    confidence: float
    best_confidence: float
    classes: dict[str, ClassScores]


@dataclass(frozen=True)
class MatchedScores:
    """The detection scores of one class over all images, each array in ascending order.

    Attributes:
        label_scores: The score of each label's matched detection, or 0 if it has none.
        false_scores: The scores of the false positives.
    """

    label_scores: np.ndarray
    false_scores: np.ndarray

    @property
    def label_count(self) -> int:
        """The number of ground-truth boxes."""
        return len(self.label_scores)

    def compute_precision_recall(self, thresholds: np.ndarray | float) -> tuple[Any, Any]:
        """Return precision and recall, from 0 to 1 and shaped like `thresholds`. The class must have a label."""
        true_positive_counts = self.label_count - self.label_scores.searchsorted(thresholds)
        false_positive_counts = len(self.false_scores) - self.false_scores.searchsorted(thresholds)
        precision = true_positive_counts / np.maximum(true_positive_counts + false_positive_counts, 1)
        recall = true_positive_counts / self.label_count
        return precision, recall

    def compute_f_curve(self, beta: float = 1) -> np.ndarray:
        """Return the F-score at each of `CANDIDATE_THRESHOLDS`. A `beta` below 1 favours precision."""
        precision, recall = self.compute_precision_recall(CANDIDATE_THRESHOLDS)
        return (1 + beta**2) * precision * recall / (beta**2 * precision + recall).clip(min=_EPSILON)


def predict_images(detector: Detector, images: Sequence[LabelledImage], should_restore: bool) -> Iterator[Detections]:
    """Yield the detections of each image, as `aqua detect` computes them.

    Args:
        detector: The detector to run.
        images: The images, which are read and preprocessed on other threads.
        should_restore: Whether to restore the images before detection.
    """
    preprocessor = create_preprocessor(detector.info, "restored" if should_restore else "raw")

    def load_frame(image: LabelledImage) -> Frame:
        return preprocessor.process_image(read_reduced_image(image.path))

    return map(detector, map_ordered(load_frame, images))


def compute_scores(
    classes: Sequence[str],
    images: Sequence[LabelledImage],
    predictions: Sequence[Detections],
    confidence: float | np.ndarray | None = None,
) -> Scores:
    """Score detections against ground truth. In each image, a class that is not exhaustively labelled is ignored.

    Args:
        classes: The class names, indexed by the class IDs of both `images` and `predictions`.
        images: The ground truth.
        predictions: The detections of each image, down to `MIN_EVALUATION_SCORE`.
        confidence: The score threshold for precision and recall, or one per class ID.
            Default: `Scores.best_confidence`.

    Raises:
        AquaError: If `images` has no box to score.
    """
    class_count = len(classes)
    matched_scores = collect_matched_scores(class_count, images, predictions)
    class_ids = [class_id for class_id in range(class_count) if matched_scores[class_id].label_count]
    if not class_ids:
        raise AquaError(f"the images to score have no box of the model's classes ({', '.join(classes)})")

    f1_curves = [matched_scores[class_id].compute_f_curve() for class_id in class_ids]
    best_confidence = float(CANDIDATE_THRESHOLDS[find_peak_index(np.mean(f1_curves, axis=0))])
    thresholds = np.broadcast_to(best_confidence if confidence is None else confidence, class_count).tolist()

    precisions = 100 * _compute_coco_precisions(class_count, images, predictions)
    class_scores = {}
    for class_id in class_ids:
        curves = precisions[..., class_id]
        threshold = max(thresholds[class_id], _EPSILON)  # a missed label has the score 0, which must not pass
        precision, recall = matched_scores[class_id].compute_precision_recall(threshold)
        class_scores[classes[class_id]] = ClassScores(
            boxes=matched_scores[class_id].label_count,
            ap50=float(curves[0].mean()),
            ap50_95=float(curves.mean()),
            confidence=thresholds[class_id],
            precision=100 * float(precision),
            recall=100 * float(recall),
            curve=curves[0].tolist(),
        )
    return Scores(
        map50=float(precisions[0][:, class_ids].mean()),
        map50_95=float(precisions[..., class_ids].mean()),
        confidence=min(thresholds[class_id] for class_id in class_ids),
        best_confidence=best_confidence,
        classes=class_scores,
    )


def collect_matched_scores(
    class_count: int, images: Sequence[LabelledImage], predictions: Sequence[Detections]
) -> list[MatchedScores]:
    """Match the detections of each image to its labels, and return the outcome per class ID."""
    matches = [match_detections(image, detections) for image, detections in zip(images, predictions, strict=True)]
    label_scores = _group_scores_by_class([match.ground_truth for match in matches], class_count)
    false_scores = _group_scores_by_class([match.false_positives for match in matches], class_count)
    return list(map(MatchedScores, label_scores, false_scores))


def find_peak_index(curve: np.ndarray) -> int:
    """Return the median index of the values within 1% of a curve's maximum. It is more stable than the argmax."""
    near_best_indices = np.flatnonzero(curve >= _NEAR_BEST_RATIO * curve.max())
    return int(near_best_indices[len(near_best_indices) // 2])


def _group_scores_by_class(image_detections: Sequence[Detections], class_count: int) -> list[np.ndarray]:
    """Return the scores of each class over all images, in ascending order."""
    scores = np.concatenate([np.zeros(0), *(detections.scores for detections in image_detections)])
    class_ids = np.concatenate([np.zeros(0), *(detections.class_ids for detections in image_detections)])
    return [np.sort(scores[class_ids == class_id]) for class_id in range(class_count)]


def _compute_coco_precisions(
    class_count: int, images: Sequence[LabelledImage], predictions: Sequence[Detections]
) -> np.ndarray:
    """Return the precision (IoU threshold, recall level, class), for all box sizes and 100 boxes a class and image."""
    label_records = []
    detection_records = []
    for image_id, (image, detections) in enumerate(zip(images, predictions, strict=True)):
        image, detections = select_exhaustive_classes(image, detections)
        crowd_flags = (~image.is_not_crowd).astype(int)
        label_records += _build_coco_records(image_id, image.boxes, image.class_ids, "iscrowd", crowd_flags)
        detection_records += _build_coco_records(
            image_id, detections.boxes, detections.class_ids, "score", detections.scores
        )
    if not detection_records:
        return np.zeros((_COCO_IOU_THRESHOLD_COUNT, _COCO_RECALL_LEVEL_COUNT, class_count))
    ground_truth = COCO(
        {
            "images": [{"id": image_id} for image_id in range(len(images))],
            "categories": [{"id": class_id, "name": str(class_id)} for class_id in range(class_count)],
            "annotations": [{**record, "id": record_id} for record_id, record in enumerate(label_records, start=1)],
        }
    )
    results = ground_truth.loadRes(detection_records)
    evaluator = COCOeval_faster(ground_truth, results, "bbox", print_function=lambda *_: None)
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval["precision"][..., 0, -1]  # the first area range, and the largest detection limit


def _build_coco_records(
    image_id: int, boxes: np.ndarray, class_ids: np.ndarray, extra_key: str, extra_values: np.ndarray
) -> list[dict[str, Any]]:
    rows = zip(xyxy_to_xywh(boxes).tolist(), class_ids.tolist(), extra_values.tolist(), strict=True)
    return [
        {"image_id": image_id, "category_id": class_id, "bbox": xywh, "area": xywh[2] * xywh[3], extra_key: value}
        for xywh, class_id, value in rows
    ]
