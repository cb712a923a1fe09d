"""A worker thread that always processes the latest frames."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class LatestItemWorker(Generic[_Item]):
    """Holds at most one pending item per camera, so latency stays bounded when processing is slower than the input.

    Args:
        name: The name of the thread, which starts immediately.
        process_items: Called on that thread with all pending items. It must not raise.

    Attributes:
        skipped_count: The number of items that were replaced before they were processed.
    """

    def __init__(self, name: str, process_items: Callable[[list[_Item]], None]) -> None:
        self.skipped_count = 0
        self._process_items = process_items
        self._pending_items: dict[int, _Item] = {}  # by camera index
        self._should_stop = False
        self._batch_start_time: float | None = None  # None while idle
        self._condition = threading.Condition()
        self._thread = threading.Thread(target=self._run_loop, name=name, daemon=True)
        self._thread.start()

    @property
    def busy_seconds(self) -> float:
        """The time spent so far on the current batch, or 0 while idle."""
        start_time = self._batch_start_time  # read once, since the worker thread resets it
        return 0 if start_time is None else time.monotonic() - start_time

    def submit_item(self, item: _Item, camera_index: int = 0) -> None:
        """Make `item` the pending item of its camera, replacing any other."""
        with self._condition:
            if camera_index in self._pending_items:
                self.skipped_count += 1
            self._pending_items[camera_index] = item
            self._condition.notify_all()

    def cancel_pending_items(self, timeout_seconds: float = 1.0) -> None:
        """Drop the pending items, and wait for the current batch to finish."""
        with self._condition:
            self._pending_items = {}
            self._condition.wait_for(lambda: self._batch_start_time is None, timeout_seconds)

    def stop_thread(self, timeout_seconds: float = 1.0) -> None:
        """End the thread after the current batch, and wait for it."""
        with self._condition:
            self._should_stop = True
            self._condition.notify_all()
        self._thread.join(timeout_seconds)

    def _run_loop(self) -> None:
        while True:
            with self._condition:
                self._batch_start_time = None
                self._condition.notify_all()
                self._condition.wait_for(lambda: self._pending_items or self._should_stop)
                items = list(self._pending_items.values())
                self._pending_items = {}
                self._batch_start_time = time.monotonic()
            if self._should_stop:
                return
            self._process_items(items)
