"""Calibrates a model for int8 inference, and verifies that it stays accurate."""

import itertools
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from aqua_perception.core.detections import Detections
from aqua_perception.core.image_ops import fit_size_any_orientation
from aqua_perception.datasets.dataset import Dataset, LabelledImage
from aqua_perception.datasets.splitting import TrainValSplit, split_dataset
from aqua_perception.detection.backend import build_network_input
from aqua_perception.detection.cpu_backend import DEFAULT_ENGINE
from aqua_perception.detection.detector import Detector
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.errors import AquaError
from aqua_perception.evaluation.metrics import MIN_EVALUATION_SCORE, compute_scores, predict_images
from aqua_perception.evaluation.selection import remap_to_model_classes
from aqua_perception.evaluation.unseen_images import NoUnseenImagesError, select_unseen_images
from aqua_perception.media.image_io import read_image
from aqua_perception.models.model_file import ModelInfo, read_model, write_model
from aqua_perception.models.networks import load_network
from aqua_perception.models.networks.calibration import measure_activation_ranges
from aqua_perception.pipeline.preprocessing import create_preprocessor

_log = logging.getLogger(__name__)
_MAX_CALIBRATION_IMAGES = 64

ProgressWrapper = Callable[[Iterable[Detections], int], Iterable[Detections]]


class CalibrationResult(NamedTuple):
    """The mAP50 of a calibrated model in both precisions, in percent, on `image_count` validation images."""

    float32_map50: float
    int8_map50: float
    image_count: int

    def __str__(self) -> str:
        return (
            f"mAP50 is {self.int8_map50:.1f} in int8 and {self.float32_map50:.1f} in float32, "
            f"on {self.image_count} images"
        )


def require_int8_support() -> None:
    """Raise `AquaError` unless this processor's inference engine runs int8 models."""
    if not DEFAULT_ENGINE.has_int8_support:
        raise AquaError("int8 models run on x86-64 processors only, so they cannot be verified on this machine")


def calibrate_model(
    model_path: Path, dataset: Dataset, output_path: Path, max_loss: float, wrap_progress: ProgressWrapper | None = None
) -> CalibrationResult:
    """Write a copy of a model with activation ranges, so that it runs in int8. The weights do not change.

    Args:
        model_path: The `.safetensors` model to calibrate.
        dataset: The images that the model was not trained on give the accuracy, and the others the ranges.
        output_path: The model file to write.
        max_loss: The percentage points of mAP50 that int8 may lose against float32.
        wrap_progress: Wraps the detections of each validation pass, given their count, to report progress.

    Raises:
        AquaError: If the loss exceeds `max_loss`, the processor lacks int8 support, or the validation images have no
            box of the model's classes. Nothing is written in these cases.
    """
    require_int8_support()
    info, weights = read_model(model_path)
    train_images, val_images = _split_images(dataset, info, model_path)
    val_images = remap_to_model_classes(Dataset(dataset.classes, val_images), info)
    ranges = measure_activation_ranges(load_network(model_path), _load_calibration_inputs(train_images, info))
    calibrated_info = info.model_copy(update={"ranges": ranges})

    with TemporaryDirectory() as temporary_directory:
        candidate_path = Path(temporary_directory, output_path.name)
        write_model(candidate_path, calibrated_info, weights)
        result = CalibrationResult(
            float32_map50=_measure_map50(candidate_path, "float32", val_images, wrap_progress),
            int8_map50=_measure_map50(candidate_path, "auto", val_images, wrap_progress),
            image_count=len(val_images),
        )
    if result.float32_map50 - result.int8_map50 > max_loss:
        raise AquaError(f"{result}; the loss exceeds --max-loss {max_loss:g}, so nothing was written")
    write_model(output_path, calibrated_info, weights)
    return result


def _split_images(dataset: Dataset, info: ModelInfo, model_path: Path) -> TrainValSplit:
    """Return the images on which to measure the ranges, and those on which to measure the accuracy."""
    try:
        unseen_images = select_unseen_images(dataset, info, model_path)
    except NoUnseenImagesError as error:
        _log.warning("%s; the scores may be too high, but their difference still measures the loss in int8", error)
        return split_dataset(dataset)
    scored_images = set(unseen_images or ())
    other_images = [image for image in dataset.images if image not in scored_images and image.split != "test"]
    if unseen_images and other_images:
        return other_images, unseen_images
    return split_dataset(dataset)


def _load_calibration_inputs(images: Sequence[LabelledImage], info: ModelInfo) -> Iterator[np.ndarray]:
    """Yield evenly spaced images as network inputs. Raw images alternate with the model's own preprocessing."""
    index_step = math.ceil(len(images) / _MAX_CALIBRATION_IMAGES)
    preprocessors = itertools.cycle([create_preprocessor(info, "raw"), create_preprocessor(info)])
    for image, preprocessor in zip(images[::index_step], preprocessors, strict=False):
        frame = preprocessor.process_image(read_image(image.path))
        yield build_network_input(frame, fit_size_any_orientation(frame.size, info.input_size))


def _measure_map50(
    model_path: Path, precision: str, images: Sequence[LabelledImage], wrap_progress: ProgressWrapper | None
) -> float:
    settings = DetectorSettings.validate_values(
        model=str(model_path), device="cpu", precision=precision, confidence=MIN_EVALUATION_SCORE
    )
    detector = Detector(settings)
    should_restore = create_preprocessor(detector.info).detect_on == "restored"
    predictions: Iterable[Detections] = predict_images(detector, images, should_restore)
    if wrap_progress:
        predictions = wrap_progress(predictions, len(images))
    return compute_scores(detector.info.classes, images, list(predictions)).map50
