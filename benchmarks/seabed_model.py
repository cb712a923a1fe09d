"""Measures a seabed model as deployed, at its default thresholds: `./run python benchmarks/seabed_model.py DATA`.

DATA contains the directories `seabed`, `negatives`, `other_sites` and `clips`.
"""

from collections.abc import Iterable, Mapping
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from aqua_perception.core.counts import Count
from aqua_perception.counting.counter import Counter
from aqua_perception.datasets.loader import read_dataset
from aqua_perception.detection.detector import Detector
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.evaluation.metrics import MIN_EVALUATION_SCORE
from aqua_perception.media.image_io import list_images, read_image
from aqua_perception.models.model_file import DEFAULT_MODEL
from aqua_perception.pipeline.counting_pipeline import CountingPipeline
from aqua_perception.pipeline.playback import Playback
from aqua_perception.pipeline.preprocessing import create_preprocessor
from aqua_perception.simulation.seabed.routes import Pattern
from aqua_perception.simulation.seabed.simulation import Simulation, SimulationSettings
from harness.dives import COUNT_ERROR_COLUMNS, FIRST_TEST_SEED, count_dive, detect_dive, format_count_errors
from harness.frames import FRAME_SIZES, load_images, measure_detection_ms, measure_restored_detection_ms
from harness.result_files import ResultWriter, SaveOption, Table
from harness.scoring import detect_image_files, format_fraction, score_subsets
from harness.timing import RoundCountOption, describe_rounds, format_median, format_ratio, measure_interleaved

_FILE_PREFIXES = {"All": "", "UODD": "uodd", "URPC": "urpc"}
_CLIP_SUFFIXES = (".mp4", ".avi")
# Model-labelled. The other clips show no animal of the four classes.
_EXPECTED_CLIP_TOTALS = {"seabed-1.mp4": {"holothurian": 2}, "seabed-2.mp4": {"holothurian": 7, "starfish": 2}}
_UODD_SEQUENCE_NUMBERS = range(2021, 2171)
_IMAGE_SEQUENCE_RATE = 15  # the player's default for images without timestamps
_FRAME_STRIDE = 3
_DIVE_ALTITUDE_METERS = 2.0
_SPEED_CLIP = "seabed-2.mp4"


class Part(str, Enum):
    """A group of measurements that can be run by itself."""

    negatives = "negatives"
    close_ups = "close-ups"
    accuracy = "accuracy"
    domain_shift = "domain-shift"
    clips = "clips"
    simulation = "simulation"
    speed = "speed"


