"""Decoding, reading and writing of image files. Images are BGR uint8 arrays (H, W, 3)."""

import io
import math
import stat
import struct
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from aqua_perception.core.bit_depth import BitDepthConverter
from aqua_perception.core.frame import ImageSource, ReducedJpeg
from aqua_perception.core.image_ops import MAX_PIXELS, MAX_STREAM_PIXELS, Size, get_image_size, validate_image_size
from aqua_perception.errors import AquaError, get_first_line
from aqua_perception.media.geotags import parse_gps_position
from aqua_perception.media.heic import HeicImage, is_heic
from aqua_perception.media.jpeg_repair import restore_end_marker
from aqua_perception.media.listing import list_images  # noqa: F401
from aqua_perception.utils.files import write_atomically

WRITABLE_IMAGE_SUFFIXES = (
    ".avif", ".bmp", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".mpo", ".pbm", ".pgm", ".png", ".pnm", ".ppm",
    ".tif", ".tiff", ".webp",
)  # fmt: skip

_BYTES_PER_MIB = 1 << 20
_MAX_FILE_SIZE_MIB = 1024
_MAX_PIXELS_PER_BYTE = 1024  # above `MAX_STREAM_PIXELS`; a photo has fewer than 100, and a decompression bomb more
_READABLE_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000")  # Pillow's names
_JPEG_FORMATS = ("JPEG", "MPO")
_JPEG_QUALITY = 95
_MIN_REDUCED_LENGTH = 640  # of the longer side, in pixels: the input size of the bundled models
_DECODE_FLAGS_BY_REDUCTION = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
}
_TIFF_SEPARATE_PLANES = 2
_TIFF_WHITE_IS_ZERO = 0
_CORRUPT_DATA_MESSAGE = "the image data is corrupt or truncated"
_PILLOW_ERRORS = (OSError, SyntaxError, ValueError, TypeError, LookupError, EOFError, RuntimeError, struct.error)
# TIFF keeps its pixel layout among the EXIF tags, so only these are copied from or to it.
_DESCRIPTIVE_TAGS = (
    ExifTags.Base.ImageDescription, ExifTags.Base.Make, ExifTags.Base.Model, ExifTags.Base.Software,
    ExifTags.Base.DateTime, ExifTags.Base.Artist, ExifTags.Base.Copyright, ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo,
)  # fmt: skip

_Decoded = TypeVar("_Decoded")
_Header = Image.Image | HeicImage

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # every failure is raised as an exception
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # warns of corrupt EXIF data, which is optional
warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # `validate_image_size` rejects those images
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def decode_image(
    content: bytes | memoryview,
    should_apply_orientation: bool = True,
    bit_depth_converter: BitDepthConverter | None = None,
    max_pixels: int = MAX_PIXELS,
) -> np.ndarray:
    """Decode an image at full resolution.

    Args:
        content: The bytes of an image file.
        should_apply_orientation: Whether to apply the EXIF orientation.
        bit_depth_converter: The converter of the stream that the image belongs to, or `None` for a single image.
        max_pixels: The limit on the number of pixels that the header may declare.

    Raises:
        AquaError: If `content` is not one valid image, or declares more than `max_pixels` pixels.
    """
    header = _parse_header(content, max_pixels)
    return _decode_full_image(content, header, should_apply_orientation, bit_depth_converter)


def decode_reduced_image(
    content: bytes | memoryview,
    should_apply_orientation: bool = True,
    bit_depth_converter: BitDepthConverter | None = None,
    max_pixels: int = MAX_PIXELS,
) -> ImageSource:
    """Like `decode_image`, but decode a large JPEG at 1/2, 1/4 or 1/8 of its size, which is faster.

    Returns:
        A `ReducedJpeg` whose longer side has at least 640 pixels, or an array at full resolution for other images.
    """
    header = _parse_header(content, max_pixels)
    if header.format not in _JPEG_FORMATS:
        return _decode_full_image(content, header, should_apply_orientation, bit_depth_converter)
    decode_full_image = partial(_decode_jpeg, content, cv2.IMREAD_COLOR, should_apply_orientation)
    width, height = header.size
    for reduction, flags in _DECODE_FLAGS_BY_REDUCTION.items():
        if max(width, height) >= reduction * _MIN_REDUCED_LENGTH:
            reduced_image = _decode_jpeg(content, flags, should_apply_orientation)
            unrotated_size = (math.ceil(width / reduction), math.ceil(height / reduction))
            is_rotated = get_image_size(reduced_image) != unrotated_size
            full_size = (height, width) if is_rotated else (width, height)
            return ReducedJpeg(reduced_image, full_size, decode_full_image)
    return decode_full_image()


def decode_image_size(content: bytes | memoryview, max_pixels: int = MAX_PIXELS) -> Size:
    """Return the stored (width, height) of an encoded image, from its header alone."""
    return _parse_header(content, max_pixels).size


