import io
import os
import resource
import struct
import zlib

import cv2
import numpy as np
import psutil
import pytest
import tifffile
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational

from aqua_perception.core.frame import Frame
from aqua_perception.errors import AquaError
from aqua_perception.media.image_io import (
    WRITABLE_IMAGE_SUFFIXES,
    decode_image,
    read_exif,
    read_gps_position,
    read_image,
    read_image_size,
    read_reduced_image,
    write_image,
)
from helpers.fixtures import write_file

EXIF_MARKER = b"Exif\0\0"
JPEG_OPTIONS = {
    "baseline": (),
    "progressive": (cv2.IMWRITE_JPEG_PROGRESSIVE, 1),
    "restart_markers": (cv2.IMWRITE_JPEG_RST_INTERVAL, 2),
}
GPS_TAGS = {
    ExifTags.GPS.GPSLatitudeRef: "N",
    ExifTags.GPS.GPSLatitude: (60.0, 30.0, 0.0),
    ExifTags.GPS.GPSLongitudeRef: "W",
    ExifTags.GPS.GPSLongitude: (5.0, 15.0, 0.0),
}


def write_with_exif(path, exif_tags, size=(8, 8)):
    exif = Image.Exif()
    exif.update(exif_tags)
    Image.new("RGB", size).save(path, exif=exif.tobytes())
    return path


def encode_noise_jpeg(options):
    image = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    return cv2.imencode(".jpg", image, options)[1].tobytes()


def make_gradient_image():
    """Return a BGR image that spans the 8-bit range, with different channels."""
    ramp = np.tile(np.arange(0, 256, 4, dtype=np.uint8), (32, 1))
    return np.dstack((ramp, ramp // 2, 255 - ramp))


def encode_image_with_declared_size(suffix, side_length):
    """Return a small PNG or JPEG file whose header declares a square image of `side_length` pixels."""
    content = bytearray(cv2.imencode(suffix, np.zeros((48, 64, 3), np.uint8))[1])
    if suffix == ".png":
        content[16:24] = struct.pack(">II", side_length, side_length)  # the size in the IHDR chunk
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))  # the chunk's checksum
    else:
        size_offset = content.index(b"\xff\xc0") + 5  # in the start-of-frame segment
        struct.pack_into(">HH", content, size_offset, side_length, side_length)
    return bytes(content)


@pytest.fixture(scope="module")
def corrupt_exif_paths(tmp_path_factory):
    """Copies of a JPEG with a GPS position, one for each byte of its EXIF data, with that byte changed."""
    directory = tmp_path_factory.mktemp("corrupt_exif")
    content = write_with_exif(directory / "valid.jpg", {ExifTags.IFD.GPSInfo: GPS_TAGS}).read_bytes()
    start_offset = content.index(EXIF_MARKER) + len(EXIF_MARKER)
    end_offset = content.index(b"\xff\xdb", start_offset)  # the quantisation table follows the EXIF segment
    paths = []
    for offset in range(start_offset, end_offset):
        corrupt_content = bytearray(content)
        corrupt_content[offset] = 1 if content[offset] == 0 else 0
        paths.append(write_file(directory / f"{offset}.jpg", corrupt_content))
    return paths


@pytest.mark.parametrize("suffix", [".jpg", ".tif", ".png", ".webp", ".avif"])
def test_read_gps_position_returns_signed_degrees(tmp_path, suffix):
    path = write_with_exif(tmp_path / f"image{suffix}", {ExifTags.IFD.GPSInfo: GPS_TAGS})
    assert read_gps_position(path) == (-5.25, 60.5)


@pytest.mark.parametrize(
    "changed_tags",
    [
        {ExifTags.GPS.GPSLongitudeRef: "w"},
        {ExifTags.GPS.GPSLatitude: (60.5, 0.0, 0.0)},
        {ExifTags.GPS.GPSLatitude: (60.0, 29.0, 60.0)},
        {ExifTags.GPS.GPSStatus: "A", ExifTags.GPS.GPSMapDatum: "WGS-84"},
    ],
    ids=["lower_case", "decimal_degrees", "rounded_seconds", "status_and_datum"],
)
def test_read_gps_position_accepts_unambiguous_variants(tmp_path, changed_tags):
    path = write_with_exif(tmp_path / "image.jpg", {ExifTags.IFD.GPSInfo: GPS_TAGS | changed_tags})
    assert read_gps_position(path) == pytest.approx((-5.25, 60.5))


