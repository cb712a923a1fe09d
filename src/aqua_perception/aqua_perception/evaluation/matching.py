"""Matches detections to ground-truth boxes."""

from dataclasses import dataclass, replace

import numpy as np

from aqua_perception.core.box_ops import compute_intersection_matrix, compute_iou_matrix, get_box_sizes
from aqua_perception.core.detections import Detections
from aqua_perception.datasets.dataset import LabelledImage

_MIN_IOU = 0.5
_MIN_CROWD_COVERAGE = 0.5  # the fraction of a detection's area that must be inside a crowd box


@dataclass(frozen=True)
class ImageMatch:
    """The outcome for one image, from which that at any score threshold follows.

    Attributes:
        ground_truth: The labels other than crowds. Each has the score of its matched detection, or 0 if it has none.
        false_positives: The detections that match no label.
    """

    ground_truth: Detections
    false_positives: Detections


def select_exhaustive_classes(image: LabelledImage, detections: Detections) -> tuple[LabelledImage, Detections]:
    """Return `image` and `detections` with only the boxes of the classes that are exhaustively labelled in `image`."""
    return (
        image.select_boxes(image.is_exhaustive(image.class_ids)),
        detections[image.is_exhaustive(detections.class_ids)],
    )


def match_detections(image: LabelledImage, detections: Detections) -> ImageMatch:
    """Match detections to the labels of their class greedily, in descending order of score, at an IoU of 0.5.

    As in COCO, an unmatched detection inside a crowd box is ignored. So are classes that `image` does not label
    exhaustively.
    """
    image, detections = select_exhaustive_classes(image, detections)
    detections = detections[np.argsort(-detections.scores, kind="stable")]
    is_not_crowd = image.is_not_crowd
    is_same_class = detections.class_ids[:, None] == image.class_ids
    ious = np.where(is_same_class & is_not_crowd, compute_iou_matrix(detections.boxes, image.boxes), 0)

    intersections = compute_intersection_matrix(detections.boxes, image.boxes)
    crowd_intersections = np.where(is_same_class & ~is_not_crowd, intersections, 0)
    detection_areas = get_box_sizes(detections.boxes).prod(axis=1)
    is_in_crowd = (crowd_intersections >= _MIN_CROWD_COVERAGE * detection_areas[:, None]).any(axis=1)

    is_false_positive = ~is_in_crowd
    matched_scores = np.zeros(len(image.boxes))
    for detection_index in np.flatnonzero((ious >= _MIN_IOU).any(axis=1)).tolist():
        label_index = ious[detection_index].argmax()
        if ious[detection_index, label_index] >= _MIN_IOU:
            matched_scores[label_index] = detections.scores[detection_index]
            is_false_positive[detection_index] = False
            ious[:, label_index] = 0  # a label matches at most one detection
    ground_truth = replace(detections, boxes=image.boxes, scores=matched_scores, class_ids=image.class_ids)
    return ImageMatch(ground_truth[is_not_crowd], detections[is_false_positive])