def read_image(path: Path, alpha: bool = False, bit_depth_converter: BitDepthConverter | None = None) -> np.ndarray:
    """Read an image file at full resolution and apply its EXIF orientation.

    Args:
        path: The image file.
        alpha: Whether to return BGRA (H, W, 4) instead, without applying the orientation.
        bit_depth_converter: The converter of the sequence that the file belongs to, or `None` for a single image.

    Raises:
        AquaError: If the file is unreadable, too large or not a valid image.
    """
    if alpha:
        return _read_file(path, _decode_bgra_image)
    return _read_file(path, partial(decode_image, bit_depth_converter=bit_depth_converter))


def read_reduced_image(path: Path, bit_depth_converter: BitDepthConverter | None = None) -> ImageSource:
    """Like `read_image`, but decode a large JPEG at a reduced resolution. See `decode_reduced_image`."""
    return _read_file(path, partial(decode_reduced_image, bit_depth_converter=bit_depth_converter))


def read_image_size(path: Path) -> Size:
    """Return the stored (width, height) of an image file without decoding it. See `read_image` for the errors."""
    with suppress(*_PILLOW_ERRORS, Image.DecompressionBombError):
        if path.is_file():
            with Image.open(path, formats=_READABLE_FORMATS) as header:  # reads only the start of the file
                return header.size
    return _read_file(path, decode_image_size)


def read_exif(path: Path) -> Image.Exif:
    """Return the EXIF data of an image file. It is empty if the file is unreadable or the data is corrupt."""
    with suppress(AquaError, *_PILLOW_ERRORS):
        return _read_file(path, _decode_exif)
    return Image.Exif()


def read_gps_position(path: Path) -> tuple[float, float] | None:
    """Return the EXIF (longitude, latitude) of an image file in degrees, or `None` if it is missing or invalid."""
    with suppress(*_PILLOW_ERRORS):
        return parse_gps_position(read_exif(path).get_ifd(ExifTags.IFD.GPSInfo))
    return None


def write_image(path: Path, image: np.ndarray, original_path: Path) -> None:
    """Write an image file atomically.

    Args:
        path: The output file. Its suffix, one of `WRITABLE_IMAGE_SUFFIXES`, selects the format.
        image: The image, with its orientation already applied.
        original_path: The file from which to copy the EXIF data (time, position, camera), except the orientation.

    Raises:
        AquaError: If the format is not writable or cannot hold the image.
    """
    if path.suffix.lower() not in WRITABLE_IMAGE_SUFFIXES:
        raise AquaError(f"output '{path}' must end in {', '.join(WRITABLE_IMAGE_SUFFIXES)}")
    is_tiff_output = path.suffix.lower().startswith(".tif")
    exif_bytes = _serialize_exif(read_exif(original_path), is_tiff_output)
    save_options: dict[str, Any] = {"exif": exif_bytes, "compress_level": 1}
    if not is_tiff_output:
        save_options["quality"] = _JPEG_QUALITY
    rgb_image = Image.frombuffer("RGB", get_image_size(image), np.ascontiguousarray(image), "raw", "BGR", 0, 1)
    with write_atomically(path) as temporary_path:
        try:
            rgb_image.save(temporary_path, **save_options)
        except (ValueError, RuntimeError) as error:
            raise AquaError(f"cannot write '{path}': {get_first_line(error)}") from error


def _serialize_exif(exif: Image.Exif, is_tiff_output: bool) -> bytes:
    """Return the tags that apply to a rewritten image, or no bytes if there are none or they are corrupt."""
    with suppress(*_PILLOW_ERRORS, AttributeError):
        is_tiff_input = ExifTags.Base.StripOffsets in exif or ExifTags.Base.TileOffsets in exif
        for tag in list(exif):
            if tag == ExifTags.Base.Orientation or ((is_tiff_input or is_tiff_output) and tag not in _DESCRIPTIVE_TAGS):
                del exif[tag]
        if exif:
            return exif.tobytes()
    return b""


def _read_file(path: Path, decode_content: Callable[[bytes], _Decoded]) -> _Decoded:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # reading a pipe or a device could block forever
            raise AquaError("it is not a regular file")
        if status.st_size > _MAX_FILE_SIZE_MIB * _BYTES_PER_MIB:
            raise AquaError(f"the file size exceeds the limit of {_MAX_FILE_SIZE_MIB} MiB")
        return decode_content(path.read_bytes())
    except (AquaError, OSError) as error:
        reason = getattr(error, "strerror", None) or error
        raise AquaError(f"cannot read '{path}': {reason}") from error


def _parse_header(content: bytes | memoryview, max_pixels: int = MAX_PIXELS) -> _Header:
    """Open an image without decoding its pixels, and validate the size that it declares."""
    try:
        header = HeicImage(content) if is_heic(content) else Image.open(io.BytesIO(content), formats=_READABLE_FORMATS)
    except Image.DecompressionBombError as error:
        raise AquaError(f"the declared image size exceeds the limit of {max_pixels:,} pixels") from error
    except _PILLOW_ERRORS as error:
        raise AquaError("the data is not an image in a known format" if content else "the data is empty") from error
    width, height = header.size
    validate_image_size(width, height, max_pixels)
    if width * height > max(MAX_STREAM_PIXELS, len(content) * _MAX_PIXELS_PER_BYTE):
        raise AquaError(f"{len(content):,} bytes are too few for the declared image size of {width}x{height}")
    return header