@pytest.mark.parametrize(
    "gps_tags",
    [
        {ExifTags.GPS.GPSLatitudeRef: "N"},
        GPS_TAGS | {ExifTags.GPS.GPSLatitude: (91.0, 0.0, 0.0)},
        GPS_TAGS | {ExifTags.GPS.GPSLongitude: (181.0, 0.0, 0.0)},
        GPS_TAGS | {ExifTags.GPS.GPSLatitude: (0.0, 0.0, 0.0), ExifTags.GPS.GPSLongitude: (0.0, 0.0, 0.0)},
        GPS_TAGS | {ExifTags.GPS.GPSLatitudeRef: ""},
        GPS_TAGS | {ExifTags.GPS.GPSLatitudeRef: "W"},
        GPS_TAGS | {ExifTags.GPS.GPSLatitude: (60.0, 75.0, 0.0)},
        GPS_TAGS | {ExifTags.GPS.GPSLatitude: (60.5, 30.0, 0.0)},
        GPS_TAGS | {ExifTags.GPS.GPSLatitude: (60.0, IFDRational(30, 0), 0.0)},
        GPS_TAGS | {ExifTags.GPS.GPSStatus: "V"},
        GPS_TAGS | {ExifTags.GPS.GPSMapDatum: "TOKYO"},
    ],
    ids=[
        "missing_tags",
        "latitude_out_of_range",
        "longitude_out_of_range",
        "unset",
        "empty_hemisphere",
        "hemisphere_of_other_axis",
        "minutes_out_of_range",
        "two_fractions",
        "zero_denominator",
        "void_status",
        "other_datum",
    ],
)
def test_read_gps_position_returns_none_for_invalid_position(tmp_path, gps_tags):
    assert read_gps_position(write_with_exif(tmp_path / "image.jpg", {ExifTags.IFD.GPSInfo: gps_tags})) is None


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_read_gps_position_returns_none_or_valid_position_for_corrupt_exif(corrupt_exif_paths):
    positions = [read_gps_position(path) for path in corrupt_exif_paths]
    assert positions[0] is None  # the byte order mark is corrupt
    assert (-5.25, 60.5) in positions  # padding is corrupt
    for longitude, latitude in filter(None, positions):
        assert -180 <= longitude <= 180
        assert -90 <= latitude <= 90


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_read_image_tolerates_corrupt_exif(corrupt_exif_paths):
    assert {read_image(path).shape for path in corrupt_exif_paths} == {(8, 8, 3)}


@pytest.mark.parametrize("suffix", [".jpg", ".jfif", ".tif", ".png", ".webp", ".avif"])
def test_read_image_applies_exif_orientation(tmp_path, suffix):
    path = write_with_exif(tmp_path / f"rotated{suffix}", {ExifTags.Base.Orientation: 6}, size=(200, 100))
    assert read_image(path).shape == (200, 100, 3)


@pytest.mark.parametrize(
    "image", [np.full((8, 8), 128, np.uint8), np.full((8, 8, 4), 32896, np.uint16)], ids=["gray8", "bgra16"]
)
def test_read_image_converts_to_bgr_uint8(tmp_path, image):
    path = write_file(tmp_path / "image.png", image)
    np.testing.assert_array_equal(read_image(path), np.full((8, 8, 3), 128, np.uint8), strict=True)


@pytest.mark.parametrize("side_length", [16000, 30000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_read_image_rejects_oversized_header(tmp_path, side_length):
    path = write_file(tmp_path / "oversized.ppm", f"P6 {side_length} {side_length} 255 ")
    with pytest.raises(AquaError, match="250,000,000 pixels"):
        read_image(path)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_read_image_rejects_truncated_file(tmp_path, seabed_image, suffix):
    content = cv2.imencode(suffix, seabed_image)[1].tobytes()
    path = write_file(tmp_path / f"half{suffix}", content[: len(content) // 2])
    with pytest.raises(AquaError, match=f"cannot read '.*half{suffix}'"):
        read_image(path)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_read_reduced_image_rejects_oversized_header_before_allocating(tmp_path, suffix):
    path = write_file(tmp_path / f"oversized{suffix}", encode_image_with_declared_size(suffix, 12_000))
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
    headroom_bytes = 50 * 1024 * 1024
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + headroom_bytes, hard_limit))
    try:
        with pytest.raises(AquaError, match="12000x12000"):
            read_reduced_image(path)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft_limit, hard_limit))


def test_read_reduced_image_reads_a_200_megapixel_photo(tmp_path):
    path = write_file(tmp_path / "photo.jpg", np.zeros((12240, 16320), np.uint8))
    frame = Frame(read_reduced_image(path))
    assert frame.size == read_image_size(path) == (16320, 12240)
    assert frame.decoded_image.shape == (1530, 2040, 3)


