"""Small generated videos in the formats of real cameras."""

from fractions import Fraction

import av
import numpy as np

FRAME_RATE = 25
B_FRAME_OPTIONS = {"preset": "veryfast", "x264-params": "bframes=3:b-adapt=0"}
TONE_AMPLITUDE = 0.25


def make_noise_frames(frame_count):
    """Return 96x64 frames of noise, so that each has a similar size when encoded."""
    images = np.random.default_rng(0).integers(60, 200, (frame_count, 64, 96, 3), np.uint8)
    return [av.VideoFrame.from_ndarray(image, "bgr24") for image in images]


def encode_video(path, frames, codec="libx264", options=None, audio=None, start_index=0, **codec_attributes):
    """Write `frames` at `FRAME_RATE`, with a tone if `audio` gives a (codec, sample rate, layout). Returns `path`."""
    muxer_options = {"movflags": "faststart"} if path.suffix == ".mp4" else None
    with av.open(str(path), "w", options=muxer_options) as output:
        video_stream = output.add_stream(codec, FRAME_RATE, options)
        attributes = {"width": frames[0].width, "height": frames[0].height, "pix_fmt": "yuv420p"} | codec_attributes
        for name, value in attributes.items():
            setattr(video_stream.codec_context, name, value)
        if audio:
            audio_codec, sample_rate, layout = audio
            audio_stream = output.add_stream(audio_codec, sample_rate, layout=layout, bit_rate=192_000)
        for index, frame in enumerate(frames, start_index):
            frame.pts = index
            frame.time_base = Fraction(1, FRAME_RATE)
            output.mux(video_stream.encode(frame))
            if audio:
                output.mux(audio_stream.encode(_make_tone_frame(index, sample_rate, layout)))
        for stream in output.streams:
            output.mux(stream.encode())
    return path


def _make_tone_frame(frame_index, sample_rate, layout):
    sample_count = sample_rate // FRAME_RATE
    first_sample = frame_index * sample_count
    tone = TONE_AMPLITUDE * np.sin(2 * np.pi * 440 * (first_sample + np.arange(sample_count)) / sample_rate)
    samples = np.tile(tone.astype(np.float32), (av.AudioLayout(layout).nb_channels, 1))
    frame = av.AudioFrame.from_ndarray(samples, "fltp", layout)
    frame.sample_rate = sample_rate
    frame.pts = first_sample
    return frame
