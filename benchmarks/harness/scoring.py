"""Scores the product's and the peer's detections on labelled images."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aqua_perception.core.detections import Detections
from aqua_perception.datasets.dataset import Dataset, LabelledImage
from aqua_perception.detection.detector import Detector
from aqua_perception.evaluation.metrics import Scores, compute_scores, predict_images
from aqua_perception.media.image_io import read_reduced_image
from aqua_perception.pipeline.preprocessing import create_preprocessor


class PeerTraining(NamedTuple):
    """The budget and the validation scores of the peer's training run."""

    minutes: float
    epoch_count: int
    scores: Scores


def detect_image_files(detector: Detector, paths: Iterable[Path], detect_on: str | None = None) -> list[Detections]:
    """Return the detections of each image file. `detect_on` is `raw` or `restored`; by default the model's input."""
    preprocessor = create_preprocessor(detector.info, detect_on)
    return [detector(preprocessor.process_image(read_reduced_image(path))) for path in paths]


def score_subsets(
    detector: Detector, images: Sequence[LabelledImage], file_prefixes: Mapping[str, str], detect_on: str
) -> dict[str, Scores]:
    """Score subsets of `images`, with precision and recall at the model's default thresholds.

    Args:
        detector: A detector whose threshold is `MIN_EVALUATION_SCORE`.
        images: The ground truth, with the model's class IDs.
        file_prefixes: By subset name, the start of its images' file names. The empty string selects all images.
        detect_on: `raw` or `restored`.

    Returns:
        The scores of each subset that has images.
    """
    predictions = list(predict_images(detector, images, should_restore=detect_on == "restored"))
    subset_scores = {}
    for name, prefix in file_prefixes.items():
        indices = [index for index, image in enumerate(images) if image.path.name.startswith(prefix)]
        if indices:
            subset_scores[name] = compute_scores(
                detector.info.classes,
                [images[index] for index in indices],
                [predictions[index] for index in indices],
                detector.info.get_thresholds(),
            )
    return subset_scores


def score_peer_training(result_path: Path, dataset: Dataset) -> PeerTraining:
    """Score the boxes in a JSON file with the result of the peer's `train` job on the val split of `dataset`."""
    result = json.loads(result_path.read_text())
    images = dataset.get_split("val")
    predictions = []
    for image in images:
        rows = np.reshape(result["boxes"][image.path.name], (-1, 6))
        predictions.append(Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(int), dataset.classes))
    return PeerTraining(result["minutes"], result["epochs"], compute_scores(dataset.classes, images, predictions))


def format_fraction(flags: Sequence[bool]) -> str:
    """Format how many of `flags` are true."""
    return f"{np.mean(flags):.1%} ({sum(flags)} of {len(flags)})"
