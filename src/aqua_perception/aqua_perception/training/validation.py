"""Scoring of networks during a run, and the final model with its thresholds and reports."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from aqua_perception.core.detections import Detections
from aqua_perception.core.frame import Frame
from aqua_perception.core.image_ops import Size
from aqua_perception.datasets.coco import build_coco_document
from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.detection.backend import BackendInput, build_network_input
from aqua_perception.detection.cuda_backend import TorchBackend
from aqua_perception.detection.detector import BackendFactory, Detector
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.evaluation.metrics import MIN_EVALUATION_SCORE, Scores, compute_scores, predict_images
from aqua_perception.evaluation.report import write_report
from aqua_perception.evaluation.thresholds import Thresholds, count_images_with_box, select_thresholds
from aqua_perception.models.model_file import ModelInfo, write_model
from aqua_perception.models.networks.head import Network
from aqua_perception.models.networks.inference import pack_predictions
from aqua_perception.training.hardware import run_in_mixed_precision
from aqua_perception.training.run_directory import RunDirectory
from aqua_perception.training.training_data import TrainingData

_MAX_SAMPLE_SIZE = 100

Weights = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class ValidationResult:
    """The measurements of a finished model, at its thresholds for single images.

    Attributes:
        scores: The scores on the validation images.
        thresholds: The model's default thresholds.
        negative_count: The number of held-out negatives.
        false_alarm_count: The number of those that have a box.
    """

    scores: Scores
    thresholds: Thresholds
    negative_count: int
    false_alarm_count: int

    @property
    def false_alarm_fraction(self) -> float:
        """The fraction of the held-out negatives that have a box. There must be one."""
        return self.false_alarm_count / self.negative_count


class Validator:
    """Scores weights on the held-out images, through the same preprocessing and `Detector` as a deployed model.

    Args:
        data: The images of the run.
        model_info: Describes the model: its architecture, classes, input size and preprocessing.
        run_directory: Receives a temporary model file, and the reports.
        device: The device of the detector.
    """

    def __init__(
        self, data: TrainingData, model_info: ModelInfo, run_directory: RunDirectory, device: torch.device
    ) -> None:
        self._data = data
        self._model_info = model_info
        self._run_directory = run_directory
        self._device = device

    def score_sample(self, weights: Weights) -> Scores:
        """Score at most 100 validation images with the PyTorch back end, which needs no compilation."""
        create_backend = partial(TorchBackend, device=str(self._device))
        return self._score_sample(self._create_detector(weights, "float32", create_backend))

    def score_teacher(self, teacher: Network, student_weights: Weights) -> Scores:
        """Score `teacher` on the images of `score_sample`. It takes the place of the student in a detector."""
        backend = _NetworkBackend(teacher, self._device)
        return self._score_sample(self._create_detector(student_weights, "float32", lambda *_: backend))

    def validate_final_model(self, weights: Weights, model_name: str) -> ValidationResult:
        """Select the thresholds and score all held-out images on the deployment back end, and write the reports."""
        data = self._data
        detector = self._create_detector(weights, "auto")
        predictions = self._predict_images(detector, data.val_images)
        negative_predictions = self._predict_images(detector, data.val_negatives)
        thresholds = select_thresholds(
            len(data.classes), data.val_images, predictions, negative_predictions, self._model_info.surface
        )
        scores = compute_scores(data.classes, data.val_images, predictions, thresholds.image)

        directory = self._run_directory.path
        metadata = {"model": model_name, "detect_on": self._model_info.detect_on}
        write_report(directory, scores, data.val_images, predictions, metadata)
        val_images = [replace(image, split="val") for image in data.val_images]
        val_labels = build_coco_document(data.classes, val_images, directory.resolve())
        self._run_directory.val_labels_path.write_text(json.dumps(val_labels))
        false_alarm_count = count_images_with_box(negative_predictions, thresholds.image)
        return ValidationResult(scores, thresholds, len(negative_predictions), false_alarm_count)

    def _create_detector(self, weights: Weights, precision: str, backend: BackendFactory | None = None) -> Detector:
        path = self._run_directory.latest_model_path
        write_model(path, self._model_info, weights)
        settings = DetectorSettings.validate_values(
            model=str(path), device=str(self._device), confidence=MIN_EVALUATION_SCORE, precision=precision
        )
        return Detector(settings, backend)

    def _score_sample(self, detector: Detector) -> Scores:
        scored_images = [image for image in self._data.val_images if image.is_scored.any()]
        images = scored_images[:: math.ceil(len(scored_images) / _MAX_SAMPLE_SIZE)]
        return compute_scores(self._data.classes, images, self._predict_images(detector, images))

    def _predict_images(self, detector: Detector, images: Sequence[LabelledImage]) -> list[Detections]:
        return list(predict_images(detector, images, self._model_info.detect_on == "restored"))


class _NetworkBackend:
    """A `Backend` for a network that has no model file."""

    def __init__(self, network: Network, device: torch.device) -> None:
        self._network = network.to(device).eval()
        self._device = device
        self.description = f"{device} (PyTorch)"

    @torch.no_grad()
    def __call__(self, inputs: Sequence[BackendInput]) -> list[np.ndarray]:
        predictions = []
        for frame, size in inputs:
            pixels = torch.from_numpy(build_network_input(frame, size)).to(self._device)
            boxes, logits = run_in_mixed_precision(self._network, pixels[None])
            predictions.append(pack_predictions(boxes, logits)[0].cpu().numpy())
        return predictions

    def prepare(self, frame: Frame, size: Size) -> None:
        """Do nothing: preprocessing takes a negligible fraction of the time."""
