"""Access to the topics and messages of a ROS 1 or ROS 2 bag, without ROS."""

import re
from collections import Counter
from collections.abc import Collection, Generator, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from aqua_perception.errors import AquaError, get_first_line
from aqua_perception.sensors.headers import Message
from aqua_perception.survey.bag_names import METADATA_FILE, ZSTD_SUFFIX, get_storage_format, read_bag_metadata
from aqua_perception.survey.bag_storage.base import Channel, SerializedMessage, Storage
from aqua_perception.survey.bag_storage.compression import ZSTD_MAGIC, decompress_data, decompress_zstd_file
from aqua_perception.survey.bag_storage.indexed import IndexedStorage
from aqua_perception.survey.bag_storage.mcap_parser import parse_mcap_messages
from aqua_perception.survey.bag_storage.ros1_parser import parse_ros1_messages
from aqua_perception.survey.bag_storage.sequential import SequentialStorage
from aqua_perception.survey.bag_storage.sqlite import open_sqlite_storage

IMAGE_TYPES = ("Image", "CompressedImage")
_IDL_SEPARATOR = re.compile(r"^=+\nIDL: .*\n", re.MULTILINE)
_MAX_CACHED_TYPESTORES = 64


class BagFile:
    """An open bag, whose files are read as far as they are intact. Type names have no package, as in `Image`.

    Args:
        paths: The storage files in recording order, and the metadata file if there is one.

    Attributes:
        errors: A message for each file that is missing, truncated or corrupt. Reading can add to them.
        message_counts: The number of readable messages in each channel.
        listed_message_counts: The number of messages on each topic according to the metadata file, if there is one.

    Raises:
        AquaError: If there are errors and no message can be read.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self.errors: list[str] = []
        self.message_counts = Counter[Channel]()
        self.listed_message_counts: dict[str, int] = {}
        self._storages: dict[Path, Storage] = {}
        self._exit_stack = ExitStack()
        for path in paths:
            if path.name == METADATA_FILE:
                self._apply_metadata(path, paths)
            else:
                self._add_storage(path)
        if self.errors and not self._storages:
            self.close()
            raise AquaError("; ".join(self.errors))

    @property
    def start_time_ns(self) -> int:
        """When the first message was recorded."""
        return min((storage.start_time_ns for storage in self._storages.values()), default=0)

    @property
    def end_time_ns(self) -> int:
        """When the last message was recorded."""
        return max((storage.end_time_ns for storage in self._storages.values()), default=0)

    def close(self) -> None:
        """Close the bag's files, and delete decompressed copies."""
        self._exit_stack.close()

    def list_topics(self, *type_names: str) -> list[str]:
        """Return the topics with `sensor_msgs` messages of the given types, by descending message count."""
        message_counts = Counter[str]()
        for channel, message_count in self.message_counts.items():
            if channel.message_type.removeprefix("sensor_msgs/msg/") in type_names:
                message_counts[channel.topic] += message_count
        return [topic for topic, _ in message_counts.most_common()]

    def get_channels(self, topic: str | None, *type_names: str) -> set[Channel]:
        """Return the channels on `topic` that have one of the given types. `None` matches no topic."""
        return {
            channel for channel in self.message_counts if channel.topic == topic and channel.type_name in type_names
        }

    def read_messages(self, channels: Collection[Channel]) -> Generator[SerializedMessage, None, None]:
        """Yield the messages of `channels` in recording order. An error in a file ends only that file."""
        for path, storage in self._storages.items():
            if not any(channel in storage.message_counts for channel in channels):
                continue
            try:
                yield from storage.read_messages(channels)
            except Exception as error:  # each storage back end and decompressor has its own exception types
                self._add_error(path, get_first_line(error))
            storage.close()

    def _add_storage(self, path: Path) -> None:
        try:
            storage = self._open_storage(path)
        except Exception as error:
            reason = error.strerror if isinstance(error, OSError) and error.strerror else get_first_line(error)
            self.errors.append(f"cannot open '{path}' as a bag: {reason}")
            return
        self._exit_stack.callback(storage.close)
        if self._storages:  # a split bag can have more parts than a process can open
            storage.close()
        if storage.error:
            self._add_error(path, storage.error)
        if storage.message_counts:
            self._storages[path] = storage
            self.message_counts += storage.message_counts

    def _open_storage(self, path: Path) -> Storage:
        if path.exists() and not path.is_file():
            raise AquaError("it is not a regular file")
        storage_format = get_storage_format(path)
        if path.suffix.lower() == ZSTD_SUFFIX:
            temporary_path = Path(self._exit_stack.enter_context(TemporaryDirectory()), f"bag.{storage_format}")
            decompression_error = decompress_zstd_file(path, temporary_path)
            storage = self._open_storage(temporary_path)
            storage.error = decompression_error or storage.error
            return storage
        if storage_format == "db3":
            return open_sqlite_storage(path)
        is_ros1 = storage_format == "bag"
        with suppress(Exception):  # the parser finds the cause
            indexed_storage = IndexedStorage(rosbag1.Reader(path) if is_ros1 else rosbag2.Reader(path))
            if indexed_storage.message_counts or is_ros1:  # an MCAP index need not have counts
                return indexed_storage
            indexed_storage.close()
        return SequentialStorage(path, parse_ros1_messages if is_ros1 else parse_mcap_messages)

    def _apply_metadata(self, metadata_path: Path, paths: Sequence[Path]) -> None:
        metadata = read_bag_metadata(metadata_path)
        if metadata is None:  # the storage files hold everything that is needed
            return
        self.listed_message_counts = metadata.message_counts
        file_names = {path.name.removesuffix(ZSTD_SUFFIX) for path in paths}
        for name in metadata.file_names:
            if name not in file_names:
                self.errors.append(f"'{metadata_path.parent / name}', which {METADATA_FILE} lists, is missing")

    def _add_error(self, path: Path, reason: str) -> None:
        message = f"'{path}' is corrupt or truncated: {reason}"
        if message not in self.errors:
            self.errors.append(message)


def deserialize_message(serialized: SerializedMessage) -> Message:
    """Return the message's fields, or raise `AquaError` if it or its type's definition is corrupt."""
    channel, _, payload = serialized
    try:
        typestore = _create_typestore(channel.message_type, channel.definition, channel.is_ros1)
        if channel.is_ros1:
            return typestore.deserialize_ros1(payload, channel.message_type)
        if payload.startswith(ZSTD_MAGIC):  # rosbag2's compression mode `message`; CDR starts with a zero
            payload = decompress_data(payload, "zstd")
        return typestore.deserialize_cdr(payload, channel.message_type)
    except Exception as error:
        raise AquaError(f"a message on {channel.topic} is corrupt") from error


@lru_cache(_MAX_CACHED_TYPESTORES)
def _create_typestore(message_type: str, definition: str, is_ros1: bool) -> Typestore:
    if not definition:
        return get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    typestore = get_typestore(Stores.EMPTY)
    _, *idl_definitions = _IDL_SEPARATOR.split(definition)
    for idl_definition in idl_definitions:
        typestore.register(get_types_from_idl(idl_definition))
    if not idl_definitions:
        is_idl = re.search(r"^\s*module \w+\s*\{", definition, re.MULTILINE)
        typestore.register(get_types_from_idl(definition) if is_idl else get_types_from_msg(definition, message_type))
    return typestore
