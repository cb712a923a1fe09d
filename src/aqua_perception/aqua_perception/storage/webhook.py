"""Delivers alert events to a URL, on a background thread."""

import json
import logging
import threading
from collections import deque
from collections.abc import Iterable
from http import HTTPStatus
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlsplit

from aqua_perception.errors import AquaError
from aqua_perception.media.uri import redact_source
from aqua_perception.storage.events import Event, remove_local_paths
from aqua_perception.storage.http_post import JsonPoster

_log = logging.getLogger(__name__)
MAX_QUEUED_EVENTS = 5000
_TIMEOUT_SECONDS = 5.0
_MIN_RETRY_DELAY_SECONDS = 1.0
_MAX_RETRY_DELAY_SECONDS = 30.0
_REJECTION_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)


def redact_webhook_url(url: str) -> str:
    """Return the scheme, host and port of `url`. Its path is often a secret.

    Raises:
        AquaError: If `url` is not an HTTP URL.
    """
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not all(" " < character <= "~" for character in url):
        raise AquaError("parameter 'webhook' must be an http:// or https:// URL, in ASCII and without spaces")
    return redact_source(url)


class Webhook:
    """Posts events in order, and retries each with exponential backoff. Thread-safe.

    An event that the server rejects would block the queue. It is set aside for `take_undeliverable_events`, as are the
    oldest events when the queue is full.

    Attributes:
        error_message: Why the last request failed, or None if it succeeded.
    """

    def __init__(self, url: str) -> None:
        self.error_message: str | None = None
        self._redacted_url = redact_webhook_url(url)
        self._poster = JsonPoster(url)
        self._queue: deque[Event] = deque()
        self._undeliverable_events: list[Event] = []
        self._condition = threading.Condition()
        self._is_stopping = False
        self._thread = threading.Thread(target=self._deliver_events, name="webhook", daemon=True)
        self._thread.start()

    def get_undelivered_events(self) -> list[Event]:
        """Return the events that have been neither delivered nor taken."""
        with self._condition:
            return [*self._undeliverable_events, *self._queue]

    def take_undeliverable_events(self) -> list[Event]:
        """Return and remove the events that will not be retried."""
        with self._condition:
            events = self._undeliverable_events
            self._undeliverable_events = []
            return events

    def send_events(self, events: Iterable[Event]) -> None:
        """Append `events` to the queue."""
        with self._condition:
            self._queue.extend(events)
            while len(self._queue) > MAX_QUEUED_EVENTS:
                self._undeliverable_events.append(self._queue.popleft())
            self._condition.notify()

    def stop(self) -> None:
        """Stop delivering. A request in progress gets half a second to finish."""
        with self._condition:
            self._is_stopping = True
            self._condition.notify()
        self._thread.join(0.5)

    def _deliver_events(self) -> None:
        retry_delay = _MIN_RETRY_DELAY_SECONDS
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._queue or self._is_stopping)
                if self._is_stopping:
                    return
                event = self._queue[0]
            error = self._post_event(event)
            is_rejected = isinstance(error, HTTPError) and error.code in _REJECTION_STATUSES
            with self._condition:
                if error and not is_rejected:
                    self._condition.wait_for(lambda: self._is_stopping, retry_delay)
                    retry_delay = min(2 * retry_delay, _MAX_RETRY_DELAY_SECONDS)
                    continue
                retry_delay = _MIN_RETRY_DELAY_SECONDS
                if self._queue[0] is event:  # or the queue has overflowed meanwhile
                    self._queue.popleft()
                    if is_rejected:
                        self._undeliverable_events.append(event)

    def _post_event(self, event: Event) -> Exception | None:
        """Post one event, and return the error if it failed."""
        try:
            self._poster.post(json.dumps(remove_local_paths(event)).encode(), _TIMEOUT_SECONDS)
        except (OSError, HTTPException, ValueError) as error:
            cause = f"status {error.code}" if isinstance(error, HTTPError) else str(getattr(error, "reason", error))
            message = f"the webhook {self._redacted_url} fails: {cause}"
            if message != self.error_message:
                _log.warning("%s", message)
            self.error_message = message
            return error
        self.error_message = None
        return None
