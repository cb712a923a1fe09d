import numpy as np
import pytest

from aqua_perception.core.bit_depth import BitDepthConverter


@pytest.mark.parametrize("bit_depth", [10, 12, 14, 16])
def test_convert_to_uint8_equals_a_right_shift(bit_depth):
    samples = np.arange(1 << bit_depth).astype(np.uint16).reshape(32, -1)
    np.testing.assert_array_equal(BitDepthConverter().convert_to_uint8(samples), samples >> (bit_depth - 8))


def test_convert_to_uint8_saturates_a_few_outliers():
    samples = np.full((480, 640), 3200, np.uint16)
    samples[0, :8] = 65535
    image = BitDepthConverter().convert_to_uint8(samples)
    assert image[0, 7:9].tolist() == [255, 200]


def test_convert_to_uint8_infers_the_bit_depth_again_only_for_a_new_shape():
    converter = BitDepthConverter()
    converter.convert_to_uint8(np.full((2, 2), 65535, np.uint16))
    assert (converter.convert_to_uint8(np.full((2, 2), 3200, np.uint16)) == 12).all()
    assert (converter.convert_to_uint8(np.full((4, 4), 3200, np.uint16)) == 200).all()