def _decode_exif(content: bytes) -> Image.Exif:
    header = _parse_header(content)
    if isinstance(header, HeicImage):
        return header.get_exif()
    if header.format == "PNG" and b"eXIf" not in content:  # Pillow would decode the pixels to search behind them
        return Image.Image.getexif(header)
    return header.getexif()


def _decode_full_image(
    content: bytes | memoryview,
    header: _Header,
    should_apply_orientation: bool,
    bit_depth_converter: BitDepthConverter | None,
) -> np.ndarray:
    if isinstance(header, HeicImage):
        return header.decode_pixels(should_apply_orientation)
    if header.format in _JPEG_FORMATS:
        return _decode_jpeg(content, cv2.IMREAD_COLOR, should_apply_orientation)
    if _has_several_frames(header):
        raise AquaError("it holds several pages or frames; save each as a separate image, or all as a video")
    if header.format == "AVIF":  # OpenCV ignores its rotation
        return cv2.cvtColor(_decode_with_pillow(header, "RGB", should_apply_orientation), cv2.COLOR_RGB2BGR)

    needs_8_bit_decode = _is_planar_or_inverted_16_bit_tiff(header)
    flags = cv2.IMREAD_COLOR if needs_8_bit_decode else cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    image = _decode_with_opencv(content, flags, should_apply_orientation)
    if image is None:
        has_wide_samples = header.format == "TIFF" and header.mode in ("F", "I")
        raise AquaError("32-bit samples are not supported" if has_wide_samples else _CORRUPT_DATA_MESSAGE)
    if needs_8_bit_decode:
        image = image.astype(np.uint16) << 8
    if image.dtype == np.uint8:
        return image
    if max_value := _get_declared_max_value(header):
        return cv2.convertScaleAbs(image, alpha=255 / max_value)
    if image.dtype != np.uint16:
        image = image.clip(0).astype(np.uint16)
    return (bit_depth_converter or BitDepthConverter()).convert_to_uint8(image)


def _has_several_frames(header: Image.Image) -> bool:
    """Return whether a second frame has the size of the first. A smaller one is a thumbnail or a pyramid level."""
    if not getattr(header, "is_animated", False):
        return False
    if header.format != "TIFF":
        return True
    first_size = header.size
    try:
        header.seek(1)
        is_same_size = header.size == first_size
        header.seek(0)
    except _PILLOW_ERRORS as error:
        raise AquaError(_CORRUPT_DATA_MESSAGE) from error
    return is_same_size


def _is_planar_or_inverted_16_bit_tiff(header: Any) -> bool:
    """Return whether `header` declares a layout that OpenCV decodes correctly to 8 bits only."""
    if header.format != "TIFF" or 16 not in header.tag_v2.get(ExifTags.Base.BitsPerSample, ()):
        return False
    is_planar = header.tag_v2.get(ExifTags.Base.PlanarConfiguration) == _TIFF_SEPARATE_PLANES
    return is_planar or header.tag_v2.get(ExifTags.Base.PhotometricInterpretation) == _TIFF_WHITE_IS_ZERO


def _get_declared_max_value(header: Any) -> int | None:
    """Return the white level of a PGM or PPM header, unless it is merely the maximum of the sample type."""
    if header.format != "PPM" or isinstance(header.tile[0].args, str):
        return None
    max_value = header.tile[0].args[-1]
    return max_value if 255 < max_value < np.iinfo(np.uint16).max else None


def _decode_jpeg(content: bytes | memoryview, flags: int, should_apply_orientation: bool) -> np.ndarray:
    image = _decode_with_opencv(content, flags, should_apply_orientation)
    if image is None and (repaired_content := restore_end_marker(bytes(content))):
        image = _decode_with_opencv(repaired_content, flags, should_apply_orientation)
    if image is None:
        raise AquaError(_CORRUPT_DATA_MESSAGE)
    return image


def _decode_with_opencv(content: bytes | memoryview, flags: int, should_apply_orientation: bool) -> np.ndarray | None:
    if not should_apply_orientation:
        flags |= cv2.IMREAD_IGNORE_ORIENTATION
    try:
        return cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    except cv2.error as error:  # a side exceeds OpenCV's limit, or memory is exhausted
        raise AquaError(f"the decoder rejected the image: {error.err}") from error


def _decode_with_pillow(header: Image.Image, mode: str, should_apply_orientation: bool) -> np.ndarray:
    try:
        if should_apply_orientation:
            ImageOps.exif_transpose(header, in_place=True)
        return np.asarray(header.convert(mode))
    except _PILLOW_ERRORS as error:
        raise AquaError(_CORRUPT_DATA_MESSAGE) from error


def _decode_bgra_image(content: bytes) -> np.ndarray:
    header = _parse_header(content)
    if isinstance(header, HeicImage):
        return cv2.cvtColor(header.decode_pixels(should_apply_orientation=True), cv2.COLOR_BGR2BGRA)
    return cv2.cvtColor(_decode_with_pillow(header, "RGBA", should_apply_orientation=False), cv2.COLOR_RGBA2BGRA)
