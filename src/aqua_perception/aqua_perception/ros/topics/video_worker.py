"""A thread that decodes every packet of a live video topic."""

import threading
import time
from collections import deque
from collections.abc import Callable

from aqua_perception.errors import AquaError
from aqua_perception.sensors.video_messages import VideoPacket
from aqua_perception.sensors.video_stream import VideoFrameMessage, VideoStreamDecoder

_MAX_PENDING_PACKETS = 30  # bounds the latency if decoding is slower than the stream
_JOIN_TIMEOUT_SECONDS = 1.0


class VideoWorker:
    """Decodes packets in order, since each frame depends on earlier ones. Consumers may then skip frames.

    Args:
        on_frame: Called on the thread, which starts immediately, with each decoded frame.
        on_error: Called with the exception if a packet is invalid or frames are lost.

    Attributes:
        is_waiting_for_keyframe: Whether the latest packet gave no frame.
    """

    def __init__(self, on_frame: Callable[[VideoFrameMessage], None], on_error: Callable[[Exception], None]) -> None:
        self.is_waiting_for_keyframe = False
        self._on_frame = on_frame
        self._on_error = on_error
        self._decoder = VideoStreamDecoder()
        self._next_frame_index: int | None = None
        self._pending_packets: deque[VideoPacket] = deque()
        self._should_stop = False
        self._condition = threading.Condition()
        self._thread = threading.Thread(target=self._run_loop, name="video_decoder", daemon=True)
        self._thread.start()

    def submit_packet(self, packet: VideoPacket) -> None:
        """Queue `packet`. A full queue is emptied first, so decoding resumes at the next keyframe."""
        with self._condition:
            is_full = len(self._pending_packets) >= _MAX_PENDING_PACKETS
            if is_full:
                self._pending_packets.clear()
            self._pending_packets.append(packet)
            self._condition.notify()
        if is_full:
            self._on_error(AquaError("video decoding is slower than the stream; reduce its resolution or frame rate"))

    def stop_thread(self) -> None:
        """End the thread after the current packet, and wait for it."""
        with self._condition:
            self._should_stop = True
            self._condition.notify()
        self._thread.join(_JOIN_TIMEOUT_SECONDS)

    def _run_loop(self) -> None:
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._pending_packets or self._should_stop)
                if self._should_stop:
                    return
                packet = self._pending_packets.popleft()
            try:
                self._decode_packet(packet)
            except Exception as error:
                self._on_error(error)

    def _decode_packet(self, packet: VideoPacket) -> None:
        frames = self._decoder.decode_packet(packet, time.monotonic())
        self.is_waiting_for_keyframe = not frames
        for frame in frames:
            if self._next_frame_index is not None and frame.frame_index > self._next_frame_index:
                lost_count = frame.frame_index - self._next_frame_index
                self._on_error(AquaError(f"{lost_count} frames were not decoded: video packets are missing or corrupt"))
            self._next_frame_index = frame.frame_index + 1
            self._on_frame(frame)
