from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from aqua_perception.errors import AquaError
from aqua_perception.media.video_reader import VideoReader
from helpers.video_files import B_FRAME_OPTIONS, FRAME_RATE, encode_video, make_noise_frames

FRAME_COUNT = 30
TS_PACKET_SIZE = 188
ENCODINGS_BY_SUFFIX = {
    ".mp4": {"options": B_FRAME_OPTIONS},
    ".mkv": {"options": B_FRAME_OPTIONS},
    ".avi": {"options": B_FRAME_OPTIONS},
    ".asf": {"options": B_FRAME_OPTIONS},
    ".flv": {"options": B_FRAME_OPTIONS},
    ".ts": {"options": B_FRAME_OPTIONS, "audio": ("aac", 48000, "stereo")},
    ".m2ts": {"options": B_FRAME_OPTIONS, "audio": ("ac3", 48000, "stereo")},
    ".mpg": {"codec": "mpeg2video", "options": {"bf": "2"}, "audio": ("mp2", 48000, "stereo")},
    ".wmv": {"codec": "wmv2", "audio": ("wmav2", 48000, "stereo")},
}


def read_video(path):
    """Return the times and the images of a video."""
    with VideoReader(str(path)) as video:
        return tuple(zip(*video, strict=True))


def assert_constant_rate(times, frame_count):
    assert times == pytest.approx(np.arange(frame_count) / FRAME_RATE, abs=2e-3)


def encode_noise_video(path, start_index=0):
    frames = make_noise_frames(FRAME_COUNT)
    return encode_video(path, frames, start_index=start_index, **ENCODINGS_BY_SUFFIX[path.suffix])


@pytest.fixture(params=ENCODINGS_BY_SUFFIX)
def video_path(request, tmp_path):
    return encode_noise_video(tmp_path / f"clip{request.param}")


def test_video_reader_yields_every_frame_at_its_time(video_path):
    times, _ = read_video(video_path)
    assert_constant_rate(times, FRAME_COUNT)


@pytest.mark.parametrize(("retained_fraction", "max_frame_count"), [(0.5, FRAME_COUNT - 1), (0.9, FRAME_COUNT)])
def test_video_reader_raises_after_last_frame_of_truncated_file(video_path, retained_fraction, max_frame_count):
    content = video_path.read_bytes()
    video_path.write_bytes(content[: int(len(content) * retained_fraction) | 1])
    frames = []
    with pytest.raises(AquaError, match=r"is corrupt or truncated|failed after"), VideoReader(str(video_path)) as video:
        frames.extend(video)
    assert 0 < len(frames) <= max_frame_count


def test_video_reader_raises_if_transport_stream_ends_between_packets_of_a_frame(tmp_path):
    path = encode_video(tmp_path / "clip.ts", make_noise_frames(FRAME_COUNT), "mpeg2video")
    path.write_bytes(path.read_bytes()[:-TS_PACKET_SIZE])
    with pytest.raises(AquaError, match="is corrupt or truncated"):
        read_video(path)


def test_video_reader_raises_if_transport_stream_lacks_packets(tmp_path):
    path = encode_noise_video(tmp_path / "clip.ts")
    content = path.read_bytes()
    path.write_bytes(content[: 100 * TS_PACKET_SIZE] + content[140 * TS_PACKET_SIZE :])
    with pytest.raises(AquaError, match="is corrupt or truncated"):
        read_video(path)


@pytest.mark.parametrize("suffix", [".ts", ".m2ts", ".mpg"])
@pytest.mark.parametrize("second_start_index", [0, 90_000])
def test_video_reader_reads_concatenated_recordings_as_one(tmp_path, suffix, second_start_index):
    path = tmp_path / f"clip{suffix}"
    parts = [encode_noise_video(path, start_index).read_bytes() for start_index in (0, second_start_index)]
    path.write_bytes(b"".join(parts))
    times, _ = read_video(path)
    assert_constant_rate(times, 2 * FRAME_COUNT)


def test_video_reader_accepts_transport_stream_that_starts_between_keyframes(tmp_path):
    path = encode_video(
        tmp_path / "clip.ts", make_noise_frames(FRAME_COUNT), options={"x264-params": "keyint=10:scenecut=0"}
    )
    path.write_bytes(path.read_bytes()[5000:])
    times, _ = read_video(path)
    assert_constant_rate(times, FRAME_COUNT - 10)


def test_video_reader_preserves_duration_if_timestamps_are_in_decoding_order(tmp_path):
    with av.open(str(encode_noise_video(tmp_path / "clip.mp4"))) as source, av.open(tmp_path / "a.mkv", "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                packet.pts = packet.dts
                packet.stream = stream
                output.mux(packet)
    times, _ = read_video(tmp_path / "a.mkv")
    assert np.diff(times)[1:] == pytest.approx(1 / FRAME_RATE)


@pytest.mark.parametrize(
    ("codec", "options"), [("libx264", {"x264-params": "tff=1"}), ("mpeg2video", {"flags": "+ildct+ilme"})]
)
def test_video_reader_removes_combing_of_interlaced_video(tmp_path, codec, options):
    images = np.full((8, 64, 160, 3), 40, np.uint8)
    for field_index in range(2 * len(images)):
        left = 8 * field_index
        images[field_index // 2, field_index % 2 :: 2, left : left + 24] = 220
    frames = [av.VideoFrame.from_ndarray(image, "bgr24") for image in images]
    times, decoded_images = read_video(encode_video(tmp_path / "clip.ts", frames, codec, options))
    assert_constant_rate(times, len(images))
    row_differences = np.abs(np.diff(np.array(decoded_images, int), axis=1))
    assert row_differences[1:-1].mean() < 2  # 18 with combing


@pytest.mark.parametrize(
    ("pixel_aspect_ratio", "expected_width"), [(Fraction(4, 3), 128), (Fraction(2, 3), 64), (1, 96), (100, 96)]
)
def test_video_reader_scales_to_square_pixels(tmp_path, pixel_aspect_ratio, expected_width):
    path = encode_video(tmp_path / "clip.mp4", make_noise_frames(1), sample_aspect_ratio=Fraction(pixel_aspect_ratio))
    _, (image,) = read_video(path)
    assert image.shape == (64, expected_width, 3)


@pytest.mark.parametrize("pixel_format", ["yuv420p10le", "yuv422p12le", "gbrp10le", "gbrp12le", "yuv444p16le"])
def test_video_reader_preserves_colors_of_high_bit_depth_video(tmp_path, pixel_format):
    expected_image = np.full((32, 32, 3), (40, 180, 90), np.uint8)
    frames = [av.VideoFrame.from_ndarray(expected_image, "bgr24")]
    _, (image,) = read_video(encode_video(tmp_path / "clip.mkv", frames, "ffv1", pix_fmt=pixel_format))
    assert cv2.absdiff(image, expected_image).max() <= 3


@pytest.mark.parametrize("bit_depth", [10, 12, 16])
@pytest.mark.parametrize(("pixel_format", "color"), [("gray16le", 200), ("rgb48le", (200, 120, 40))])
def test_video_reader_scales_16_bit_video_by_the_bits_in_use(tmp_path, bit_depth, pixel_format, color):
    samples = np.full((32, 32, *np.shape(color)), color, np.uint16) << (bit_depth - 8)
    frames = [av.VideoFrame.from_ndarray(samples, pixel_format)]
    _, (image,) = read_video(encode_video(tmp_path / "clip.nut", frames, "rawvideo", pix_fmt=pixel_format))
    assert (image[..., ::-1] == color).all()
