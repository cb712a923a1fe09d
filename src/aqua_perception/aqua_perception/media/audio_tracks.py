"""Transfer of a video's audio streams to another container: copied if it supports their codec, otherwise as AAC."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import av

from aqua_perception.media.video_timing import get_max_gap_seconds

_logger = logging.getLogger(__name__)

_PCM_CODECS = ("pcm_s16le", "pcm_s24le", "pcm_s32le", "pcm_f32le")
# By muxer. `supported_codecs` also lists codecs that the muxer rejects later, or stores as unplayable private data.
_COPYABLE_CODECS = {
    "avi": ("ac3", "mp2", "mp3", *_PCM_CODECS),
    "matroska": ("aac", "ac3", "eac3", "alac", "dts", "flac", "mp2", "mp3", "opus", "vorbis", *_PCM_CODECS),
    "mov": ("aac", "ac3", "eac3", "alac", "pcm_s16be", "pcm_s24be", *_PCM_CODECS),
    "mp4": ("aac", "ac3", "eac3", "alac", "flac", "opus"),
    "mpegts": ("aac", "ac3", "eac3", "mp2", "mp3"),
}
_AAC_SAMPLE_RATES = (32000, 44100, 48000, 88200, 96000)
_DEFAULT_SAMPLE_RATE = 48000
_AAC_LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "4.0", 5: "5.0", 6: "5.1", 8: "7.1"}  # by channel count
_AAC_BITS_PER_SAMPLE = 2
_MAX_JITTER_SECONDS = 0.1


def add_audio_streams(output: av.container.OutputContainer, source: av.container.InputContainer) -> Iterator[av.Packet]:
    """Add the audio streams of `source` to `output`, and return their packets, timed from the first video frame."""
    tracks: dict[int, _CopiedTrack | _TranscodedTrack] = {}
    for stream in source.streams.audio:
        codec = stream.codec_context
        if not codec or not codec.sample_rate:
            _logger.warning("audio stream %d of '%s' cannot be decoded and is omitted", stream.index, source.name)
        elif codec.codec.canonical_name in _COPYABLE_CODECS[output.format.name]:
            tracks[stream.index] = _CopiedTrack(output, stream, _AudioTimeline(source))
        else:
            tracks[stream.index] = _TranscodedTrack(output, stream, _AudioTimeline(source))

    def read_packets() -> Iterator[av.Packet]:
        with suppress(av.InvalidDataError):  # the file is corrupt from here on, which its `VideoReader` reports
            for packet in source.demux(*(source.streams[index] for index in tracks)):
                assert packet.stream is not None
                yield from tracks[packet.stream.index].convert_packet(packet)
        for track in tracks.values():
            yield from track.flush_packets()

    return read_packets() if tracks else iter(())


class _AudioTimeline:
    """Converts timestamps to seconds since the first video frame, continuing across concatenated recordings."""

    def __init__(self, source: av.container.InputContainer) -> None:
        video_stream = source.streams.video[0]
        self._origin_seconds = float((video_stream.start_time or 0) * video_stream.time_base)
        self._max_gap_seconds = get_max_gap_seconds(source)
        self._expected_time: float | None = None

    def update(self, timestamp_seconds: float | None, duration_seconds: float) -> float:
        """Return the time of the next packet or frame."""
        time = self._expected_time or 0.0
        if timestamp_seconds is not None:
            step = timestamp_seconds - self._origin_seconds - time
            if self._expected_time is None or -_MAX_JITTER_SECONDS <= step <= self._max_gap_seconds:
                time += step
            else:
                self._origin_seconds += step
        self._expected_time = time + duration_seconds
        return time


class _CopiedTrack:
    def __init__(self, output: av.container.OutputContainer, stream: av.AudioStream, timeline: _AudioTimeline) -> None:
        self._output_stream = output.add_stream_from_template(stream)
        self._timeline = timeline
        self._previous_timestamp: int | None = None

    def convert_packet(self, packet: av.Packet) -> Iterator[av.Packet]:
        if not packet.size:
            return
        time_base = float(packet.time_base)
        timestamp_seconds = None if packet.pts is None else packet.pts * time_base
        timestamp = round(self._timeline.update(timestamp_seconds, (packet.duration or 0) * time_base) / time_base)
        if self._previous_timestamp is not None:
            timestamp = max(timestamp, self._previous_timestamp + 1)  # muxers require increasing timestamps
        self._previous_timestamp = timestamp
        packet.pts = timestamp
        packet.dts = timestamp
        packet.stream = self._output_stream
        yield packet

    def flush_packets(self) -> list[av.Packet]:
        return []


class _TranscodedTrack:
    def __init__(self, output: av.container.OutputContainer, stream: av.AudioStream, timeline: _AudioTimeline) -> None:
        decoder = stream.codec_context
        self._sample_rate = decoder.sample_rate if decoder.sample_rate in _AAC_SAMPLE_RATES else _DEFAULT_SAMPLE_RATE
        self._layout = av.AudioLayout(_AAC_LAYOUTS.get(decoder.layout.nb_channels, "stereo"))
        self._output_stream = output.add_stream("aac", self._sample_rate)
        encoder = self._output_stream.codec_context
        encoder.layout = self._layout
        encoder.bit_rate = _AAC_BITS_PER_SAMPLE * self._sample_rate * self._layout.nb_channels
        self._timeline = timeline
        self._resamplers: dict[tuple[str, str, int], av.AudioResampler] = {}  # the input format can change
        self._next_timestamp: int | None = None  # in output samples

    def convert_packet(self, packet: av.Packet) -> Iterator[av.Packet]:
        try:
            frames = packet.decode()
        except av.FFmpegError:  # a partial packet, where the recording starts or is truncated
            return
        for frame in frames:
            assert isinstance(frame, av.AudioFrame)
            time = self._timeline.update(frame.time, frame.samples / frame.sample_rate)
            if self._next_timestamp is None or time - self._next_timestamp / self._sample_rate > _MAX_JITTER_SECONDS:
                self._next_timestamp = round(time * self._sample_rate)
            for resampled_frame in self._resample_frame(frame):
                resampled_frame.time_base = Fraction(1, self._sample_rate)
                resampled_frame.pts = self._next_timestamp
                self._next_timestamp += resampled_frame.samples
                yield from self._output_stream.encode(resampled_frame)

    def flush_packets(self) -> list[av.Packet]:
        return self._output_stream.encode()

    def _resample_frame(self, frame: av.AudioFrame) -> list[av.AudioFrame]:
        input_format = (frame.format.name, frame.layout.name, frame.sample_rate)
        if input_format not in self._resamplers:
            self._resamplers[input_format] = av.AudioResampler("fltp", self._layout, self._sample_rate)
        return self._resamplers[input_format].resample(frame)
