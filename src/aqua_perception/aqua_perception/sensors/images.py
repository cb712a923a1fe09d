"""Decoding of `sensor_msgs/Image` and `CompressedImage` messages, without cv_bridge."""

import threading
from typing import NamedTuple

import cv2
import numpy as np

from aqua_perception.core.bit_depth import BitDepthConverter
from aqua_perception.core.frame import Frame, ImageSource, ReducedJpeg
from aqua_perception.core.image_ops import MAX_STREAM_PIXELS, Size, validate_image_size
from aqua_perception.errors import AquaError
from aqua_perception.media.image_io import decode_image, decode_image_size, decode_reduced_image
from aqua_perception.sensors.headers import Message
from aqua_perception.sensors.video_stream import VideoFrameMessage

_MAX_QUOTED_LENGTH = 40  # characters of a message field that an error quotes


class _PixelFormat(NamedTuple):
    """The memory layout of an image encoding."""

    channel_count: int
    bgr_conversion: int | None  # OpenCV colour conversion code; None if the samples are already BGR
    bytes_per_sample: int = 1
    rows_per_pixel_row: float = 1  # above 1 if chroma planes follow the luma plane


def _build_pixel_formats() -> dict[str, _PixelFormat]:
    """Return the supported formats by lower-case encoding name."""
    # OpenCV names a Bayer pattern by its second row, and ROS by its first.
    base_formats = {
        "bgr": _PixelFormat(3, None),
        "rgb": _PixelFormat(3, cv2.COLOR_RGB2BGR),
        "bgra": _PixelFormat(4, cv2.COLOR_BGRA2BGR),
        "rgba": _PixelFormat(4, cv2.COLOR_RGBA2BGR),
        "mono": _PixelFormat(1, cv2.COLOR_GRAY2BGR),
        "bayer_rggb": _PixelFormat(1, cv2.COLOR_BayerBG2BGR),
        "bayer_bggr": _PixelFormat(1, cv2.COLOR_BayerRG2BGR),
        "bayer_gbrg": _PixelFormat(1, cv2.COLOR_BayerGR2BGR),
        "bayer_grbg": _PixelFormat(1, cv2.COLOR_BayerGB2BGR),
    }
    formats = {
        "yuv422": _PixelFormat(2, cv2.COLOR_YUV2BGR_UYVY),
        "uyvy": _PixelFormat(2, cv2.COLOR_YUV2BGR_UYVY),
        "yuv422_yuy2": _PixelFormat(2, cv2.COLOR_YUV2BGR_YUY2),
        "yuyv": _PixelFormat(2, cv2.COLOR_YUV2BGR_YUY2),
        "nv12": _PixelFormat(1, cv2.COLOR_YUV2BGR_NV12, rows_per_pixel_row=1.5),
        "nv21": _PixelFormat(1, cv2.COLOR_YUV2BGR_NV21, rows_per_pixel_row=1.5),
        "nv24": _PixelFormat(1, cv2.COLOR_YUV2BGR_YUY2, rows_per_pixel_row=3),
    }
    for bit_depth in (8, 16):
        for name, base_format in base_formats.items():
            formats[f"{name}{bit_depth}"] = base_format._replace(bytes_per_sample=bit_depth // 8)
        formats[f"{bit_depth}uc1"] = formats[f"mono{bit_depth}"]
        formats[f"{bit_depth}uc3"] = formats[f"bgr{bit_depth}"]
        formats[f"{bit_depth}uc4"] = formats[f"bgra{bit_depth}"]
    return formats


PIXEL_FORMATS = _build_pixel_formats()


class LazyFrame:
    """A frame that several threads share. A message is not decoded until the first `get_frame` call.

    Args:
        content: An `Image`, a `CompressedImage`, a `VideoFrameMessage`, or a frame that needs no decoding.
        bit_depth_converter: The converter that all messages of the topic share. See `decode_image_message`.
    """

    def __init__(self, content: Message | Frame, bit_depth_converter: BitDepthConverter | None = None) -> None:
        self._content = content
        self._bit_depth_converter = bit_depth_converter
        self._lock = threading.Lock()

    def get_frame(self, needs_full_resolution: bool = False) -> Frame:
        """Return the frame, which is the same object for every caller.

        Args:
            needs_full_resolution: If the first caller sets this, a large JPEG skips the reduced decode. Otherwise the
                frame decodes the full resolution on first access, in the thread that reads it. An overlay that reads
                the frame later therefore does not delay the detector.

        Raises:
            AquaError: If the message cannot be decoded.
        """
        with self._lock:
            if not isinstance(self._content, Frame):
                source = decode_image_message(self._content, needs_full_resolution, self._bit_depth_converter)
                self._content = Frame(source)
            return self._content

    def read_size(self) -> Size | None:
        """Return the (width, height) without decoding any pixel, or None if the message is invalid."""
        content = self._content
        if isinstance(content, Frame):
            return content.size
        if isinstance(content, VideoFrameMessage):
            return content.video_frame.width, content.video_frame.height
        try:
            if hasattr(content, "format"):
                return decode_image_size(memoryview(content.data), MAX_STREAM_PIXELS)
            validate_image_size(content.width, content.height)
        except AquaError:
            return None
        return content.width, content.height


def decode_image_message(
    message: Message, needs_full_resolution: bool = False, bit_depth_converter: BitDepthConverter | None = None
) -> ImageSource:
    """Decode an `Image` or `CompressedImage` message, or convert a `VideoFrameMessage`.

    Args:
        message: The message, from rclpy or from a bag.
        needs_full_resolution: Decode a large JPEG at full resolution instead of returning a `ReducedJpeg`.
        bit_depth_converter: The converter that all messages of the topic share, so that 16-bit frames are scaled
            alike. If `None`, the bit depth is inferred from this message alone.

    Returns:
        A BGR uint8 image (height, width, 3), or a `ReducedJpeg`. Unpadded `bgr8` data is not copied.

    Raises:
        AquaError: If the encoding is unsupported, or the data is corrupt or inconsistent with the other fields.
    """
    if isinstance(message, VideoFrameMessage):
        return np.ascontiguousarray(message.video_frame.to_ndarray(format="bgr24"))
    if hasattr(message, "format"):
        return _decode_compressed_image(message, needs_full_resolution, bit_depth_converter)
    return _decode_raw_image(message, bit_depth_converter)


def _decode_raw_image(message: Message, bit_depth_converter: BitDepthConverter | None) -> np.ndarray:
    encoding = message.encoding.strip().lower()
    if encoding not in PIXEL_FORMATS:
        raise AquaError(
            f"image encoding '{message.encoding[:_MAX_QUOTED_LENGTH]}' is not supported; "
            "expected a colour, mono, Bayer or YUV encoding"
        )
    width = message.width
    height = message.height
    validate_image_size(width, height)

    pixel_format = PIXEL_FORMATS[encoding]
    row_count = int(height * pixel_format.rows_per_pixel_row)
    row_bytes = width * pixel_format.channel_count * pixel_format.bytes_per_sample
    step = _infer_step(message, pixel_format, row_count, row_bytes)
    description = f"{width}x{height} {encoding} image"
    if step < row_bytes:
        raise AquaError(f"{description} has step={step}; expected at least {row_bytes}")
    if len(message.data) < row_count * step:
        raise AquaError(f"{description} has {len(message.data)} bytes of data; expected {row_count * step}")

    rows = np.frombuffer(message.data, np.uint8, row_count * step).reshape(row_count, -1)
    if encoding == "nv24":  # OpenCV has no NV24 conversion, so each pixel is expanded to a YUY2 pixel pair
        luma = rows[:height, :width].repeat(2, 1)
        chroma = rows[height:].reshape(height, -1)[:, : 2 * width]
        doubled_image = _convert_to_bgr(np.dstack((luma, chroma)), pixel_format, description)
        return np.ascontiguousarray(doubled_image[:, ::2])
    pixel_bytes = np.ascontiguousarray(rows[:, :row_bytes])
    shape = (row_count, width, pixel_format.channel_count)
    if pixel_format.bytes_per_sample == 1:
        return _convert_to_bgr(pixel_bytes.reshape(shape), pixel_format, description)

    samples = pixel_bytes.view(">u2" if message.is_bigendian else "<u2").astype(np.uint16, copy=False).reshape(shape)
    converter = bit_depth_converter or BitDepthConverter()
    if pixel_format.channel_count == 4:  # alpha is dropped first, because it may use more bits than the colours
        return converter.convert_to_uint8(_convert_to_bgr(samples, pixel_format, description))
    return _convert_to_bgr(converter.convert_to_uint8(samples), pixel_format, description)


def _infer_step(message: Message, pixel_format: _PixelFormat, row_count: int, row_bytes: int) -> int:
    """Return the row stride in bytes. Some drivers leave `step` unset, and others sum it over all planes."""
    step = message.step
    if step == 0 and len(message.data) == row_count * row_bytes:
        return row_bytes
    if len(message.data) == message.height * step and step >= pixel_format.rows_per_pixel_row * row_bytes:
        return int(step / pixel_format.rows_per_pixel_row)
    return step


def _decode_compressed_image(
    message: Message, needs_full_resolution: bool, bit_depth_converter: BitDepthConverter | None
) -> ImageSource:
    # image_transport writes "<source encoding>; <codec> compressed <target encoding>".
    # The target encoding is empty unless it converted the image.
    source_encoding, _, codec = message.format.lower().partition(";")
    _, separator, target_encoding = codec.partition(" compressed")
    if target_encoding.startswith("depth"):
        raise AquaError("compressedDepth images are not supported; expected a camera image")
    source_encoding = source_encoding.strip()
    target_encoding = target_encoding.strip()
    is_rgb = bool(separator) and (target_encoding or source_encoding).startswith("rgb")
    has_bayer_source = source_encoding.startswith("bayer_") and source_encoding in PIXEL_FORMATS
    is_mosaic = has_bayer_source and not is_rgb and not target_encoding.startswith("bgr")

    # A reduced decode would average the colour sites of a mosaic.
    decode = decode_image if needs_full_resolution or is_mosaic else decode_reduced_image
    try:
        source = decode(
            memoryview(message.data),
            should_apply_orientation=False,  # the calibration refers to the stored orientation
            bit_depth_converter=bit_depth_converter,
            max_pixels=MAX_STREAM_PIXELS,
        )
    except AquaError as error:
        quoted_format = message.format[:_MAX_QUOTED_LENGTH]
        raise AquaError(f"cannot decode a compressed image with format '{quoted_format}': {error}") from error

    def convert_colors(image: np.ndarray) -> np.ndarray:
        if is_mosaic:
            mosaic = np.ascontiguousarray(image[..., 0])
            return _convert_to_bgr(mosaic, PIXEL_FORMATS[source_encoding], f"{source_encoding} image")
        return cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if is_rgb else image

    if not isinstance(source, ReducedJpeg):
        return convert_colors(source)
    if not is_rgb:
        return source
    return ReducedJpeg(
        convert_colors(source.reduced_image), source.size, lambda: convert_colors(source.get_full_image())
    )


def _convert_to_bgr(samples: np.ndarray, pixel_format: _PixelFormat, description: str) -> np.ndarray:
    if pixel_format.bgr_conversion is None:
        return samples
    try:
        return cv2.cvtColor(samples, pixel_format.bgr_conversion)
    except cv2.error as error:
        raise AquaError(f"{description} has a size that is invalid for its encoding") from error
