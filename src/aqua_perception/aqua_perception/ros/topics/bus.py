"""The intra-process bus, which passes values by reference. rclpy would copy every message through DDS."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from std_msgs.msg import Header

_Value = TypeVar("_Value")
TopicCallback = Callable[[Header, _Value], None]


class LocalSubscriber(NamedTuple):
    """A node's callback on a topic. It receives values only while `is_enabled` returns true."""

    callback: TopicCallback[Any]
    is_enabled: Callable[[], bool]


class IntraProcessTopic:
    """The subscribers to one topic in this process."""

    def __init__(self) -> None:
        self.subscribers: list[LocalSubscriber] = []

    @property
    def has_enabled_subscribers(self) -> bool:
        """Whether a published value would reach a callback."""
        return any(subscriber.is_enabled() for subscriber in self.subscribers)

    def publish(self, header: Header, value: Any) -> None:
        """Call each enabled subscriber in the calling thread. Subscribers share `value` and must not modify it."""
        for subscriber in self.subscribers:
            if subscriber.is_enabled():
                subscriber.callback(header, value)


# The topics of a process by resolved name. Each belongs to its publisher in this process if there is one,
# and otherwise to its first subscription.
IntraProcessBus = dict[str, IntraProcessTopic]
