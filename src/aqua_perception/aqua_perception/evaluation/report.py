"""The evaluation report: scores, precision-recall curves and a grid of the images with the most errors."""

import hashlib
import io
import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from aqua_perception.core.box_ops import xyxy_to_xywh
from aqua_perception.core.detections import Detections
from aqua_perception.core.image_ops import fit_size, resize_image
from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.datasets.file_index import PLOT_FILE_NAMES, SCORES_FILE_NAME
from aqua_perception.errors import AquaError
from aqua_perception.evaluation.matching import match_detections
from aqua_perception.evaluation.metrics import Scores
from aqua_perception.media.image_io import read_image
from aqua_perception.utils.files import compute_file_checksum, require_writable_output, write_atomically

REPORT_FILE_NAMES = (*PLOT_FILE_NAMES, SCORES_FILE_NAME)
_REPORT_HEADER = {"report": "aqua evaluate"}
_CHECKSUMS_KEY = "sha256"

_MAX_CURVE_COUNT = 10
_MAX_LEGEND_LENGTH = 40  # characters
_CURVE_FIGURE_INCHES = (7, 5)

_GRID_ROWS = 3
_GRID_COLUMNS = 3
_GRID_FIGURE_INCHES = (5.5 * _GRID_COLUMNS, 3.8 * _GRID_ROWS)
_THUMBNAIL_SIZE = (640, 400)
_MAX_TITLE_LENGTH = 50  # characters
_MAX_CAPTION_LENGTH = 20  # characters


class _ImageOutcome(NamedTuple):
    """The boxes of one image at one score threshold."""

    image: LabelledImage
    true_positives: Detections
    false_negatives: Detections
    false_positives: Detections

    @property
    def error_count(self) -> int:
        return len(self.false_negatives) + len(self.false_positives)


def require_report_directory(output_directory: Path, overwrite: bool) -> None:
    """Check that a report can be written to `output_directory`. An unedited report may always be replaced.

    Raises:
        AquaError: If `output_directory` is a file, or if other files would be replaced and `overwrite` is false.
    """
    if output_directory.exists() and not output_directory.is_dir():
        raise AquaError(f"output '{output_directory}' must be a directory")
    unedited_names = _find_unedited_files(output_directory)
    for file_name in reversed(REPORT_FILE_NAMES):
        if file_name not in unedited_names:
            require_writable_output(output_directory / file_name, overwrite)


def write_report(
    output_directory: Path,
    scores: Scores,
    images: Sequence[LabelledImage],
    predictions: Sequence[Detections],
    metadata: dict[str, str],
) -> None:
    """Write `scores.json`, `precision-recall.png` and `misses.jpg`, each atomically.

    `scores.json` holds the checksums of all three, by which `require_report_directory` detects edits.

    Args:
        output_directory: The directory, which is created if necessary.
        scores: The result of `compute_scores` for `images` and `predictions`.
        images: The ground truth.
        predictions: The detections of each image.
        metadata: Additional entries for `scores.json`.
    """
    content = {**_REPORT_HEADER, **metadata, "pictures": len(images), **asdict(scores)}
    curves_name, misses_name = PLOT_FILE_NAMES
    files = {
        curves_name: _plot_precision_recall(scores),
        misses_name: _plot_worst_images(images, predictions, scores),
        SCORES_FILE_NAME: json.dumps(content).encode(),
    }
    checksums = {file_name: hashlib.sha256(data).hexdigest() for file_name, data in files.items()}
    files[SCORES_FILE_NAME] = json.dumps({**content, _CHECKSUMS_KEY: checksums}).encode()
    for file_name, data in files.items():
        with write_atomically(output_directory / file_name) as temporary_path:
            temporary_path.write_bytes(data)


def _find_unedited_files(directory: Path) -> list[str]:
    """Return the names of the files in `directory` that are exactly as `write_report` wrote them."""
    with suppress(OSError, ValueError, TypeError, AttributeError, KeyError, RecursionError):
        text = (directory / SCORES_FILE_NAME).read_text("utf-8")
        content: dict[str, Any] = json.loads(text)
        is_reformatted = json.dumps(content) != text
        expected_checksums = content.pop(_CHECKSUMS_KEY)
        checksums = {
            name: compute_file_checksum(directory / name) for name in PLOT_FILE_NAMES if (directory / name).is_file()
        }
        if not is_reformatted:
            checksums[SCORES_FILE_NAME] = hashlib.sha256(json.dumps(content).encode()).hexdigest()
        return [name for name, checksum in checksums.items() if checksum == expected_checksums[name]]
    return []


