"""The fixtures were encoded by libheif from `make_stored_image`. Each grid has 2 rows and 3 columns of tiles."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from aqua_perception.errors import AquaError
from aqua_perception.media.image_io import decode_image, read_gps_position, read_image, write_image

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "heic"
GRID_PATH = FIXTURE_DIRECTORY / "grid.heic"
TILE_COLORS = [[(0, 0, 230), (0, 200, 0), (220, 0, 0)], [(30, 200, 230), (128, 128, 128), (200, 40, 200)]]


def make_stored_image():
    return np.array(TILE_COLORS).repeat(64, axis=0).repeat(64, axis=1)[:101, :171]


@pytest.mark.parametrize(
    ("name", "expected_image"),
    [
        ("grid", make_stored_image()),
        ("grid-10-bit", make_stored_image()),
        ("grid-rotated", np.rot90(make_stored_image(), -1)),
        ("single-mirrored", np.fliplr(make_stored_image())),  # also cropped, BT.709 and of limited range
    ],
)
def test_read_image_returns_the_whole_upright_image(name, expected_image):
    image = read_image(FIXTURE_DIRECTORY / f"{name}.heic")
    assert image.shape == expected_image.shape
    assert np.percentile(np.abs(image - expected_image), 90) <= 3


def test_write_image_keeps_the_position_and_does_not_rotate_twice(tmp_path):
    original_path = FIXTURE_DIRECTORY / "grid-rotated.heic"
    output_path = tmp_path / "output.jpg"
    write_image(output_path, read_image(original_path), original_path)
    assert read_image(output_path).shape == (171, 101, 3)
    assert read_gps_position(output_path) == read_gps_position(original_path) == (-5.25, 60.5)


def test_decode_image_rejects_a_truncated_file():
    content = GRID_PATH.read_bytes()
    for length in range(0, len(content), 23):
        with pytest.raises(AquaError):
            decode_image(content[:length])


def test_decode_image_raises_only_aqua_error_for_a_corrupt_file():
    rng = np.random.default_rng(0)
    decoded_count = 0
    for _ in range(150):
        content = np.frombuffer(GRID_PATH.read_bytes(), np.uint8).copy()
        content[rng.integers(len(content), size=2)] = rng.integers(256, size=2)
        with suppress(AquaError):
            assert decode_image(content.tobytes()).shape[2] == 3
            decoded_count += 1
    assert 0 < decoded_count < 150
