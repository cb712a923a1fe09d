"""Persists a counter's state, and logs and delivers its alerts."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from aqua_perception.counting.alerts import Alert
from aqua_perception.counting.counter import Counter
from aqua_perception.counting.settings import STALE_RULE
from aqua_perception.errors import AquaError
from aqua_perception.storage.alert_log import AlertLog
from aqua_perception.storage.events import create_event, remove_snapshot_prefix
from aqua_perception.storage.map_saver import MapSaver
from aqua_perception.storage.outbox import Outbox
from aqua_perception.storage.paths import (
    BACKLOG_NAME,
    EXPORT_MARKER_NAME,
    STATE_NAME,
    STATELESS_BACKLOG_NAME,
    get_camera_directory,
)
from aqua_perception.storage.run_export import export_map, export_totals
from aqua_perception.storage.state import StoredState
from aqua_perception.storage.state_store import StateStore

_log = logging.getLogger(__name__)
_FIXED_CAMERA_SAVE_INTERVAL_SECONDS = 10.0  # between saves for which only track positions have changed
_MOVING_CAMERA_SAVE_INTERVAL_SECONDS = 0.9


class CounterRecorder:
    """Restores a new counter from disk, and records what it does afterwards. Not thread-safe.

    With a `state_folder`, the state, the map, the alert log and snapshots are written there. Without one, each run
    starts from zero, and its results are exported when it ends.

    Args:
        counter: A counter that has not processed a frame. Its settings give `state_folder` and `webhook`.
        namespace: The camera's ROS namespace, which names its directory and its events.
        restart_directory: Where the state survives a crash if there is no `state_folder`.
        export_directory: Where results are exported if there is no `state_folder`. Empty for the default directory.

    Raises:
        AquaError: If the directory or the webhook's URL cannot be used.
    """

    def __init__(
        self, counter: Counter, namespace: str = "", restart_directory: Path | None = None, export_directory: str = ""
    ) -> None:
        settings = counter.settings
        self.directory = get_camera_directory(settings.state_folder or export_directory, namespace)
        self._counter = counter
        self._namespace = namespace
        self._is_persistent = bool(settings.state_folder)
        self._store: StateStore | None = None
        self._map_saver: MapSaver | None = None
        self._alert_log: AlertLog | None = None
        self._saved_state = StoredState()
        self._save_time = time.monotonic()

        state_directory = self.directory if self._is_persistent else restart_directory
        if state_directory:
            self._store = StateStore(state_directory)
            (state_directory / EXPORT_MARKER_NAME).unlink(missing_ok=True)
            self._saved_state = self._store.read_state()
            elapsed_seconds = max(0, time.time() - self._saved_state.saved_at)
            counter.load_state(self._saved_state.to_counter_state(), elapsed_seconds, self._store.read_map())
            self._map_saver = MapSaver(counter, self._store)
            if self._is_persistent:
                self._alert_log = AlertLog(state_directory, self._store.write_errors)
        backlog_path = self.directory / (BACKLOG_NAME if self._is_persistent else STATELESS_BACKLOG_NAME)
        self._outbox = Outbox(settings.webhook, self._saved_state.undelivered, backlog_path)

    def get_warnings(self) -> list[str]:
        """Return the current write and delivery problems."""
        write_errors = self._store.write_errors.messages if self._store else []
        return write_errors + self._outbox.get_warnings()

    def record_alerts(self, transitions: list[Alert], get_image: Callable[[], np.ndarray | None]) -> list[Alert]:
        """Log, queue and save alert transitions, and return them with their snapshots attached.

        Args:
            transitions: Transitions that the counter's alert manager has already applied.
            get_image: Returns the current BGR image, if there is one. It is called only for a snapshot.
        """
        if self._alert_log:
            transitions = _attach_snapshot(self._alert_log, transitions, get_image)
            self._counter.alert_manager.apply_transitions(transitions)
        events = [create_event(alert, self._namespace) for alert in transitions]
        if self._alert_log:
            self._alert_log.append_events(events)
        self._outbox.send_events(events)
        self.save_changes()
        return transitions

    def save_changes(self) -> None:
        """Save whatever has changed. Call this about once a second, and whenever a total changes."""
        self._outbox.store_undeliverable_events()
        if self._alert_log:
            self._alert_log.flush()
        if self._map_saver:
            self._map_saver.save_if_due()
        if self._store:
            state = self._create_state()
            if self._is_save_due(state):
                self._write_state(state)

    def export_map(self) -> Path:
        """Write a dated copy of the map, and return the path of its CSV.

        Raises:
            AquaError: If it cannot be written.
        """
        try:
            return export_map(self.directory, self._counter.get_map_snapshot())
        except OSError as error:
            raise AquaError(f"cannot save the map in '{self.directory}': {error.strerror}") from error

    def export_results(self) -> list[Path]:
        """Write dated copies of the totals and of the map, unless they are empty, and return their paths.

        Raises:
            AquaError: If one cannot be written.
        """
        paths = []
        if self._counter.total:  # first, since a large map takes seconds
            try:
                paths.append(export_totals(self.directory, self._counter.counts))
            except OSError as error:
                raise AquaError(f"cannot save the totals in '{self.directory}': {error.strerror}") from error
            _log.info("saved the totals in '%s'", paths[-1])
        if not self._counter.get_map_snapshot().is_empty:
            paths.append(self.export_map())
            _log.info("saved the map in '%s'", paths[-1])
        return paths

    def flush(self) -> None:
        """Save everything now, and wait until it is written."""
        if self._alert_log:
            self._alert_log.flush()
        if self._map_saver:
            self._map_saver.flush()
        self._write_state(self._create_state())

    def close(self) -> None:
        """Save everything, and release the directory.

        Raises:
            AquaError: If the results cannot be saved. The message includes the totals.
        """
        try:
            self._outbox.close(self._is_persistent)
            self.flush()
            if self._is_persistent:
                self._check_final_state()
            else:
                self._export_final_results()
        except AquaError as error:
            totals = ", ".join(f"{name} {count.total}" for name, count in self._counter.counts.items())
            raise AquaError(f"{error}; the totals are: {totals}") from error
        finally:
            if self._store:
                self._store.close()

    def _check_final_state(self) -> None:
        if self._store and (messages := self._store.write_errors.messages):
            raise AquaError(f"'{self.directory}' is incomplete: {'; '.join(messages)}")
        _log.info("saved the state in '%s'", self.directory)
        if event_count := len(self._saved_state.undelivered):
            _log.warning("%d undelivered events are in '%s'", event_count, self.directory / STATE_NAME)

    def _export_final_results(self) -> None:
        self.export_results()
        if self._store and not self._saved_state.undelivered:
            with suppress(OSError):  # without the marker, the results are saved twice
                (self._store.directory / EXPORT_MARKER_NAME).touch()

    def _create_state(self) -> StoredState:
        undelivered = self._outbox.get_undelivered_events()
        return StoredState.from_counter_state(self._counter.get_state(), time.time(), undelivered)

    def _is_save_due(self, state: StoredState) -> bool:
        saved = self._saved_state
        fields = ("totals", "alerts", "undelivered", "regions_size", "regions_checksum")
        if any(getattr(state, field) != getattr(saved, field) for field in fields):
            return True
        is_fixed = self._counter.settings.fixed_camera
        interval_seconds = _FIXED_CAMERA_SAVE_INTERVAL_SECONDS if is_fixed else _MOVING_CAMERA_SAVE_INTERVAL_SECONDS
        return bool(state.tracks or saved.tracks) and time.monotonic() - self._save_time > interval_seconds

    def _write_state(self, state: StoredState) -> None:
        if self._store and self._store.write_state(state):
            self._saved_state = state
            self._save_time = time.monotonic()
            self._outbox.remove_requeued_events()


def _attach_snapshot(
    alert_log: AlertLog, transitions: list[Alert], get_image: Callable[[], np.ndarray | None]
) -> list[Alert]:
    raised = [alert for alert in transitions if alert.active and alert.rule != STALE_RULE]
    image = get_image() if raised else None
    path = None if image is None else alert_log.write_snapshot(image, raised)
    if path is None:
        return transitions
    suffix = remove_snapshot_prefix(f"; see {path}", str(path))  # messages leave the machine
    updated = {alert.rule: replace(alert, snapshot=str(path), message=alert.message + suffix) for alert in raised}
    return [updated.get(alert.rule, alert) for alert in transitions]
