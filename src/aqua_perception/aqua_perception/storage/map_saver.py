"""Saves the map on a background thread as it grows."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from aqua_perception.counting.counter import Counter
from aqua_perception.mapping.animal_map import AnimalMap, MapSnapshot
from aqua_perception.storage.state_store import StateStore

_COVERAGE_SAVE_INTERVAL_SECONDS = 5.0  # applies while no animal is added
_IDLE_FACTOR = 20  # the pause after a save, in multiples of that save's duration


class _MapVersion(NamedTuple):
    animal_count: int
    covered_area: float
    distance_travelled: float


class MapSaver:
    """Saves soon after each new animal, and less often as the map gets large."""

    def __init__(self, counter: Counter, store: StateStore) -> None:
        self._counter = counter
        self._store = store
        self._executor = ThreadPoolExecutor(1)
        self._write_future: Future[None] | None = None
        self._saved_version = _get_version(counter.animal_map)
        self._save_time = -_COVERAGE_SAVE_INTERVAL_SECONDS
        self._min_interval_seconds = 0.0

    def save_if_due(self) -> None:
        """Start a save if the map has changed and the previous save is long enough ago."""
        version = _get_version(self._counter.animal_map)
        if self._is_writing() or version == self._saved_version:
            return
        interval_seconds = self._min_interval_seconds
        if version.animal_count == self._saved_version.animal_count:
            interval_seconds = max(interval_seconds, _COVERAGE_SAVE_INTERVAL_SECONDS)
        if time.monotonic() - self._save_time > interval_seconds:
            self._start_write(version)

    def flush(self) -> None:
        """Save any change, and wait until it is written."""
        version = _get_version(self._counter.animal_map)
        if self._is_writing() or version != self._saved_version:
            self._start_write(version).result()

    def _is_writing(self) -> bool:
        return self._write_future is not None and not self._write_future.done()

    def _start_write(self, version: _MapVersion) -> Future[None]:
        self._write_future = self._executor.submit(self._write_map, self._counter.get_map_snapshot(), version)
        return self._write_future

    def _write_map(self, snapshot: MapSnapshot, version: _MapVersion) -> None:
        start_time = time.monotonic()
        if self._store.write_map(snapshot):
            self._saved_version = version
        self._save_time = time.monotonic()
        self._min_interval_seconds = _IDLE_FACTOR * (self._save_time - start_time)


def _get_version(animal_map: AnimalMap) -> _MapVersion:
    return _MapVersion(len(animal_map.animals), animal_map.coverage.area, animal_map.distance_travelled)
