"""Keeps every webhook event until it is delivered."""

import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from aqua_perception.storage.durable_writes import WriteErrors, append_lines, encode_json_lines, replace_file
from aqua_perception.storage.events import Event
from aqua_perception.storage.webhook import MAX_QUEUED_EVENTS, Webhook

_log = logging.getLogger(__name__)


class Outbox:
    """A webhook's queue, and a backlog file of the events that it rejected or had no capacity for.

    The backlog is queued again at each start. Not thread-safe.

    Args:
        url: The webhook's URL. If empty, `saved_events` are retained for a later start, and no event is added.
        saved_events: The events that were queued when the state was saved.
        path: The backlog file.
    """

    def __init__(self, url: str, saved_events: list[Event], path: Path) -> None:
        self._webhook = Webhook(url) if url else None
        self._path = path
        self._write_errors = WriteErrors(path.parent)
        self._retained_events = [] if self._webhook else saved_events  # neither queued nor in the backlog file
        self._backlog = list(_read_events(path))
        self._requeued_count = 0
        if self._webhook:
            self._requeued_count = min(len(self._backlog), max(0, MAX_QUEUED_EVENTS - len(saved_events)))
            saved_ids = {event.get("event") for event in saved_events}
            requeued = [event for event in self._backlog[: self._requeued_count] if event.get("event") not in saved_ids]
            self._webhook.send_events([*requeued, *saved_events])

    def get_undelivered_events(self) -> list[Event]:
        """Return the events that must be saved with the state."""
        return self._retained_events + (self._webhook.get_undelivered_events() if self._webhook else [])

    def get_warnings(self) -> list[str]:
        """Return the current delivery problems."""
        warnings = self._write_errors.messages
        if self._webhook and self._webhook.error_message:
            warnings.append(self._webhook.error_message)
        event_count = len(self._backlog) - self._requeued_count + len(self._retained_events)
        if event_count:
            warnings.append(
                f"{event_count} undelivered events are stored until a start with a webhook uses this directory"
            )
        return warnings

    def send_events(self, events: Iterable[Event]) -> None:
        """Queue `events`, if there is a webhook."""
        if self._webhook:
            self._webhook.send_events(events)

    def store_undeliverable_events(self) -> None:
        """Move the events that the webhook will not retry to the backlog file."""
        if self._webhook:
            self._retained_events += self._webhook.take_undeliverable_events()
            self._append_to_backlog()

    def remove_requeued_events(self) -> None:
        """Remove the events that were queued again from the backlog file. Call this after saving the state."""
        if self._requeued_count:
            with self._write_errors.catch_errors("save undelivered events"):
                replace_file(self._path, encode_json_lines(self._backlog[self._requeued_count :]))
                del self._backlog[: self._requeued_count]
                self._requeued_count = 0

    def close(self, is_state_persistent: bool) -> None:
        """Stop delivering. Unless the state is persistent, the queued events move to the backlog file."""
        if not self._webhook:
            return
        self._webhook.stop()
        self._retained_events += self._webhook.get_undelivered_events()
        self._webhook = None
        if not is_state_persistent:
            self.remove_requeued_events()
            self._append_to_backlog()

    def _append_to_backlog(self) -> None:
        if not self._retained_events:
            return
        with self._write_errors.catch_errors("save undelivered events"):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            append_lines(self._path, encode_json_lines(self._retained_events))
            _log.warning("%d undelivered events are in '%s'", len(self._retained_events), self._path)
            self._backlog += self._retained_events
            self._retained_events = []


def _read_events(path: Path) -> Iterator[Event]:
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError):  # a line that a power cut truncated
            event = json.loads(line)
            if isinstance(event, dict):
                yield event
