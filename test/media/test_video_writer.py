import av
import numpy as np
import pytest

from aqua_perception.media.video_reader import VideoReader
from aqua_perception.media.video_writer import write_video
from helpers.video_files import FRAME_RATE, TONE_AMPLITUDE, encode_video, make_noise_frames


def rewrite_video(input_path, output_path):
    with VideoReader(str(input_path)) as video:
        write_video(output_path, iter(video), video.rate, input_path)
    with VideoReader(str(output_path)) as video:
        return sum(1 for _ in video)


def assert_contains_tone(path, expected_seconds):
    with av.open(str(path)) as container:
        frames = list(container.decode(audio=0))
    assert sum(frame.samples / frame.sample_rate for frame in frames) == pytest.approx(expected_seconds, abs=0.15)
    assert frames[-1].time - frames[0].time == pytest.approx(expected_seconds, abs=0.2)
    (middle_frame,) = av.AudioResampler("fltp").resample(frames[len(frames) // 4])
    assert np.abs(middle_frame.to_ndarray()[0]).max() == pytest.approx(TONE_AMPLITUDE, rel=0.2)


@pytest.mark.parametrize("output_suffix", [".avi", ".m2ts", ".mkv", ".mov", ".mp4"])
@pytest.mark.parametrize(
    ("input_suffix", "audio"),
    [
        (".ts", ("aac", 48000, "stereo")),
        (".m2ts", ("ac3", 48000, "5.1(side)")),
        (".m2ts", ("pcm_bluray", 48000, "stereo")),
        (".avi", ("mp3", 44100, "stereo")),
        (".avi", ("pcm_mulaw", 8000, "mono")),
        (".mkv", ("pcm_s24le", 192000, "quad")),
        (".mkv", ("libopus", 48000, "stereo")),
        (".mkv", ("flac", 48000, "stereo")),
        (".wmv", ("wmav2", 44100, "stereo")),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_write_video_preserves_audio_in_every_container(tmp_path, input_suffix, audio, output_suffix):
    input_path = encode_video(tmp_path / f"input{input_suffix}", make_noise_frames(15), audio=audio)
    output_path = tmp_path / f"output{output_suffix}"
    assert rewrite_video(input_path, output_path) == 15
    assert_contains_tone(output_path, 15 / FRAME_RATE)


@pytest.mark.parametrize("audio_codec", ["aac", "mp2"], ids=["copied", "transcoded"])
@pytest.mark.parametrize("second_start_index", [0, 90_000])
def test_write_video_continues_audio_across_concatenated_recordings(tmp_path, audio_codec, second_start_index):
    path = tmp_path / "input.ts"
    frames = make_noise_frames(FRAME_RATE)
    audio = (audio_codec, 48000, "stereo")
    parts = [
        encode_video(path, frames, audio=audio, start_index=index).read_bytes() for index in (0, second_start_index)
    ]
    path.write_bytes(b"".join(parts))
    assert rewrite_video(path, tmp_path / "output.mp4") == 2 * FRAME_RATE
    assert_contains_tone(tmp_path / "output.mp4", 2)
