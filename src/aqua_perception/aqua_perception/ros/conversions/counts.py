"""Conversion of counts to and from `aqua_perception_msgs/Counts`."""

from collections.abc import Mapping
from typing import NamedTuple

from aqua_perception_msgs.msg import ClassCount, Counts
from std_msgs.msg import Header

from aqua_perception.core.counts import Count


class CountState(NamedTuple):
    """The content of a `Counts` message."""

    counts: Mapping[str, Count]  # by class name
    is_stale: bool


def build_counts_message(header: Header, state: CountState) -> Counts:
    """Return a message with one entry per class."""
    classes = [
        ClassCount(class_id=class_name, visible=count.visible, total=count.total)
        for class_name, count in state.counts.items()
    ]
    return Counts(header=header, stale=state.is_stale, classes=classes)


def parse_counts_message(message: Counts) -> CountState:
    """Return the counts by class name and the stale flag."""
    counts = {entry.class_id: Count(entry.visible, entry.total) for entry in message.classes}
    return CountState(counts, message.stale)
