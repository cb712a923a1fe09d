"""Counts the animals of simulated dives."""

from collections.abc import Iterable, Sequence

import numpy as np

from aqua_perception.core.detections import Detections
from aqua_perception.counting.counter import Counter
from aqua_perception.detection.detector import Detector
from aqua_perception.pipeline.preprocessing import create_preprocessor
from aqua_perception.simulation.seabed.simulation import Simulation
from simulated_inputs import get_camera_view

FIRST_TEST_SEED = 100  # lower seeds are for tuning
COUNT_ERROR_COLUMNS = ("Mean absolute error, %", "Largest absolute error, %", "Mean signed error, %")


def detect_dive(simulation: Simulation, detector: Detector) -> list[Detections]:
    """Render, preprocess and detect each frame of a dive, as the launch file's pipeline does."""
    preprocessor = create_preprocessor(detector.info)
    return [
        detector(preprocessor.process_video_frame(simulation.dive.render_frame(sample.time), sample.time))
        for sample in simulation.samples
    ]


def count_dive(simulation: Simulation, frame_detections: Iterable[Detections], has_poses: bool = True) -> Counter:
    """Return a counter that has processed the detections of each frame of a dive."""
    counter = Counter()
    for sample, detections in zip(simulation.samples, frame_detections, strict=True):
        view = get_camera_view(simulation, sample) if has_poses else None
        counter.update(detections, sample.time, view=view)
    return counter


def format_count_errors(totals: Sequence[int], expected_totals: Sequence[int]) -> list[str]:
    """Return the cells of `COUNT_ERROR_COLUMNS`, from the counted and the true total of each dive."""
    errors = 100 * (np.divide(totals, expected_totals) - 1)
    return [f"{np.abs(errors).mean():.1f}", f"{np.abs(errors).max():.1f}", f"{errors.mean():+.1f}"]
