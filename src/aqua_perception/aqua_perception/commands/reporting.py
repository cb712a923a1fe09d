"""Console reports that several commands share."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from aqua_perception.commands.console import print_table
from aqua_perception.datasets.dataset import Dataset

if TYPE_CHECKING:
    from aqua_perception.evaluation.metrics import Scores

_log = logging.getLogger(__name__)
_DEFAULT_ERROR_LIMIT = 10


def load_and_report_dataset(path: Path, error_limit: int | None = _DEFAULT_ERROR_LIMIT) -> Dataset:
    """Read a data set, and log its warnings and invalid labels.

    Args:
        path: A directory of COCO, YOLO or VOC labels, or a label file.
        error_limit: The maximum number of invalid labels to log, followed by their total. `None` logs all of them.
    """
    from aqua_perception.datasets.loader import read_dataset

    dataset = read_dataset(path)
    for message in dataset.warnings + dataset.errors[:error_limit]:
        _log.warning("%s", message)
    if dataset.errors and error_limit:
        _log.warning("%d invalid labels are skipped; `aqua dataset` lists them all", len(dataset.errors))
    return dataset


def print_scores(scores: "Scores") -> None:
    """Print the metrics of each class, their means and the thresholds."""
    rows = []
    for class_name, metrics in scores.classes.items():
        percentages = (metrics.ap50, metrics.ap50_95, metrics.precision, metrics.recall)
        rows.append([class_name, metrics.boxes, *(f"{value:.1f}" for value in percentages), metrics.confidence])
    print_table(["class", "boxes", "AP50", "AP50-95", "precision", "recall", "threshold"], rows)
    print(f"mAP50 {scores.map50:.1f}, mAP50-95 {scores.map50_95:.1f}")
    print(f"Precision and recall are at each class's threshold; the mean F1 is best at {scores.best_confidence}.")
