"""Measures the count error on simulated dives, against ByteTrack: `./run python benchmarks/counting.py`."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
import typer
from scipy.spatial.distance import cdist

from aqua_perception.core.detections import Detections
from aqua_perception.detection.detector import Detector
from aqua_perception.simulation.seabed.routes import Pattern
from aqua_perception.simulation.seabed.simulation import Simulation, SimulationSettings
from harness.dives import COUNT_ERROR_COLUMNS, FIRST_TEST_SEED, count_dive, detect_dive, format_count_errors
from harness.peer import describe_peer, run_peer
from harness.result_files import ResultWriter, SaveOption, Table
from simulated_inputs import degrade_detections


def count_bytetrack_ids(dives: Sequence[Sequence[Detections]]) -> list[int]:
    """Return the number of track IDs that ByteTrack assigns in each dive, given the detections of its frames."""
    dive_arrays = []
    for frame_detections in dives:
        frame_arrays = []
        for frame_index, detections in enumerate(frame_detections):
            frame_indices = np.full(len(detections), frame_index)
            frame_arrays.append(
                np.column_stack((frame_indices, detections.boxes, detections.scores, detections.class_ids))
            )
        dive_arrays.append(np.vstack(frame_arrays))
    with TemporaryDirectory() as temporary_directory:
        archive_path = Path(temporary_directory, "boxes.npz")
        np.savez(archive_path, *dive_arrays)
        return list(run_peer("count_bytetrack_ids", archive_path))


def measure_position_errors(
    simulation: Simulation, frame_detections: Sequence[Detections], true_animals: Sequence[dict[str, Any]]
) -> list[float]:
    """Return each mapped animal's distance in metres to the nearest true one, given poses without drift.

    The odometry of `simulation` is replaced by its true route.
    """
    simulation.samples = [sample._replace(odometry=simulation.dive.route(sample.time)) for sample in simulation.samples]
    mapped_positions = count_dive(simulation, frame_detections).animal_map.animals["position"]
    return list(cdist(mapped_positions, [animal["position"] for animal in true_animals]).min(axis=1))


def report_pattern(results: ResultWriter, dives: Sequence[SimulationSettings], detector: Detector | None) -> None:
    """Report the count errors and the position error over dives with one pattern and altitude."""
    totals: defaultdict[str, list[int]] = defaultdict(list)
    expected_totals = []
    degraded_dives = []
    position_errors = []
    briefly_visible_count = 0
    for settings in dives:
        simulation = Simulation(settings)
        ground_truth = simulation.get_ground_truth()
        expected_totals.append(len(ground_truth["animals"]))
        briefly_visible_count += ground_truth["glimpsed"]

        detections = list(degrade_detections(simulation.iterate_visible_animals(), simulation.dive.size, settings.seed))
        degraded_dives.append(detections)
        totals["Degraded boxes"].append(count_dive(simulation, detections).total)
        totals["Degraded boxes, without poses"].append(count_dive(simulation, detections, has_poses=False).total)
        if detector is not None:
            detections = detect_dive(simulation, detector)
            totals[f"`{detector.path.stem}`"].append(count_dive(simulation, detections).total)
        position_errors += measure_position_errors(simulation, detections, ground_truth["animals"])
    totals["ByteTrack's IDs, on degraded boxes"] = count_bytetrack_ids(degraded_dives)

    title = f"{dives[0].pattern.value.capitalize()} at {dives[0].altitude:g} m, {np.mean(expected_totals):.0f} animals"
    rows = [[name, *format_count_errors(dive_totals, expected_totals)] for name, dive_totals in totals.items()]
    results.add(Table([title, *COUNT_ERROR_COLUMNS], rows))
    results.add(
        f"Another {briefly_visible_count / sum(expected_totals):.1%} of animals are visible in only one or two frames. "
        f"With true poses, the median position error is {100 * np.median(position_errors):.1f} cm."
    )


def main(
    first_seed: Annotated[int, typer.Option("--first")] = FIRST_TEST_SEED,
    seed_count: Annotated[int, typer.Option("--seeds", min=1, help="Dives of each pattern.")] = 20,
    patterns: str = "straight,lawnmower,hover",
    altitude: float = 1.5,
    should_run_detector: Annotated[bool, typer.Option("--detector/--no-detector")] = True,
    result_name: SaveOption = None,
) -> None:
    """Print a table for each pattern."""
    detector = Detector(is_video=True) if should_run_detector else None
    seeds = range(first_seed, first_seed + seed_count)
    with ResultWriter("Count error on simulated dives", result_name) as results:
        results.add(f"Dives of each pattern: {seed_count}. {describe_peer()}")
        for pattern in map(Pattern, patterns.split(",")):
            dives = [SimulationSettings(seed=seed, pattern=pattern, altitude=altitude) for seed in seeds]
            report_pattern(results, dives, detector)


if __name__ == "__main__":
    typer.run(main)
