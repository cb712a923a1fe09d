"""Reads an intact ROS 1 or MCAP file through its index."""

from collections.abc import Collection, Generator

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, ConnectionExtRosbag1

from aqua_perception.survey.bag_storage.base import Channel, SerializedMessage, Storage


class IndexedStorage(Storage):
    """Adapts a reader of `rosbags`. The constructor raises whatever the reader does if the index is unusable."""

    def __init__(self, reader: rosbag1.Reader | rosbag2.Reader) -> None:
        super().__init__()
        self._reader = reader
        reader.open()
        self._is_open = True
        start_time_ns = reader.start_time
        end_time_ns = reader.end_time - 1  # the reader's is exclusive
        for connection in reader.connections:
            self._count_messages(_create_channel(connection), connection.msgcount, start_time_ns, end_time_ns)

    def read_messages(self, channels: Collection[Channel]) -> Generator[SerializedMessage, None, None]:
        if not self._is_open:
            self._reader.open()
            self._is_open = True
        channels_by_id = {connection.id: _create_channel(connection) for connection in self._reader.connections}
        connections = [
            connection for connection in self._reader.connections if channels_by_id[connection.id] in channels
        ]
        if not connections:  # the reader takes an empty list for all connections
            return
        for connection, time_ns, payload in self._reader.messages(connections):
            yield SerializedMessage(channels_by_id[connection.id], time_ns, payload)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._reader.close()


def _create_channel(connection: Connection) -> Channel:
    is_ros1 = isinstance(connection.ext, ConnectionExtRosbag1)
    return Channel(connection.topic, connection.msgtype, connection.msgdef.data, is_ros1)
