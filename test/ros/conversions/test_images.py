"""Encoding and decoding of real `sensor_msgs` image messages."""

import array
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import cv2
import numpy as np
import pytest
from sensor_msgs.msg import CompressedImage, Image

from aqua_perception.core.bit_depth import BitDepthConverter
from aqua_perception.errors import AquaError
from aqua_perception.ros.conversions.images import build_compressed_image_message, build_image_message
from aqua_perception.sensors.images import PIXEL_FORMATS, LazyFrame
from helpers.ros_client import decode_pixels, make_header

BGR_RED = (0, 0, 255)
RGB_RED = (255, 0, 0)
BGR_JPEG_FORMAT = "bgr8; jpeg compressed bgr8"
RGB_JPEG_FORMAT = "rgb8; jpeg compressed "


def make_image_message(encoding, data, step, side=4, **fields):
    return Image(encoding=encoding, width=side, height=side, step=step, data=array.array("B", data), **fields)


def make_compressed_message(message_format, image, suffix):
    return CompressedImage(format=message_format, data=cv2.imencode(suffix, image)[1].tobytes())


def make_red_mosaic(pattern, tile_counts):
    tile = np.array([255 if site == "r" else 0 for site in pattern], np.uint8).reshape(2, 2)
    return np.tile(tile, tile_counts)


def is_red(image):
    return (image[..., 2] >= 230).all() and (image[..., :2] <= 25).all()


@pytest.fixture
def decoded_widths(monkeypatch):
    """The width of each image that OpenCV decodes."""
    widths = []
    original_imdecode = cv2.imdecode

    def record_imdecode(*args):
        image = original_imdecode(*args)
        widths.append(image.shape[1])
        return image

    monkeypatch.setattr(cv2, "imdecode", record_imdecode)
    return widths


@pytest.fixture(params=[(BGR_JPEG_FORMAT, BGR_RED), (RGB_JPEG_FORMAT, RGB_RED)], ids=["bgr", "rgb"])
def red_1080p_jpeg(request):
    message_format, stored_color = request.param
    return make_compressed_message(message_format, np.full((1080, 1920, 3), stored_color, np.uint8), ".jpg")


@pytest.mark.parametrize(
    ("encoding", "data", "step"),
    [
        ("bgr8", [0, 0, 255] * 16, 12),
        ("RGB8", [255, 0, 0] * 16, 12),
        ("bgra8", [0, 0, 255, 255] * 16, 16),
        ("rgba16", [0, 255, 0, 0, 0, 0, 0, 0] * 16, 32),
        ("yuv422_yuy2", [81, 90, 81, 240] * 8, 8),
        ("yuv422", [90, 81, 240, 81] * 8, 8),
        ("nv12", [81] * 16 + [90, 240] * 4, 4),
        ("nv21", [81] * 16 + [240, 90] * 4, 4),
        ("nv21", [81] * 16 + [240, 90] * 4, 6),  # a step that is summed over the planes
        ("nv24", [81] * 16 + [90, 240] * 16, 4),
        ("16UC3", [0, 0, 0, 0, 0, 255] * 16, 24),
        ("bgr8", [0, 0, 255] * 16, 0),  # an unset step
    ],
)
def test_raw_encoding_is_decoded_to_bgr(encoding, data, step):
    image = decode_pixels(make_image_message(encoding, data, step))
    assert image.shape == (4, 4, 3)
    assert is_red(image)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_pattern_is_decoded_to_bgr(pattern):
    mosaic = make_red_mosaic(pattern, (4, 4))
    raw_message = make_image_message(f"bayer_{pattern}8", mosaic.tobytes(), step=8, side=8)
    png_message = make_compressed_message(f"bayer_{pattern}8; png compressed ", mosaic, ".png")
    for message in (raw_message, png_message):
        assert is_red(decode_pixels(message)[2:-2, 2:-2])


@pytest.mark.parametrize(("sample_bytes", "is_bigendian"), [([128, 0], 1), ([0, 128], 0)])
def test_16_bit_sample_follows_the_byte_order(sample_bytes, is_bigendian):
    message = make_image_message("mono16", sample_bytes * 16, step=8, is_bigendian=is_bigendian)
    assert (decode_pixels(message) == 128).all()


@pytest.mark.parametrize("bit_depth", [10, 12, 14, 16])
@pytest.mark.parametrize("byte_order", ["<", ">"])
@pytest.mark.parametrize("encoding", ["mono16", "bayer_rggb16", "rgb16", "bgra16"])
def test_16_bit_message_is_scaled_by_the_bits_in_use(encoding, byte_order, bit_depth):
    samples = np.full((4, 4, PIXEL_FORMATS[encoding].channel_count), 200 << (bit_depth - 8), f"{byte_order}u2")
    samples[..., 3:] = 65535  # opaque alpha
    message = make_image_message(encoding, samples.tobytes(), samples[0].nbytes, is_bigendian=int(byte_order == ">"))
    assert (decode_pixels(message) == 200).all()


@pytest.mark.parametrize("is_compressed", [False, True])
def test_12_bit_stream_is_scaled_alike_in_bright_and_dark_frames(is_compressed):
    converter = BitDepthConverter()
    for expected_value in (250, 60, 70, 2, 250):
        samples = np.full((4, 4), expected_value << 4, np.uint16)
        message = make_image_message("mono16", samples.tobytes(), step=8)
        if is_compressed:
            message = make_compressed_message("mono16; png compressed ", samples, ".png")
        assert (LazyFrame(message, converter).get_frame().raw == expected_value).all()


