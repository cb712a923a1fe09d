"""Matching the values of two topics by header stamp."""

import threading
from collections import deque
from typing import Generic, TypeVar

from std_msgs.msg import Header

_Value = TypeVar("_Value")


class StampedBuffer(Generic[_Value]):
    """Holds the last `capacity` values of a topic in arrival order. Thread-safe."""

    def __init__(self, capacity: int) -> None:
        self._entries: deque[tuple[Header, _Value]] = deque(maxlen=capacity)
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def append(self, header: Header, value: _Value) -> None:
        """Add a value. If the buffer is full, the oldest is dropped."""
        with self._lock:
            self._entries.append((header, value))

    def clear(self) -> None:
        """Drop all values."""
        with self._lock:
            self._entries.clear()

    def get_latest(self) -> _Value | None:
        """Return the value that arrived last, or None if the buffer is empty."""
        with self._lock:
            return self._entries[-1][1] if self._entries else None

    def find_match(self, header: Header) -> _Value | None:
        """Return the latest value with the stamp of `header`, or None if there is none."""
        with self._lock:
            index = self._find_index(header)
            return None if index is None else self._entries[index][1]

    def pop_match(self, header: Header) -> _Value | None:
        """Return what `find_match` returns, and drop that value and all that arrived before it."""
        with self._lock:
            index = self._find_index(header)
            if index is None:
                return None
            for _ in range(index):
                self._entries.popleft()
            return self._entries.popleft()[1]

    def _find_index(self, header: Header) -> int | None:
        for index in reversed(range(len(self._entries))):
            entry_header, _ = self._entries[index]
            if entry_header.stamp == header.stamp:
                return index
        return None