@pytest.mark.parametrize("options", JPEG_OPTIONS.values(), ids=JPEG_OPTIONS)
@pytest.mark.parametrize("missing_byte_count", [1, 2])
def test_decode_image_reads_a_jpeg_without_its_end_marker(options, missing_byte_count):
    content = encode_noise_jpeg(options)
    np.testing.assert_array_equal(decode_image(content[:-missing_byte_count]), decode_image(content))


@pytest.mark.parametrize("options", JPEG_OPTIONS.values(), ids=JPEG_OPTIONS)
def test_decode_image_rejects_a_jpeg_that_lacks_image_data(options):
    content = encode_noise_jpeg(options)
    last_length = len(content) - 100  # the last block of a baseline JPEG is not checked
    marker_offsets = [offset for offset in range(last_length) if content[offset] == 0xFF and content[offset + 1]]
    for length in (*range(0, last_length, 37), *marker_offsets):
        with pytest.raises(AquaError):
            decode_image(content[:length])


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
@pytest.mark.parametrize("bit_depth", [10, 12, 14, 16])
def test_read_image_scales_16_bit_samples_by_the_bits_in_use(tmp_path, suffix, bit_depth):
    image = make_gradient_image()
    path = write_file(tmp_path / f"image{suffix}", image.astype(np.uint16) << (bit_depth - 8))
    np.testing.assert_array_equal(read_image(path), image, strict=True)


def test_decode_image_scales_by_the_max_value_that_a_pgm_declares():
    assert decode_image(b"P5 1 1 4095 " + (803).to_bytes(2, "big")).tolist() == [[[50, 50, 50]]]


def test_decode_image_reads_a_planar_16_bit_tiff():
    image = make_gradient_image()
    rgb_planes = image[..., ::-1].transpose(2, 0, 1).astype(np.uint16) * 257
    file = io.BytesIO()
    tifffile.imwrite(file, rgb_planes, photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(decode_image(file.getvalue()), image)


@pytest.mark.parametrize("suffix", [".tif", ".png", ".webp"])
def test_read_image_rejects_a_file_of_several_frames(tmp_path, suffix):
    path = tmp_path / f"frames{suffix}"
    Image.new("RGB", (8, 8)).save(path, save_all=True, append_images=[Image.new("RGB", (8, 8), "red")])
    with pytest.raises(AquaError, match="several pages or frames"):
        read_image(path)


def test_read_image_ignores_the_thumbnail_of_a_tiff(tmp_path):
    path = tmp_path / "image.tif"
    Image.new("RGB", (8, 8)).save(path, save_all=True, append_images=[Image.new("RGB", (4, 4))])
    assert read_image(path).shape == (8, 8, 3)


def test_read_image_rejects_a_named_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(AquaError, match="not a regular file"):
        read_image(tmp_path / "pipe.jpg")


@pytest.mark.parametrize("suffix", WRITABLE_IMAGE_SUFFIXES)
def test_write_image_round_trip_keeps_the_colors(tmp_path, suffix):
    image = make_gradient_image()
    write_image(tmp_path / f"output{suffix}", image, write_with_exif(tmp_path / "original.jpg", {}))
    assert np.abs(read_image(tmp_path / f"output{suffix}") - image.astype(int)).mean() < 2


@pytest.mark.parametrize("original_suffix", [".jpg", ".tif", ".avif"])
@pytest.mark.parametrize("output_suffix", [".jpg", ".tif", ".png"])
def test_write_image_copies_the_exif_data_except_the_orientation(tmp_path, original_suffix, output_suffix):
    tags = {ExifTags.IFD.GPSInfo: GPS_TAGS, ExifTags.Base.Make: "camera", ExifTags.Base.Orientation: 6}
    original_path = write_with_exif(tmp_path / f"original{original_suffix}", tags, size=(32, 16))
    output_path = tmp_path / f"output{output_suffix}"
    write_image(output_path, read_image(original_path), original_path)
    assert read_image(output_path).shape == (32, 16, 3)
    assert read_gps_position(output_path) == (-5.25, 60.5)
    assert read_exif(output_path)[ExifTags.Base.Make] == "camera"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_write_image_tolerates_corrupt_exif(tmp_path, corrupt_exif_paths):
    for original_path in corrupt_exif_paths:
        write_image(tmp_path / "output.jpg", read_image(original_path), original_path)
        assert read_image(tmp_path / "output.jpg").shape == (8, 8, 3)
