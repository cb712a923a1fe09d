"""A map that holds each animal once, however often the camera passes it."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from aqua_perception.core.detections import Detections
from aqua_perception.mapping.camera_view import MAX_RANGE, CameraView, Observations
from aqua_perception.mapping.coverage import Coverage, Tiles

MAX_ANIMALS = 1_000_000
FULL_MAP_MESSAGE = "the map is full: densities exclude later seabed and animals, and those animals can be counted again"
ANIMAL_DTYPE = np.dtype(
    [
        ("id", np.int64),
        ("class_id", np.int64),
        ("position", float, 3),  # on the latest pass, so that a vehicle can steer to it by its odometry
        ("covariance", float, (3, 3)),  # of that pass's best observation
        ("size", float),
        ("score", float),
        ("weight", float),  # the summed weight of the averaged observations
        ("distance_travelled", float),  # by the camera, when it last observed the animal
    ]
)

# Distances are in metres.
_MIN_STEP = 0.05  # a shorter camera movement is jitter
_MAX_STEP = 1.0  # a longer one is a jump of the odometry
_NEARBY_REFRESH_DISTANCE = 3.0
_SEARCH_RADIUS = 3.0
_MIN_REVISIT_DISTANCE = 1.0  # travelled between two observations that belong to different passes

_AVERAGED_OBSERVATIONS = 10
_MAX_DRIFT_MEASUREMENTS = 12
_NEW_ANIMAL_PRIOR = 0.1  # the density of unmapped animals, as a fraction of the mapped density
_CLASS_CHANGE_ODDS = 0.02


class MapSnapshot(NamedTuple):
    """A copy of a map, which another thread may serialize."""

    fixed_frame: str
    classes: tuple[str, ...]
    distance_travelled: float
    animals: np.ndarray  # of `ANIMAL_DTYPE`
    tiles: Tiles

    @property
    def is_empty(self) -> bool:
        """Whether the map has neither animals nor coverage."""
        return not len(self.animals) and not self.tiles


class _DriftMeasurement(NamedTuple):
    """The odometry's drift between two passes over one animal."""

    distance_travelled: float
    previous_distance_travelled: float
    offset_x: float
    offset_y: float


