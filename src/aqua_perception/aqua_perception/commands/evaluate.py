"""`aqua evaluate`."""

import logging
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from aqua_perception.commands.console import show_progress
from aqua_perception.commands.options import DatasetArgument, DetectOnOption, DeviceOption, ModelOption
from aqua_perception.commands.reporting import load_and_report_dataset, print_scores
from aqua_perception.datasets.file_index import REPORT_DIRECTORY_SUFFIX
from aqua_perception.detection.detector import Detector
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.models.model_file import DEFAULT_MODEL
from aqua_perception.pipeline.preprocessing import create_preprocessor
from aqua_perception.utils.files import require_distinct_outputs

_log = logging.getLogger(__name__)


class EvaluationSplit(str, Enum):
    """The values of `--split`."""

    auto = "auto"
    train = "train"
    val = "val"
    test = "test"
    all = "all"


def evaluate(
    dataset_path: DatasetArgument,
    model: ModelOption = DEFAULT_MODEL,
    output_directory: Annotated[
        Path | None, typer.Option("--output", "-o", help="The directory for the report. Default: MODEL.evaluation.")
    ] = None,
    split: Annotated[
        EvaluationSplit, typer.Option(help="The images to score. auto: val, test or all, but never training images.")
    ] = EvaluationSplit.auto,
    detect_on: DetectOnOption = None,
    device: DeviceOption = "auto",
    precision: Annotated[str, typer.Option(help="auto, half or float32.")] = "auto",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an edited report, or other files.")] = False,
) -> None:
    """Score a model on labelled images, with the same preprocessing and detector as the nodes."""
    from aqua_perception.evaluation.metrics import MIN_EVALUATION_SCORE, compute_scores, predict_images
    from aqua_perception.evaluation.report import REPORT_FILE_NAMES, require_report_directory, write_report
    from aqua_perception.evaluation.selection import select_evaluation_images

    settings = DetectorSettings.validate_values(
        model=model, device=device, precision=precision, confidence=MIN_EVALUATION_SCORE
    )
    detector = Detector(settings)
    model_name = detector.path.stem
    output_directory = output_directory or Path(model_name + REPORT_DIRECTORY_SUFFIX)
    require_report_directory(output_directory, overwrite)

    dataset = load_and_report_dataset(dataset_path)
    input_paths = [dataset_path, *dataset.label_paths, *(image.path for image in dataset.images)]
    require_distinct_outputs([output_directory / file_name for file_name in REPORT_FILE_NAMES], input_paths)
    images = select_evaluation_images(dataset, split.value, detector.info, detector.path)
    preprocessing = create_preprocessor(detector.info, detect_on).detect_on
    _log.info("%s on %s, %d %s images", model_name, detector.backend.description, len(images), preprocessing)
    predictions = list(show_progress(predict_images(detector, images, preprocessing == "restored"), len(images)))

    scores = compute_scores(detector.info.classes, images, predictions, detector.info.get_thresholds())
    print_scores(scores)
    metadata = {"model": detector.path.name, "detect_on": preprocessing}
    require_report_directory(output_directory, overwrite)  # it may have been edited during the evaluation
    write_report(output_directory, scores, images, predictions, metadata)
    _log.info("wrote the scores, precision-recall curves and worst images to '%s'", output_directory)
