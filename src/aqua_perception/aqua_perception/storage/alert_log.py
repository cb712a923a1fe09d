"""The alert log and its snapshots."""

import logging
import re
from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from aqua_perception.core.detections import Detections
from aqua_perception.core.drawing import draw_overlay
from aqua_perception.counting.alerts import Alert
from aqua_perception.storage.durable_writes import WriteErrors, append_lines, encode_json_lines, replace_file
from aqua_perception.storage.events import Event
from aqua_perception.storage.paths import format_file_timestamp

_log = logging.getLogger(__name__)
MAX_LOG_BYTES = 10 << 20
MAX_SNAPSHOT_BYTES = 500 << 20
_MAX_UNWRITTEN_EVENTS = 100_000
_BOX_PADDING = np.array((-4, -4, 4, 4))  # pixels, so that the outline does not cover the object
_SNAPSHOT_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z-\w*\.jpg")


class AlertLog:
    """Writes `alerts.jsonl` and `snapshots/` in `directory`. A failed write is recorded in `write_errors`."""

    def __init__(self, directory: Path, write_errors: WriteErrors) -> None:
        self._log_path = directory / "alerts.jsonl"
        self._snapshot_directory = directory / "snapshots"
        self._write_errors = write_errors
        self._unwritten_events: deque[Event] = deque(maxlen=_MAX_UNWRITTEN_EVENTS)

    def append_events(self, events: Iterable[Event]) -> None:
        """Append `events` to the log. If that fails, `flush` retries."""
        self._unwritten_events.extend(events)
        self.flush()

    def flush(self) -> None:
        """Write the events that are not in the log yet."""
        if not self._unwritten_events:
            return
        lines = encode_json_lines(self._unwritten_events)
        with self._write_errors.catch_errors("write the log"):
            if self._log_path.exists() and self._log_path.stat().st_size + len(lines) > MAX_LOG_BYTES:
                self._rotate_log()
            append_lines(self._log_path, lines)
            self._unwritten_events.clear()

    def write_snapshot(self, image: np.ndarray, alerts: Sequence[Alert]) -> Path | None:
        """Save the BGR `image` with the alerts' boxes drawn on it. Returns its path, or None if that failed."""
        boxed_alerts = [alert for alert in alerts if alert.box]
        detections = Detections(
            boxes=np.array([alert.box for alert in boxed_alerts]).reshape(-1, 4) + _BOX_PADDING,
            scores=np.ones(len(boxed_alerts)),
            class_ids=np.arange(len(boxed_alerts)),
            classes=tuple(alert.rule for alert in boxed_alerts),
        )
        _, jpeg = cv2.imencode(".jpg", draw_overlay(image, detections, {}))
        rule_name = re.sub(r"\W", "_", alerts[0].rule, flags=re.ASCII)[:60]
        path = self._snapshot_directory / f"{format_file_timestamp()}-{rule_name}.jpg"
        with self._write_errors.catch_errors("save a snapshot"):
            replace_file(path, jpeg.tobytes())
            self._delete_old_snapshots(newest_path=path)
        return path if path.is_file() else None

    def _rotate_log(self) -> None:
        """Rename the full log to `alerts.1.jsonl`. The previous one gets a dated name, so no event is lost."""
        rotated_path = self._log_path.with_suffix(".1.jsonl")
        if rotated_path.exists():
            rotated_path.rename(self._log_path.with_suffix(f".{format_file_timestamp()}.jsonl"))
        self._log_path.rename(rotated_path)
        _log.info("the alert log reached %d bytes and was renamed to '%s'", MAX_LOG_BYTES, rotated_path)

    def _delete_old_snapshots(self, newest_path: Path) -> None:
        paths = [path for path in self._snapshot_directory.iterdir() if _SNAPSHOT_NAME.fullmatch(path.name)]
        remaining_bytes = MAX_SNAPSHOT_BYTES
        for path in sorted(paths, reverse=True):
            remaining_bytes -= path.stat().st_size
            if remaining_bytes < 0 and path != newest_path:
                path.unlink()
                _log.warning("deleted '%s', since snapshots are limited to %d MiB", path, MAX_SNAPSHOT_BYTES >> 20)