def _plot_precision_recall(scores: Scores) -> bytes:
    class_names = sorted(scores.classes, key=lambda name: scores.classes[name].boxes, reverse=True)
    with _create_figure(_CURVE_FIGURE_INCHES) as figure:
        axes = figure.subplots()
        for name in class_names[:_MAX_CURVE_COUNT]:
            class_scores = scores.classes[name]
            # Without the leading space, the legend would omit a name that starts with an underscore.
            axes.plot(class_scores.curve, label=f" {name[:_MAX_LEGEND_LENGTH]}: AP50 {class_scores.ap50:.1f}")
        axes.legend()
        axes.set(title=f"mAP50 {scores.map50:.1f}", xlabel="recall, %", ylabel="precision, %")
        axes.set(xlim=(0, 100), ylim=(0, 102))
        return _encode_figure(figure, "png")


def _plot_worst_images(images: Sequence[LabelledImage], predictions: Sequence[Detections], scores: Scores) -> bytes:
    outcomes = [
        _classify_boxes(image, detections, scores) for image, detections in zip(images, predictions, strict=True)
    ]
    outcomes.sort(key=lambda outcome: outcome.error_count, reverse=True)
    with _create_figure(_GRID_FIGURE_INCHES) as figure:
        figure.suptitle("False negatives in red, false positives in yellow, true positives in green")
        for position, outcome in enumerate(outcomes[: _GRID_ROWS * _GRID_COLUMNS], start=1):
            _draw_outcome(figure.add_subplot(_GRID_ROWS, _GRID_COLUMNS, position), outcome)
        return _encode_figure(figure, "jpg")


def _classify_boxes(image: LabelledImage, detections: Detections, scores: Scores) -> _ImageOutcome:
    class_thresholds = {name: class_scores.confidence for name, class_scores in scores.classes.items()}
    thresholds = np.array([class_thresholds.get(name, scores.confidence) for name in detections.classes])
    match = match_detections(image, detections)
    is_detected = (match.ground_truth.scores >= thresholds[match.ground_truth.class_ids]) & (
        match.ground_truth.scores > 0
    )
    return _ImageOutcome(
        image,
        true_positives=match.ground_truth[is_detected],
        false_negatives=match.ground_truth[~is_detected],
        false_positives=match.false_positives[
            match.false_positives.scores >= thresholds[match.false_positives.class_ids]
        ],
    )


def _draw_outcome(axes: Axes, outcome: _ImageOutcome) -> None:
    image = outcome.image
    width, height = image.size
    thumbnail = resize_image(read_image(image.path), fit_size(image.size, _THUMBNAIL_SIZE))
    axes.set(xticks=[], yticks=[], title=image.path.name[-_MAX_TITLE_LENGTH:])
    axes.imshow(thumbnail[..., ::-1], extent=(0, width, height, 0))
    _draw_boxes(axes, outcome.true_positives, "lime", has_captions=False)
    _draw_boxes(axes, outcome.false_negatives, "red", has_captions=True)
    _draw_boxes(axes, outcome.false_positives, "yellow", has_captions=True)


def _draw_boxes(axes: Axes, detections: Detections, color: str, has_captions: bool) -> None:
    for (left, top, width, height), name in zip(xyxy_to_xywh(detections.boxes), detections.names, strict=True):
        axes.add_patch(Rectangle((left, top), width, height, fill=False, color=color))
        if has_captions:
            axes.text(left, top, name[:_MAX_CAPTION_LENGTH], color=color, size=7, va="bottom", clip_on=True)


@contextmanager
def _create_figure(size_inches: tuple[float, float]) -> Iterator[Figure]:
    """Yield a figure whose text, within the block, is not parsed as TeX."""
    with rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a class name may use a script that the font lacks
        yield Figure(size_inches, layout="constrained")


def _encode_figure(figure: Figure, image_format: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=image_format)
    return buffer.getvalue()
