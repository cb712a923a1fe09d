"""Encoding of H.264 video files."""

import itertools
from collections.abc import Iterator
from contextlib import nullcontext
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from aqua_perception.core.image_ops import Size, get_image_size
from aqua_perception.errors import AquaError
from aqua_perception.media.audio_tracks import add_audio_streams
from aqua_perception.media.video_container import open_container
from aqua_perception.utils.files import write_atomically

MUXERS_BY_SUFFIX = {
    ".avi": "avi",
    ".m2ts": "mpegts",
    ".m4v": "mp4",
    ".mkv": "matroska",
    ".mov": "mov",
    ".mp4": "mp4",
    ".mts": "mpegts",
    ".ts": "mpegts",
}
_MUXER_OPTIONS = {"mpegts": {"mpegts_m2ts_mode": "0"}}  # the Blu-ray mode stores AAC as unplayable private data
_DEFAULT_TIME_BASE = Fraction(1, 90_000)
_COLORSPACE_BT601 = 6  # the matrix that the conversion from BGR uses


def write_video(path: Path, frames: Iterator[tuple[float, np.ndarray]], rate: Fraction, audio_path: Path | None) -> int:
    """Write an H.264 video file atomically.

    Args:
        path: The output file. Its suffix selects the container.
        frames: Pairs of a time in seconds and a BGR uint8 image (H, W, 3).
        rate: The nominal frame rate in frames per second.
        audio_path: A video file whose audio streams are copied, or converted to AAC if the container requires it.

    Returns:
        The number of frames written. No file is created if it is 0.

    Raises:
        AquaError: If the suffix is not supported or encoding fails.
    """
    muxer = MUXERS_BY_SUFFIX.get(path.suffix.lower())
    if muxer is None:
        raise AquaError(f"output '{path}' must end in {', '.join(MUXERS_BY_SUFFIX)}")
    first_frame = next(frames, None)
    if first_frame is None:
        return 0
    _, first_image = first_frame
    time_base = 1 / rate if muxer == "avi" else _DEFAULT_TIME_BASE  # AVI supports only a constant frame rate
    try:
        with (
            write_atomically(path) as temporary_path,
            av.open(str(temporary_path.absolute()), "w", muxer, _MUXER_OPTIONS.get(muxer)) as output,
            open_container(str(audio_path)) if audio_path else nullcontext() as audio_source,
        ):
            stream = _add_video_stream(output, get_image_size(first_image), rate, time_base)
            audio_packets = add_audio_streams(output, audio_source) if audio_source else iter(())
            return _encode_frames(output, stream, time_base, itertools.chain([first_frame], frames), audio_packets)
    except av.FFmpegError as error:
        raise AquaError(f"cannot write '{path}': {error.strerror}") from error


def _add_video_stream(
    output: av.container.OutputContainer, size: Size, rate: Fraction, time_base: Fraction
) -> av.VideoStream:
    width, height = size
    has_odd_dimension = width % 2 == 1 or height % 2 == 1
    stream = output.add_stream("h264", rate, {"crf": "18", "preset": "veryfast"}, time_base=time_base)
    codec = stream.codec_context
    codec.width = width
    codec.height = height
    codec.pix_fmt = "yuv444p" if has_odd_dimension else "yuv420p"
    codec.colorspace = _COLORSPACE_BT601
    codec.thread_type = "AUTO"
    return stream


def _encode_frames(
    output: av.container.OutputContainer,
    stream: av.VideoStream,
    time_base: Fraction,
    frames: Iterator[tuple[float, np.ndarray]],
    audio_packets: Iterator[av.Packet],
) -> int:
    """Write `frames` interleaved with `audio_packets`, and return the frame count."""
    frame_count = 0
    timestamp = -1
    for time, image in frames:
        timestamp = max(timestamp + 1, round(time / time_base))  # the encoder requires increasing timestamps
        frame = av.VideoFrame.from_ndarray(image, "bgr24")
        frame.pts = timestamp
        frame.time_base = time_base
        output.mux(stream.encode(frame))
        for packet in audio_packets:
            packet_time = (packet.pts or 0) * packet.time_base
            output.mux(packet)
            if packet_time > time:
                break
        frame_count += 1
    output.mux(stream.encode())  # flushes the encoder
    for packet in audio_packets:
        output.mux(packet)
    return frame_count
