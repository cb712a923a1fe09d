"""The counts of one class."""

from typing import NamedTuple


class Count(NamedTuple):
    """The number of animals of one class."""

    visible: int  # confirmed tracks in view
    total: int  # counted since the start or the last reset
