import cv2
import numpy as np
import pytest

from aqua_perception.media.image_io import read_image
from aqua_perception.media.image_sequences import create_bit_depth_converters


@pytest.mark.parametrize(
    ("second_name", "second_width", "expected_level"),
    [
        pytest.param("b.png", 8, 4000 >> 6, id="same sequence"),
        pytest.param("other/b.png", 8, 4000 >> 4, id="other directory"),
        pytest.param("b.png", 16, 4000 >> 4, id="other camera"),
    ],
)
def test_bit_depth_is_that_of_the_brightest_image_of_a_sequence(tmp_path, second_name, second_width, expected_level):
    (tmp_path / "other").mkdir()
    corrupt_path, first_path, second_path = paths = [tmp_path / name for name in ("0.png", "a.png", second_name)]
    corrupt_path.write_bytes(b"no image")
    cv2.imwrite(str(first_path), np.full((8, 8), 4000, np.uint16))
    cv2.imwrite(str(second_path), np.full((8, second_width), 4200, np.uint16))
    converters = create_bit_depth_converters(paths)
    assert (read_image(first_path, bit_depth_converter=converters.get(first_path)) == expected_level).all()