class StreamCounter:
    """Preprocesses, detects and counts the frames of one video stream, without poses."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._preprocessor = create_preprocessor(detector.info)
        self._pipeline = CountingPipeline(Counter())

    @property
    def counts(self) -> Mapping[str, Count]:
        """The counts so far, by class name."""
        return self._pipeline.counter.counts

    def count_frame(self, image: np.ndarray, time: float) -> None:
        """Process the BGR image at `time` seconds."""
        frame = self._preprocessor.process_video_frame(image, time)
        self._pipeline.update(self._detector(frame), time, time, get_frame=lambda: frame)


def report_negatives(results: ResultWriter, data_directory: Path, detector: Detector) -> None:
    """Report the fraction of the images without animals that have a detection."""
    predictions = detect_image_files(detector, list_images(data_directory / "negatives" / "val"))
    has_box = [len(detections) > 0 for detections in predictions]
    results.add(f"Images of `negatives/val` with a box: {format_fraction(has_box)}.")


def report_close_ups(results: ResultWriter, data_directory: Path, detector: Detector) -> None:
    """Report the fraction of the close-ups from other seas whose highest-scoring box has a labelled class."""
    images = read_dataset(data_directory / "other_sites" / "val.json").remap_classes(detector.info.classes).images
    predictions = detect_image_files(detector, [image.path for image in images])
    is_correct = [
        len(detections) > 0 and detections.class_ids[detections.scores.argmax()] in image.class_ids
        for image, detections in zip(images, predictions, strict=True)
    ]
    results.add(
        "Close-ups of `other_sites` val whose highest-scoring box has a correct, model-labelled class: "
        f"{format_fraction(is_correct)}."
    )


def report_accuracy(results: ResultWriter, data_directory: Path, detector: Detector) -> None:
    """Report mAP by source, input and precision, and the metrics of each class as deployed."""
    images = read_dataset(data_directory / "seabed" / "val.json").remap_classes(detector.info.classes).images
    default_input = detector.info.detect_on
    other_input = "raw" if default_input == "restored" else "restored"
    map_rows = []
    variant_scores = []
    for detect_on, precision in ((default_input, "auto"), (other_input, "auto"), (default_input, "float32")):
        settings = DetectorSettings.validate_values(
            model=detector.settings.model,
            device=detector.settings.device,
            precision=precision,
            confidence=MIN_EVALUATION_SCORE,
        )
        variant_detector = Detector(settings)
        source_scores = score_subsets(variant_detector, images, _FILE_PREFIXES, detect_on)
        cells = [f"{scores.map50:.1f} / {scores.map50_95:.1f}" for scores in source_scores.values()]
        map_rows.append([detect_on, variant_detector.backend.description, *cells])
        variant_scores.append(source_scores["All"])
    results.add(f"mAP50 / mAP50-95 on the {len(images):,} images of `seabed` val. The first row is the default.")
    results.add(Table(["Input", "Back end", *_FILE_PREFIXES], map_rows))

    class_rows = [
        [name, row.boxes, f"{row.ap50:.1f}", f"{row.confidence:g}", f"{row.precision:.1f}", f"{row.recall:.1f}"]
        for name, row in variant_scores[0].classes.items()
    ]
    results.add(Table(["Class", "Boxes", "AP50", "Threshold", "Precision, %", "Recall, %"], class_rows))


def report_domain_shift(results: ResultWriter, data_directory: Path, detector: Detector) -> None:
    """Report the fraction of each validation set's raw images that are outside the model's appearance profile."""
    profile = detector.info.appearance.get("raw")
    if profile is None:
        results.add("The model has no appearance profile.")
        return
    rows = []
    for name in ("seabed", "negatives", "other_sites"):
        is_outlier = [profile.is_outlier(read_image(path)) for path in list_images(data_directory / name / "val")]
        rows.append([f"`{name}` val", format_fraction(is_outlier)])
    results.add(Table(["Images", "Flagged as domain shift"], rows))


def count_clip(frames: Iterable[tuple[float, np.ndarray]], detector: Detector) -> list[dict[str, int]]:
    """Return the totals by class from all frames, followed by those from every third frame at each offset."""
    full_rate_counter = StreamCounter(detector)
    strided_counters = [StreamCounter(detector) for _ in range(_FRAME_STRIDE)]
    for index, (time, image) in enumerate(frames):
        full_rate_counter.count_frame(image, time)
        strided_counters[index % _FRAME_STRIDE].count_frame(image, time)
    return [
        {name: count.total for name, count in counter.counts.items() if count.total}
        for counter in (full_rate_counter, *strided_counters)
    ]


def format_totals(totals: Mapping[str, int]) -> str:
    """Format totals by class, as in `7 holothurian, 2 starfish`."""
    return ", ".join(f"{total} {name}" for name, total in totals.items()) or "0"


def report_clips(results: ResultWriter, data_directory: Path, detector: Detector) -> None:
    """Report the counts on each clip, and on the camera sequence among the validation images."""
    rows = []
    for path in sorted((data_directory / "clips").iterdir()):
        if path.suffix not in _CLIP_SUFFIXES:
            continue
        expected_totals = _EXPECTED_CLIP_TOTALS.get(path.name, {})
        run_totals = count_clip(Playback(str(path), _IMAGE_SEQUENCE_RATE), detector)
        exact_runs = f"{run_totals.count(expected_totals)} of {len(run_totals)}"
        rows.append([f"`{path.name}`", format_totals(expected_totals), *map(format_totals, run_totals), exact_runs])

    val_directory = data_directory / "seabed" / "val"
    paths = [next(val_directory.glob(f"uodd_{number:06d}.*")) for number in _UODD_SEQUENCE_NUMBERS]
    frames = ((index / _IMAGE_SEQUENCE_RATE, read_image(path)) for index, path in enumerate(paths))
    rows.append([f"{len(paths)} frames of UODD", "unknown", *map(format_totals, count_clip(frames, detector)), ""])

    stride_columns = [f"Every third, offset {offset}" for offset in range(_FRAME_STRIDE)]
    results.add(Table(["Clip", "Expected (model-labelled)", "Every frame", *stride_columns, "Exact runs"], rows))


def report_simulation(results: ResultWriter, detector: Detector, seed_count: int) -> None:
    """Report the count error on simulated dives at an altitude of 2 m."""
    rows = []
    for pattern in (Pattern.straight, Pattern.lawnmower):
        totals = []
        expected_totals = []
        for seed in range(FIRST_TEST_SEED, FIRST_TEST_SEED + seed_count):
            simulation = Simulation(SimulationSettings(seed=seed, pattern=pattern, altitude=_DIVE_ALTITUDE_METERS))
            totals.append(count_dive(simulation, detect_dive(simulation, detector)).total)
            expected_totals.append(len(simulation.get_ground_truth()["animals"]))
        mean_animal_count = f"{np.mean(expected_totals):.0f}"
        rows.append([pattern.value, seed_count, mean_animal_count, *format_count_errors(totals, expected_totals)])
    pattern_column = f"Simulated pattern, at {_DIVE_ALTITUDE_METERS:g} m"
    results.add(Table([pattern_column, "Dives", "Animals per dive", *COUNT_ERROR_COLUMNS], rows))


def report_speed(results: ResultWriter, data_directory: Path, detector: Detector, round_count: int) -> None:
    """Report the time per 720p frame, and its ratio to that of the bundled default model."""
    images = load_images(str(data_directory / "clips" / _SPEED_CLIP), FRAME_SIZES["720p"])
    bundled_detector = Detector(device=detector.settings.device, is_video=True)
    rows = []
    for name, measure_ms in (("Detect", measure_detection_ms), ("Restore and detect", measure_restored_detection_ms)):
        contenders = {
            "model": partial(measure_ms, detector, images),
            "bundled": partial(measure_ms, bundled_detector, images),
        }
        times = measure_interleaved(contenders, round_count)
        rows.append([name, format_median(times["model"]), format_ratio(times["model"], times["bundled"])])
    results.add(Table(["A 720p frame", "ms", f"Ratio to the bundled `{DEFAULT_MODEL}`"], rows))
    results.add(describe_rounds(round_count))


def main(
    data_directory: Annotated[Path, typer.Argument(metavar="DATA", exists=True, file_okay=False)],
    model: str = DEFAULT_MODEL,
    device: str = "auto",
    selected_parts: Annotated[list[Part] | None, typer.Option("--part", help="Repeatable. Default: all.")] = None,
    seed_count: Annotated[int, typer.Option("--seeds", min=1, help="Simulated dives of each pattern.")] = 20,
    round_count: RoundCountOption = 7,
    result_name: SaveOption = None,
) -> None:
    """Print the false-positive rate, the accuracy, the count errors and the speed of a seabed model."""
    parts = selected_parts or list(Part)
    image_detector = Detector(model=model, device=device)
    video_detector = Detector(model=model, device=device, is_video=True)
    with ResultWriter(f"Seabed model `{image_detector.path.stem}`", result_name) as results:
        results.add(f"Back end: {image_detector.backend.description}. Input: {image_detector.info.detect_on}.")
        thresholds = zip(image_detector.info.classes, image_detector.thresholds, video_detector.thresholds, strict=True)
        threshold_rows = [[name, f"{for_images:g}", f"{for_video:g}"] for name, for_images, for_video in thresholds]
        results.add(Table(["Class", "Threshold for images", "Threshold for video"], threshold_rows))
        if Part.negatives in parts:
            report_negatives(results, data_directory, image_detector)
        if Part.close_ups in parts:
            report_close_ups(results, data_directory, image_detector)
        if Part.accuracy in parts:
            report_accuracy(results, data_directory, image_detector)
        if Part.domain_shift in parts:
            report_domain_shift(results, data_directory, image_detector)
        if Part.clips in parts:
            report_clips(results, data_directory, video_detector)
        if Part.simulation in parts:
            report_simulation(results, video_detector, seed_count)
        if Part.speed in parts:
            report_speed(results, data_directory, video_detector, round_count)


if __name__ == "__main__":
    typer.run(main)