@pytest.mark.parametrize("padding_bytes", range(10))
def test_image_round_trip_is_exact_with_any_row_padding(padding_bytes):
    rng = np.random.default_rng(padding_bytes)
    image = rng.integers(0, 256, (*rng.integers(1, 40, 2), 3), np.uint8)
    message = build_image_message(make_header(0), image)
    assert (decode_pixels(message) == image).all()

    padded_rows = np.pad(image.reshape(len(image), -1), ((0, 0), (0, padding_bytes)))
    message.step = padded_rows.shape[1]
    message.data = array.array("B", padded_rows.tobytes())
    assert (decode_pixels(message) == image).all()


@pytest.mark.parametrize("message_format", ["jpeg", "jpg", "rgb8; jpeg compressed bgr8"])
def test_bgr_jpeg_is_decoded_under_any_format_string(message_format):
    message = build_compressed_image_message(make_header(0), np.full((16, 16, 3), BGR_RED, np.uint8))
    message.format = message_format
    assert is_red(decode_pixels(message))


@pytest.mark.parametrize(
    ("message_format", "stored_pixel"),
    [
        ("rgb8; png compressed bgr8", np.array(BGR_RED, np.uint8)),
        ("rgb16; png compressed bgr16", np.array((0, 0, 65535), np.uint16)),
        ("bgra8; png compressed bgra8", np.array((*BGR_RED, 255), np.uint8)),
        ("rgb8; png compressed ", np.array(RGB_RED, np.uint8)),
    ],
    ids=["bgr8", "bgr16", "bgra8", "unconverted rgb8"],
)
def test_png_is_decoded_in_the_stored_channel_order(message_format, stored_pixel):
    message = make_compressed_message(message_format, np.tile(stored_pixel, (8, 8, 1)), ".png")
    assert is_red(decode_pixels(message))


@pytest.mark.parametrize("seed", range(5))
def test_random_fields_give_the_declared_size_or_an_aqua_error(seed):
    rng = np.random.default_rng(seed)
    decoded_count = 0
    for encoding in list(PIXEL_FORMATS) * 10:
        width, height, step = rng.integers(0, (7, 7, 60)).tolist()
        data = rng.bytes(rng.choice((height * step, 3 * height * step, rng.integers(200))))
        with suppress(AquaError):
            image = decode_pixels(Image(encoding=encoding, width=width, height=height, step=step, data=data))
            assert image.shape == (height, width, 3)
            decoded_count += 1
    assert decoded_count > 50


@pytest.mark.parametrize(
    ("message", "expected_error"),
    [
        (make_image_message("bgr8", [0] * 48, step=3), "step=3; expected at least 12"),
        (make_image_message("bgr8", [0] * 47, step=12), "47 bytes of data; expected 48"),
        (make_image_message("32FC1", [0] * 64, step=16), "'32FC1' is not supported"),
        (make_image_message("bgr8", [], step=0, side=0), "0x0"),
        (make_image_message("bgr8", [], step=0, side=60_000), "60000x60000"),
        (make_image_message("nv12", [0] * 100, step=3, side=3), "invalid for its encoding"),
        (CompressedImage(format="jpeg"), "empty"),
        (CompressedImage(format="h264", data=b"\0\0\1abc"), "h264.*not an image"),
        (CompressedImage(format="16UC1; compressedDepth png", data=b"x"), "compressedDepth"),
    ],
    ids=["step", "truncated", "encoding", "zero size", "oversized", "odd size", "empty", "video", "depth"],
)
def test_invalid_image_message_is_rejected(message, expected_error):
    with pytest.raises(AquaError, match=expected_error):
        decode_pixels(message)


def test_lazy_frame_decodes_only_the_reduced_image_on_request(decoded_widths, red_1080p_jpeg):
    lazy_frame = LazyFrame(red_1080p_jpeg)
    assert decoded_widths == []
    frame = lazy_frame.get_frame()
    assert frame.size == (1920, 1080)
    assert is_red(frame.decoded_image)
    assert decoded_widths == [960]


def test_lazy_frame_skips_the_reduced_decode_for_a_full_resolution_consumer(decoded_widths, red_1080p_jpeg):
    lazy_frame = LazyFrame(red_1080p_jpeg)
    assert is_red(lazy_frame.get_frame(needs_full_resolution=True).raw)
    assert is_red(lazy_frame.get_frame().decoded_image)
    assert decoded_widths == [1920]


def test_lazy_frame_decodes_each_resolution_once_for_concurrent_consumers(decoded_widths, red_1080p_jpeg):
    lazy_frame = LazyFrame(red_1080p_jpeg)
    with ThreadPoolExecutor(4) as pool:
        images = list(pool.map(lambda _: lazy_frame.get_frame().raw, range(4)))
    assert all(image is images[0] for image in images)
    assert is_red(images[0])
    assert decoded_widths == [960, 1920]


def test_large_bayer_jpeg_is_decoded_once_at_full_resolution(decoded_widths):
    message = make_compressed_message("bayer_rggb8; jpeg compressed ", make_red_mosaic("rggb", (540, 960)), ".jpg")
    assert is_red(decode_pixels(message)[2:-2, 2:-2])
    assert decoded_widths == [1920]