class AnimalMap:
    """Links tracks to animals by id. A track that is new to the map is re-identified as a known animal, or added.

    A match must be more likely than a new animal at that position. Its tolerance grows with the distance travelled
    since the animal was observed, and shrinks when neighbours are re-identified, since they measure the drift.

    Attributes:
        coverage: The seabed that has been in view.
        distance_travelled: The length of the camera's path, in metres.
        class_totals: The number of animals, by class index. Trailing classes without animals are omitted.
    """

    def __init__(self) -> None:
        self.clear()

    @property
    def animals(self) -> np.ndarray:
        """All animals, as rows of `ANIMAL_DTYPE`."""
        return self._table[: len(self._rows_by_id)]

    @property
    def is_full(self) -> bool:
        """Whether the animals or the coverage have reached their limit. Neither grows then, so densities stay valid."""
        return len(self._rows_by_id) >= MAX_ANIMALS or self.coverage.is_full

    def clear(self) -> None:
        """Remove all animals and coverage."""
        self.coverage = Coverage()
        self.distance_travelled = 0.0
        self.class_totals = np.zeros(0, int)
        self._table = np.zeros(0, ANIMAL_DTYPE)  # with spare capacity
        self._rows_by_id: dict[int, int] = {}
        self._camera_position = np.zeros(3)
        self._step_origin = np.full(3, np.inf)
        self._nearby_center = np.full(3, np.inf)
        self._nearby_rows = np.zeros(0, int)  # keeps the time per frame independent of the map's size
        self._drift_measurements: deque[_DriftMeasurement] = deque(maxlen=_MAX_DRIFT_MEASUREMENTS)

    def create_snapshot(self, classes: Sequence[str], fixed_frame: str) -> MapSnapshot:
        """Return a copy of the map, whose class indices refer to `classes`."""
        tiles = dict(self.coverage.tiles)
        return MapSnapshot(fixed_frame, tuple(classes), self.distance_travelled, self.animals.copy(), tiles)

    def load_snapshot(self, snapshot: MapSnapshot, classes: Sequence[str]) -> None:
        """Replace the map by `snapshot`, with class indices into `classes`, which includes the snapshot's classes."""
        self.clear()
        class_indices = np.array([classes.index(name) for name in snapshot.classes], int)
        self._table = snapshot.animals.copy()
        self._table["class_id"] = class_indices[self._table["class_id"]]
        self._rows_by_id = {animal_id: row for row, animal_id in enumerate(self._table["id"].tolist())}
        self.coverage = Coverage(snapshot.tiles)
        self.distance_travelled = snapshot.distance_travelled
        self.class_totals = np.bincount(self._table["class_id"])

    def find_animals(self, animal_ids: Iterable[int]) -> np.ndarray:
        """Return the animals that have these ids. Unknown ids are skipped."""
        rows = [self._rows_by_id[animal_id] for animal_id in animal_ids if animal_id in self._rows_by_id]
        return self._table[np.array(rows, int)]

    def get_nearest_animals(self, count: int, class_mask: np.ndarray | None = None) -> np.ndarray:
        """Return up to `count` animals of the classes in `class_mask`, by increasing distance from the camera."""
        animals = self.animals
        rows = np.arange(len(animals)) if class_mask is None else np.flatnonzero(class_mask[animals["class_id"]])
        squared_distances = ((animals["position"][rows] - self._camera_position) ** 2).sum(1)
        nearest = np.argpartition(squared_distances, count)[:count] if count < len(rows) else np.arange(len(rows))
        return animals[rows[nearest[np.argsort(squared_distances[nearest])]]]

    def get_nearest_distance(self, class_mask: np.ndarray) -> float:
        """Return the metres to the nearest animal of the classes in `class_mask`; beyond `MAX_RANGE`, possibly inf."""
        rows = self._nearby_rows[class_mask[self._table["class_id"][self._nearby_rows]]]
        distances = np.linalg.norm(self._table["position"][rows] - self._camera_position, axis=1)
        return float(distances.min(initial=np.inf))

    def update(
        self, view: CameraView, tracks: Detections, drift: float, is_image_valid: bool = True
    ) -> dict[int, tuple[int, int]]:
        """Add one frame's observations.

        Args:
            view: The frame's camera view.
            tracks: The confirmed tracks that were detected in the frame.
            drift: The odometry's error, as a fraction of the distance travelled.
            is_image_valid: False if the camera cannot see, so that the view adds no coverage.

        Returns:
            The animal id and class index of each re-identified track, by track id.
        """
        self._move_camera(view.position)
        if is_image_valid and not self.is_full:
            self.coverage.add_view(view)
        observations = view.locate_boxes(tracks.boxes)
        track_ids = tracks.get_track_ids()
        rows = np.array([self._rows_by_id.get(track_id, -1) for track_id in track_ids], int)
        new_indices = np.flatnonzero((rows < 0) & observations.is_valid)

        reidentified = {}
        if len(new_indices):
            unlinked_rows = np.setdiff1d(self._nearby_rows, rows)
            new_observations = observations.select_rows(new_indices)
            for match, row in self._associate_tracks(new_observations, tracks[new_indices], unlinked_rows, drift):
                index = new_indices[match]
                rows[index] = row
                reidentified[track_ids[index]] = self._table[["id", "class_id"]][row].item()
                self._record_reobservation(row, observations.positions[index])
            capacity = 0 if self.is_full else MAX_ANIMALS - len(self._rows_by_id)
            for index in new_indices[rows[new_indices] < 0][:capacity].tolist():
                rows[index] = self._add_animal(track_ids[index], tracks.class_ids[index])

        is_mapped = (rows >= 0) & observations.is_valid
        self._average_observations(rows[is_mapped], observations.select_rows(is_mapped), tracks.scores[is_mapped])
        return reidentified

    def _move_camera(self, position: np.ndarray) -> None:
        self._camera_position = position
        step = float(np.linalg.norm(position - self._step_origin))
        if step > _MIN_STEP:
            self.distance_travelled += min(step, _MAX_STEP)
            self._step_origin = position
        if np.linalg.norm(position - self._nearby_center) > _NEARBY_REFRESH_DISTANCE:
            radius = MAX_RANGE + _NEARBY_REFRESH_DISTANCE + _SEARCH_RADIUS
            x, y, _ = self.animals["position"].T
            rows = np.flatnonzero(np.abs(x - position[0]) < radius)
            self._nearby_rows = rows[np.abs(y[rows] - position[1]) < radius]
            self._nearby_center = position

    def _associate_tracks(
        self, observations: Observations, tracks: Detections, rows: np.ndarray, drift: float
    ) -> list[tuple[int, int]]:
        """Return the pairs of an index into `tracks` and one of `rows` that maximize the likelihood ratio."""
        positions = observations.positions[:, :2]
        stored_positions = self._table["position"][rows, :2]
        is_above_min = stored_positions > positions.min(0) - _SEARCH_RADIUS
        is_below_max = stored_positions < positions.max(0) + _SEARCH_RADIUS
        rows = rows[(is_above_min & is_below_max).all(1)]
        animals = self._table[rows]

        class_ids = tracks.class_ids[:, None]
        likelihoods = self._compute_likelihoods(observations, animals, drift)
        likelihoods *= np.where(class_ids == animals["class_id"], 1, _CLASS_CHANGE_ODDS)
        class_totals = np.pad(self.class_totals, (0, len(tracks.classes)))[class_ids]
        new_animal_densities = _NEW_ANIMAL_PRIOR * (class_totals + 1) / (self.coverage.area + 1)
        log_ratios = np.log((likelihoods / new_animal_densities).clip(min=1))
        pairs = zip(*linear_sum_assignment(log_ratios, maximize=True), strict=True)
        return [(int(index), int(rows[column])) for index, column in pairs if log_ratios[index, column] > 0]

    def _compute_likelihoods(self, observations: Observations, animals: np.ndarray, drift: float) -> np.ndarray:
        """Return the density (N, M) of each observation given each animal, with or without the measured drift."""
        offsets = observations.positions[:, None, :2] - animals["position"][:, :2]
        covariances = observations.covariances[:, None, :2, :2] + animals["covariance"][:, :2, :2]
        drift_variances = (drift * (self.distance_travelled - animals["distance_travelled"])) ** 2
        likelihoods = _compute_normal_density(offsets, covariances, drift_variances)
        if not self._drift_measurements:
            return likelihoods

        # A measurement applies best to animals that were mapped at about the same time as the one that gave it.
        measurements = np.array(self._drift_measurements)
        travelled_since = self.distance_travelled - measurements[:, 0]
        travelled_between = np.abs(animals["distance_travelled"][:, None] - measurements[:, 1])
        variances = (drift * (travelled_since + travelled_between)) ** 2 + _MIN_STEP**2
        weights = variances**-2 / (variances**-2).sum(1, keepdims=True)
        corrected_offsets = offsets - weights @ measurements[:, 2:]
        return np.maximum(likelihoods, _compute_normal_density(corrected_offsets, covariances, variances.min(1)))

    def _record_reobservation(self, row: int, position: np.ndarray) -> None:
        animal = self._table[row]
        if self.distance_travelled - animal["distance_travelled"] > _MIN_REVISIT_DISTANCE:
            offset_x, offset_y, _ = position - animal["position"]
            measurement = _DriftMeasurement(self.distance_travelled, animal["distance_travelled"], offset_x, offset_y)
            self._drift_measurements.append(measurement)
            animal["weight"] = 0  # the new pass replaces the position

    def _add_animal(self, animal_id: int, class_id: int) -> int:
        row = len(self._rows_by_id)
        if row == len(self._table):
            self._table = np.concatenate((self._table, np.zeros(max(1024, row // 2), ANIMAL_DTYPE)))
        self._rows_by_id[animal_id] = row
        self._table["id"][row] = animal_id
        self._table["class_id"][row] = class_id
        self._nearby_rows = np.append(self._nearby_rows, row)
        self.class_totals = np.pad(self.class_totals, (0, max(0, class_id + 1 - len(self.class_totals))))
        self.class_totals[class_id] += 1
        return row

    def _average_observations(self, rows: np.ndarray, observations: Observations, scores: np.ndarray) -> None:
        """Update each animal's moving average, with inverse-variance weights."""
        animals = self._table[rows]
        weights = 1 / np.trace(observations.covariances, axis1=1, axis2=2)
        is_best = (animals["weight"] == 0) | (weights * np.trace(animals["covariance"], axis1=1, axis2=2) > 1)
        animals["covariance"][is_best] = observations.covariances[is_best]
        animals["weight"] = animals["weight"] * (1 - 1 / _AVERAGED_OBSERVATIONS) + weights
        gains = weights / animals["weight"]
        animals["position"] += (observations.positions - animals["position"]) * gains[:, None]
        animals["size"] += (observations.sizes - animals["size"]) * gains
        animals["score"] += (scores - animals["score"]) * gains
        animals["distance_travelled"] = self.distance_travelled
        self._table[rows] = animals


def _compute_normal_density(offsets: np.ndarray, covariances: np.ndarray, added_variances: np.ndarray) -> np.ndarray:
    """Return the zero-mean density of `offsets` (..., 2), with `added_variances` on the diagonal of `covariances`."""
    variance_x = covariances[..., 0, 0] + added_variances
    variance_y = covariances[..., 1, 1] + added_variances
    covariance_xy = covariances[..., 0, 1]
    determinants = variance_x * variance_y - covariance_xy**2
    x = offsets[..., 0]
    y = offsets[..., 1]
    exponents = -(variance_y * x**2 - 2 * covariance_xy * x * y + variance_x * y**2) / (2 * determinants)
    return np.exp(exponents) / (2 * np.pi * np.sqrt(determinants))
