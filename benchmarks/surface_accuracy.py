"""Scores a surface model: `./run python benchmarks/surface_accuracy.py COMPOSITES REAL`.

COMPOSITES is the output of `aqua compose`. In REAL, the file names of photos with a dead fish start with `pos`, and
the others with `neg`.
"""

from pathlib import Path
from typing import Annotated

import typer

from aqua_perception.datasets.loader import read_dataset
from aqua_perception.detection.detector import Detector
from aqua_perception.evaluation.metrics import MIN_EVALUATION_SCORE
from aqua_perception.models.model_file import SURFACE_MODEL
from aqua_perception.simulation.pond.lighting import LIGHTING_CONDITIONS
from harness.result_files import ResultWriter, SaveOption, Table
from harness.scoring import detect_image_files, format_fraction, score_subsets

_INPUTS = ("raw", "restored")
_COMPOSITE_PREFIXES = {"all": ""} | {name: name for name in LIGHTING_CONDITIONS}
_PHOTO_PREFIXES = {"With a dead fish": "pos", "Without one": "neg"}


def score_composites(detector: Detector, composites_path: Path) -> Table:
    """Return the synthetic mAP50 by lighting condition and input."""
    images = read_dataset(composites_path).get_split("val")
    columns = {}
    for detect_on in _INPUTS:
        column = {}
        for name, scores in score_subsets(detector, images, _COMPOSITE_PREFIXES, detect_on).items():
            image_count = sum(image.path.name.startswith(_COMPOSITE_PREFIXES[name]) for image in images)
            column[f"{name} ({image_count})"] = f"{scores.map50:.1f}"
        columns[f"Synthetic mAP50, {detect_on}"] = column
    return Table.from_columns("Lighting (images)", columns)


def score_photos(detector: Detector, photos_path: Path) -> Table:
    """Return the fraction of the real photos that have a detection at the model's default threshold."""
    paths = [image.path for image in read_dataset(photos_path).images]
    thresholds = detector.info.get_thresholds()
    rows = []
    for name, prefix in _PHOTO_PREFIXES.items():
        subset_paths = [path for path in paths if path.name.startswith(prefix)]
        row = [name]
        for detect_on in _INPUTS:
            predictions = detect_image_files(detector, subset_paths, detect_on)
            has_box = [any(detections.scores >= thresholds[detections.class_ids]) for detections in predictions]
            row.append(format_fraction(has_box))
        rows.append(row)
    return Table(["Real photos", *(f"With a box, {detect_on}" for detect_on in _INPUTS)], rows)


def main(
    composites_path: Annotated[Path, typer.Argument(metavar="COMPOSITES", exists=True)],
    photos_path: Annotated[Path, typer.Argument(metavar="REAL", exists=True)],
    model: str = SURFACE_MODEL,
    result_name: SaveOption = None,
) -> None:
    """Print the scores of a surface model's card."""
    detector = Detector(model=model, confidence=MIN_EVALUATION_SCORE)
    with ResultWriter(f"Surface model `{detector.path.stem}`", result_name) as results:
        thresholds = ", ".join(f"{threshold:g}" for threshold in detector.info.get_thresholds())
        results.add(f"Back end: {detector.backend.description}. Default threshold: {thresholds}.")
        results.add(score_composites(detector, composites_path))
        results.add(score_photos(detector, photos_path))


if __name__ == "__main__":
    typer.run(main)
