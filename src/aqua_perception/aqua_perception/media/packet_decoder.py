"""Decoding of H.264 and H.265 packets that have no container."""

from contextlib import suppress
from typing import cast

import av

from aqua_perception.core.image_ops import MAX_STREAM_PIXELS
from aqua_perception.media.annex_b import H264LossDetector


class PacketDecoder:
    """Decodes one stream. At its start and after a loss, frames are omitted until the next keyframe. Not thread-safe.

    Args:
        codec_name: `h264` or `hevc`.
    """

    def __init__(self, codec_name: str) -> None:
        self.codec_name = codec_name
        self._context = cast(av.VideoCodecContext, av.CodecContext.create(codec_name, "r"))
        self._context.options = {"max_pixels": str(MAX_STREAM_PIXELS)}
        self._context.thread_type = "SLICE"  # frame threading would add latency
        self._loss_detector = H264LossDetector() if codec_name == "h264" else None
        self._has_concealed_errors = False

    @property
    def reorders_frames(self) -> bool:
        """Whether the output order can differ from the packet order, as with B-frames."""
        return self._context.has_b_frames

    def decode_packet(self, data: bytes, packet_index: int) -> list[av.VideoFrame]:
        """Return the frames that are complete after the Annex B access unit `data`, in presentation order.

        A frame's `pts` is the `packet_index` of the packet that contained it.
        """
        frames = []
        is_after_loss = self._loss_detector is not None and self._loss_detector.detect_loss(data)
        if is_after_loss:
            frames += self.flush_frames()
        packet = av.Packet(len(data))  # allocates the zero padding that FFmpeg requires
        packet.update(data)
        packet.pts = packet_index
        return frames + self._decode_intact_frames(packet)

    def flush_frames(self) -> list[av.VideoFrame]:
        """Return the frames that reordering has delayed, and discard the reference frames."""
        frames = self._decode_intact_frames(None)
        self._context.flush_buffers()
        return frames

    def _decode_intact_frames(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        decoded_frames = []
        with suppress(av.FFmpegError):  # the caller sees that the packet gives no frame
            decoded_frames = self._context.decode(packet)
        intact_frames = []
        for frame in decoded_frames:
            # Concealed errors propagate to the following frames, which FFmpeg does not flag.
            self._has_concealed_errors = frame.is_corrupt or (self._has_concealed_errors and not frame.key_frame)
            if not self._has_concealed_errors:
                intact_frames.append(frame)
        return intact_frames
