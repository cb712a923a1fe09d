"""Decoding of a topic's video packets to frames with the right headers."""

from collections import deque
from itertools import pairwise
from typing import NamedTuple

import av

from aqua_perception.errors import AquaError
from aqua_perception.media.annex_b import has_slice, has_start_code, is_skipped_leading_picture
from aqua_perception.media.packet_decoder import PacketDecoder
from aqua_perception.sensors.headers import Message, get_stamp_seconds
from aqua_perception.sensors.video_messages import VideoPacket

_PACKET_HISTORY_LENGTH = 64  # exceeds the reordering of both codecs
_MAX_PREFIX_PACKETS = 8


class VideoFrameMessage(NamedTuple):
    """A decoded frame, which `LazyFrame` accepts in place of an `Image` message."""

    header: Message
    frame_index: int  # in presentation order, counting undecodable frames too
    arrival_time: float
    video_frame: av.VideoFrame


class _PacketRecord(NamedTuple):
    packet_index: int
    header: Message
    arrival_time: float


class VideoStreamDecoder:
    """Decodes all packets of one topic, in their order of arrival. Not thread-safe.

    Attributes:
        packet_count: The number of packets with picture data.
        frame_count: The number of frames returned.
        first_frame_index: The number of packets before the first decodable frame, or None until there is one.
    """

    def __init__(self) -> None:
        self.packet_count = 0
        self.frame_count = 0
        self.first_frame_index: int | None = None
        self._decoder: PacketDecoder | None = None
        self._prefix_packets: deque[bytes] = deque(maxlen=_MAX_PREFIX_PACKETS)  # parameter sets without a picture
        self._recent_records: deque[_PacketRecord] = deque(maxlen=_PACKET_HISTORY_LENGTH)
        self._unassigned_records: deque[_PacketRecord] = deque(maxlen=_PACKET_HISTORY_LENGTH)

    def decode_packet(self, packet: VideoPacket, arrival_time: float) -> list[VideoFrameMessage]:
        """Return the frames that are complete after `packet`, which arrived at `arrival_time` seconds.

        Raises:
            AquaError: If the packet is not in Annex B format. Later packets can still be decoded.
        """
        if not has_start_code(packet.data):
            raise AquaError(f"an {packet.codec_name} packet has no start code; expected Annex B format")
        if not has_slice(packet.data, packet.codec_name):
            self._prefix_packets.append(packet.data)
            return []
        if self.frame_count == 0 and is_skipped_leading_picture(packet.data, packet.codec_name):
            return []  # it precedes the first keyframe in presentation order, so it is not a lost frame
        data = b"".join((*self._prefix_packets, packet.data))
        self._prefix_packets.clear()

        frames = []
        if self._decoder is None or self._decoder.codec_name != packet.codec_name:
            frames += self.flush_frames()
            self._decoder = PacketDecoder(packet.codec_name)
        record = _PacketRecord(self.packet_count, packet.header, arrival_time)
        self.packet_count += 1
        self._recent_records.append(record)
        self._unassigned_records.append(record)
        return frames + self._assign_headers(self._decoder.decode_packet(data, record.packet_index))

    def flush_frames(self) -> list[VideoFrameMessage]:
        """Return the frames that reordering has delayed. Call this at the end of the stream."""
        return self._assign_headers(self._decoder.flush_frames()) if self._decoder else []

    def _assign_headers(self, video_frames: list[av.VideoFrame]) -> list[VideoFrameMessage]:
        """Pair each frame with a header.

        ffmpeg_image_transport stamps a packet with its frame's capture time, so a frame keeps its packet's header.
        BlueOS stamps packets as it sends them. Such stamps increase in packet order even with B-frames, and are
        assigned to the frames in presentation order.
        """
        records_by_index = {record.packet_index: record for record in self._recent_records}
        stamps = [get_stamp_seconds(record.header) for record in self._recent_records]
        has_send_stamps = all(earlier <= later for earlier, later in pairwise(stamps))
        frames = []
        for video_frame in video_frames:
            own_record = records_by_index.get(video_frame.pts or 0)
            if own_record is None or not self._unassigned_records:
                continue
            next_record = self._pop_next_record(own_record.packet_index, video_frame.key_frame)
            header = next_record.header if has_send_stamps else own_record.header
            frames.append(VideoFrameMessage(header, next_record.packet_index, next_record.arrival_time, video_frame))
        if frames and self.first_frame_index is None:
            self.first_frame_index = frames[0].frame_index
        self.frame_count += len(frames)
        return frames

    def _pop_next_record(self, packet_index: int, is_keyframe: bool) -> _PacketRecord:
        """Return the oldest unassigned record, after discarding those of packets that can no longer give a frame."""
        records = self._unassigned_records
        if is_keyframe or not (self._decoder and self._decoder.reorders_frames):
            while len(records) > 1 and records[0].packet_index < packet_index:
                records.popleft()
        return records.popleft()
