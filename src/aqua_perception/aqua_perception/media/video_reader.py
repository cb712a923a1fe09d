"""Decoding of video files, capture devices and network streams."""

import re
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from typing_extensions import Self

from aqua_perception.errors import AquaError
from aqua_perception.media.uri import is_live_source, is_network_url, redact_source
from aqua_perception.media.video_container import format_ffmpeg_error, open_container
from aqua_perception.media.video_frames import FrameConverter, deinterlace_frames
from aqua_perception.media.video_timing import FrameTimeline, has_discontinuous_timestamps
from aqua_perception.media.video_truncation import is_file_truncated

_DURATION_TOLERANCE_SECONDS = 0.5
_DEFAULT_FRAME_RATE = 25
_CONCATENATION_PACKET_COUNT = 2
_RECORDING_FORMATS = ("avi", "matroska", "mov")  # over HTTP and with a size and a duration, these are files
_TEXT_CODECS = ("ansi", "bintext", "idf", "xbin")  # FFmpeg uses these to render text files as video


class VideoReader:
    """A context manager that decodes a video.

    Args:
        source: A file path, a V4L2 device path, a stream URL or the path of an SDP file.

    Attributes:
        name: `source` without secrets, for messages.
        is_live: Whether the source sets its own rate and may disconnect. A video file on a web server does not.
        rate: The nominal frame rate in frames per second.
        frame_count: The frame count that the container declares, or `None` if it is unknown.
        may_be_concatenated: Whether a step in the timestamps may be the start of another recording, as in MPEG-TS.

    Raises:
        AquaError: If `source` cannot be opened or has no decodable video stream.
    """

    def __init__(self, source: str) -> None:
        self.name = redact_source(source)
        self._container = open_container(source)
        self._format_name = self._container.format.name.partition(",")[0]
        self._path = None if is_network_url(source) else Path(source)
        self.is_live = is_live_source(source) and not self._is_remote_recording()
        stream = self._container.streams.best("video")
        if (
            not isinstance(stream, av.VideoStream)
            or not stream.codec_context
            or stream.codec_context.name in _TEXT_CODECS
        ):
            self._container.close()
            raise AquaError(f"'{self.name}' contains no decodable video stream")
        # Frame threading would add latency to a live source.
        stream.codec_context.thread_type = "SLICE" if self.is_live else "AUTO"
        self._stream = stream
        rate = stream.guessed_rate or stream.average_rate or _DEFAULT_FRAME_RATE
        self.rate = Fraction(rate.numerator, rate.denominator)
        self.frame_count: int | None = stream.frames or None
        self.may_be_concatenated = has_discontinuous_timestamps(self._container)
        self._is_corrupt = False
        self._end_timestamp = 0  # in units of the stream's time base

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._container.close()

    def __iter__(self) -> Iterator[tuple[float, np.ndarray]]:
        """Yield each frame's time in seconds since the first frame, and its BGR uint8 image (H, W, 3).

        Images are as a player shows them: deinterlaced, scaled in width to square pixels, and rotated.

        Raises:
            AquaError: After the last decodable frame, if the video is corrupt or truncated or reading fails.
        """
        timeline = self._create_timeline()
        converter = FrameConverter(float(self._stream.sample_aspect_ratio or 0))
        timed_frames = ((timeline.update(frame), frame) for frame in self._decode_frames())
        frame_count = 0
        try:
            for time, frame in deinterlace_frames(timed_frames):
                yield time, converter.convert_to_image(frame)
                frame_count += 1
        except av.FFmpegError as error:
            reason = format_ffmpeg_error(error)
            raise AquaError(f"reading '{self.name}' failed after {frame_count} frames: {reason}") from None
        if frame_count == 0:
            raise AquaError(f"'{self.name}' contains no decodable frame")
        if not self.is_live and (self._is_corrupt or self._is_truncated()):
            raise AquaError(f"'{self.name}' is corrupt or truncated: {frame_count} frames were read")

    def measure_duration(self, max_seconds: float) -> float:
        """Return the duration in seconds, up to `max_seconds`. This consumes the packets without decoding them.

        Many containers declare no duration, or only an estimate.
        """
        timeline = self._create_timeline()
        duration_seconds = 0.0
        with suppress(av.FFmpegError):  # decoding reports it
            for packet in self._container.demux(self._stream):
                if packet.size:
                    duration_seconds = timeline.update(packet) + 1 / float(self.rate)
                if duration_seconds >= max_seconds:
                    return max_seconds
        return duration_seconds

    def _create_timeline(self) -> FrameTimeline:
        return FrameTimeline(self._container, float(self._stream.time_base), 1 / float(self.rate))

    def _is_remote_recording(self) -> bool:
        container = self._container
        return self._format_name in _RECORDING_FORMATS and (container.size or 0) > 0 and bool(container.duration)

    def _decode_frames(self) -> Iterator[av.VideoFrame]:
        # A capture of a stream starts between keyframes, so errors before its first keyframe are expected.
        should_report_errors = not self.may_be_concatenated
        for packet in self._read_packets():
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                self._is_corrupt |= should_report_errors
                continue
            for frame in frames:
                should_report_errors |= frame.key_frame
                self._is_corrupt |= should_report_errors and frame.is_corrupt
                yield frame

    def _read_packets(self) -> Iterator[av.Packet]:
        """Yield the stream's packets, and record their end time and any corruption.

        Where transport streams are concatenated, the continuity counter restarts. FFmpeg then flags a packet shortly
        before the second recording's first keyframe as corrupt, although no data is missing.
        """
        keyframe_window = _CONCATENATION_PACKET_COUNT if self._format_name == "mpegts" else 0
        flagged_index = None
        for index, packet in enumerate(self._container.demux(self._stream)):
            packet_timestamp = packet.pts or packet.dts or 0
            self._end_timestamp = max(self._end_timestamp, packet_timestamp + (packet.duration or 0))
            if flagged_index is not None and packet.is_keyframe and index - flagged_index <= keyframe_window:
                flagged_index = None
            if flagged_index is None and packet.is_corrupt:
                flagged_index = index
            yield packet
        self._is_corrupt |= flagged_index is not None

    def _is_truncated(self) -> bool:
        end_seconds = float(self._end_timestamp * self._stream.time_base)
        if end_seconds < self._get_declared_duration_seconds() - _DURATION_TOLERANCE_SECONDS:
            return True
        return self._path is not None and is_file_truncated(self._path, self._format_name)

    def _get_declared_duration_seconds(self) -> float:
        """Return the duration in the header, or 0 if the format has only an estimate."""
        if self._format_name == "matroska":
            return _parse_duration_seconds(self._stream.metadata.get("DURATION", ""))
        if self._format_name in ("mov", "mxf"):
            return float((self._stream.duration or 0) * self._stream.time_base)
        if self._format_name == "avi":
            return float((self._stream.frames or 0) * self._stream.time_base)
        return 0


def _parse_duration_seconds(text: str) -> float:
    """Return the seconds of an `HH:MM:SS.fff` duration, or 0 if `text` has another format."""
    match = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", text)
    if match is None:
        return 0
    hours, minutes, seconds = match.groups()
    return 3600 * int(hours) + 60 * int(minutes) + float(seconds)
