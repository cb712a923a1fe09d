"""Reads the SQLite file of a ROS 2 bag, without writing to its directory."""

import sqlite3
from collections.abc import Collection, Generator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from aqua_perception.errors import get_first_line
from aqua_perception.survey.bag_names import METADATA_FILE
from aqua_perception.survey.bag_storage.base import Channel, SerializedMessage, Storage
from aqua_perception.survey.bag_storage.sequential import SequentialStorage
from aqua_perception.survey.bag_storage.sqlite_parser import parse_sqlite_messages


def open_sqlite_storage(path: Path) -> Storage:
    """Return a storage that queries the database or, if that is corrupt, one that parses its pages."""
    try:
        return _SqliteStorage(path)
    except sqlite3.DatabaseError as error:
        with closing(_connect(path)) as database:
            database.execute("PRAGMA writable_schema = ON")  # accepts a file that is shorter than its header says
            channels = _read_channels(database)
        storage = SequentialStorage(path, partial(parse_sqlite_messages, channels=channels))
        storage.error = get_first_line(error)
        return storage


class _SqliteStorage(Storage):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        with closing(_connect(path)) as database:
            self._channels = _read_channels(database)
            query = "SELECT topic_id, count(*), min(timestamp), max(timestamp) FROM messages GROUP BY topic_id"
            for topic_id, *statistics in database.execute(query):
                if topic_id in self._channels:
                    self._count_messages(self._channels[topic_id], *statistics)
            # After a power loss, the header or the timestamp index can be older than the rest of the file.
            (indexed_count,) = database.execute("SELECT count(*) FROM messages").fetchone()
            (page_count,) = database.execute("PRAGMA page_count").fetchone()
            (page_size,) = database.execute("PRAGMA page_size").fetchone()
        file_size = path.stat().st_size
        has_whole_pages = file_size % page_size == 0  # SQLite pads a truncated page with zeros
        if indexed_count != self.message_counts.total() or page_count * page_size < file_size or not has_whole_pages:
            raise sqlite3.DatabaseError("its last transaction is unfinished")
        log_path = _get_log_path(path)
        if log_path.exists() and log_path.stat().st_size and not path.with_name(METADATA_FILE).exists():
            self.error = "the recorder did not close it"

    def read_messages(self, channels: Collection[Channel]) -> Generator[SerializedMessage, None, None]:
        topic_ids = [topic_id for topic_id, channel in self._channels.items() if channel in channels]
        placeholders = ", ".join("?" for _ in topic_ids)
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({placeholders}) ORDER BY timestamp"
        with closing(_connect(self._path)) as database:
            for topic_id, time_ns, payload in database.execute(query, topic_ids):
                yield SerializedMessage(self._channels[topic_id], time_ns, payload)


def _get_log_path(path: Path) -> Path:
    """Return the path of the database's write-ahead log."""
    return path.with_name(f"{path.name}-wal")


def _connect(path: Path) -> sqlite3.Connection:
    if not _get_log_path(path).exists():
        return sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True, check_same_thread=False)
    # An interrupted recorder leaves its last messages in the write-ahead log, which an immutable database ignores.
    # Exclusive mode keeps the log's index in memory instead of in a file, and needs a VFS without locks to read only.
    database = sqlite3.connect(f"{path.as_uri()}?mode=ro&vfs=unix-none", uri=True, check_same_thread=False)
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    return database


def _read_channels(database: sqlite3.Connection) -> dict[int, Channel]:
    definitions = {}
    with suppress(sqlite3.DatabaseError):  # bags from Humble and earlier do not have the table
        definitions = dict(database.execute("SELECT topic_type, encoded_message_definition FROM message_definitions"))
    return {
        topic_id: Channel(topic, message_type, definitions.get(message_type, ""))
        for topic_id, topic, message_type in database.execute("SELECT id, name, type FROM topics")
    }
