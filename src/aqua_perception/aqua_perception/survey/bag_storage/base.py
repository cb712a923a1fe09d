"""The interface of a bag's storage file."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Generator
from typing import NamedTuple

MAX_RECORD_BYTES = 1 << 30  # for a message or a decompressed chunk
TRUNCATION_ERROR = "it ends within a record"


class Channel(NamedTuple):
    """The messages of one type on one topic."""

    topic: str
    message_type: str  # such as sensor_msgs/msg/Image
    definition: str  # of the type, as .msg or IDL text; bags from Humble and earlier have none
    is_ros1: bool = False  # whether the messages have ROS 1 serialization instead of CDR

    @property
    def type_name(self) -> str:
        """The message type without its package."""
        return self.message_type.rpartition("/")[2]


class SerializedMessage(NamedTuple):
    """A message as the bag stores it."""

    channel: Channel
    time_ns: int  # when it was recorded
    payload: bytes

    @property
    def bag_time(self) -> float:
        """When it was recorded, in seconds."""
        return self.time_ns * 1e-9


class Storage(ABC):
    """One file of a bag.

    Attributes:
        message_counts: The number of messages in each channel.
        start_time_ns: When the first message was recorded, if there is one.
        end_time_ns: When the last message was recorded, if there is one.
        error: Why only part of the file can be read, if so. The other attributes describe that part.
    """

    def __init__(self) -> None:
        self.message_counts = Counter[Channel]()
        self.start_time_ns = 2**63
        self.end_time_ns = 0
        self.error = ""

    @abstractmethod
    def read_messages(self, channels: Collection[Channel]) -> Generator[SerializedMessage, None, None]:
        """Yield the messages of `channels` in recording order. A corrupt file can raise any exception."""

    def close(self) -> None:  # noqa: B027 (most storages keep no file open)
        """Close the file. `read_messages` opens it again."""

    def _count_messages(self, channel: Channel, count: int, start_time_ns: int, end_time_ns: int) -> None:
        if count:
            self.message_counts[channel] += count
            self.start_time_ns = min(self.start_time_ns, start_time_ns)
            self.end_time_ns = max(self.end_time_ns, end_time_ns)
