"""A deterministic simulated survey: a dive, noisy sensor readings and the ground truth."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from pydantic import Field

from aqua_perception.core.box_ops import clip_boxes, get_box_centers
from aqua_perception.core.detections import Detections
from aqua_perception.simulation.seabed.animals import ANIMALS
from aqua_perception.simulation.seabed.dive import Dive
from aqua_perception.simulation.seabed.routes import Pattern, VehicleState, create_survey_route
from aqua_perception.simulation.seabed.seabed import CELL_SIDE_METERS, Seabed
from aqua_perception.utils.settings import Settings

_SEED_SALT = 0x51A  # makes the random stream independent of `Dive`'s, which has the same seed
_SEABED_MARGIN_ALTITUDES = 1.6  # the camera's range around the route
_MIN_VISIBLE_FRAMES = 3  # an animal in fewer frames cannot be distinguished from a false positive
_ALTIMETER_STD_METERS = 0.01
_DRIFT_BEARING_STD_RADIANS = 0.1  # of the drift direction's random walk, after one metre


class SimulationSettings(Settings):
    """The options of `aqua simulate`, whose help text describes them."""

    seed: int = Field(0, ge=0, lt=2**32)
    pattern: Pattern = Pattern.straight
    altitude: float = Field(1.5, ge=0.8, le=3)
    turbidity: float = Field(1.0, ge=0, le=5)
    drift: float = Field(0.01, ge=0, le=0.2)
    dropped: float = Field(0.03, ge=0, le=0.9)
    rate: float = Field(10.0, ge=1, le=60)


class SensorSample(NamedTuple):
    """The sensor readings at the time of one frame."""

    time: float  # seconds since the start of the dive
    odometry: VehicleState  # includes drift
    altitude: float  # metres; includes noise


class Simulation:
    """A survey of a seabed that is generated to cover the route.

    Attributes:
        settings: The settings that determine the survey.
        dive: Renders the frames, and holds the true route and the seabed.
        samples: The sensor readings of each frame that was not dropped, in time order.
    """

    def __init__(self, settings: SimulationSettings) -> None:
        self.settings = settings
        rng = np.random.default_rng((settings.seed, _SEED_SALT))
        route, duration_seconds = create_survey_route(settings.pattern, settings.altitude, rng)
        times = np.arange(0, duration_seconds, 1 / settings.rate).tolist()
        true_states = [route(time) for time in times]
        true_positions = np.array([(state.x, state.y) for state in true_states])

        seabed = _create_seabed(rng, true_positions, _SEABED_MARGIN_ALTITUDES * settings.altitude)
        self.dive = Dive(settings.seed, scene=(seabed, route), turbidity=settings.turbidity)

        odometry_positions = _add_odometry_drift(rng, true_positions, settings.drift)
        self.samples: list[SensorSample] = []
        for time, state, (x, y) in zip(times, true_states, odometry_positions.tolist(), strict=True):
            if rng.random() < settings.dropped:
                continue
            measured_altitude = state.altitude + rng.normal(0, _ALTIMETER_STD_METERS)
            self.samples.append(SensorSample(time, state._replace(x=x, y=y), measured_altitude))

    def iterate_visible_animals(self) -> Iterator[Detections]:
        """Yield, for each sample, the animals whose box centre is inside the frame, with boxes clipped to the frame."""
        for sample in self.samples:
            animals = self.dive.get_ground_truth(sample.time)
            centers = get_box_centers(animals.boxes)
            is_center_inside = np.all((centers > 0) & (centers < self.dive.size), axis=1)
            visible_animals = animals[is_center_inside]
            yield replace(visible_animals, boxes=clip_boxes(visible_animals.boxes, self.dive.size))

    def get_ground_truth(self) -> dict[str, Any]:
        """Return the content of `truth.json`.

        `animals` and `counts` cover the animals that are visible in at least three frames. `glimpsed` is the number
        that are visible in one or two.
        """
        frame_counts: Counter[int] = Counter()
        for detections in self.iterate_visible_animals():
            assert detections.track_ids is not None
            frame_counts.update(detections.track_ids.tolist())
        animal_ids = sorted(animal_id for animal_id, count in frame_counts.items() if count >= _MIN_VISIBLE_FRAMES)

        seabed = self.dive.seabed
        class_names = list(ANIMALS)
        class_counts = dict.fromkeys(class_names, 0)
        animals = []
        for animal_id in animal_ids:
            class_name = class_names[seabed.animals[animal_id].class_id]
            x, y = seabed.animal_positions[animal_id].round(4)
            animals.append({"id": animal_id, "class_id": class_name, "position": [x, y, 0.0]})
            class_counts[class_name] += 1
        return {
            "counts": class_counts,
            "glimpsed": len(frame_counts) - len(animal_ids),
            "frames": len(self.samples),
            "synthetic": True,
            "settings": self.settings.model_dump(mode="json"),
            "animals": animals,
        }


def _create_seabed(rng: Generator, positions: np.ndarray, margin_meters: float) -> Seabed:
    """Return a seabed that covers the bounding box of `positions` (N, 2) and a margin around it."""
    north_west_corner = (positions[:, 0].min() - margin_meters, positions[:, 1].max() + margin_meters)
    extent_meters = np.ptp(positions, axis=0) + 2 * margin_meters
    column_count, row_count = np.ceil(extent_meters / CELL_SIDE_METERS).astype(int).tolist()
    return Seabed(rng, column_count, row_count, occupancy=0.25, mm_per_pixel=2, origin=north_west_corner)


def _add_odometry_drift(rng: Generator, positions: np.ndarray, drift: float) -> np.ndarray:
    """Add an error to `positions` (N, 2) that grows by `drift` per metre travelled, in a slowly varying direction."""
    step_lengths = np.linalg.norm(np.diff(positions, axis=0, prepend=positions[:1]), axis=1)
    initial_bearing = rng.uniform(0, 2 * np.pi)
    bearings = initial_bearing + np.cumsum(rng.normal(0, _DRIFT_BEARING_STD_RADIANS * np.sqrt(step_lengths)))
    directions = np.column_stack((np.cos(bearings), np.sin(bearings)))
    return positions + drift * np.cumsum(step_lengths[:, None] * directions, axis=0)
