"""Loss detection with H.264 headers that x264 does not write."""

import pytest

from aqua_perception.media.annex_b import H264LossDetector

FRAME_NUMBER_BITS = 6


def make_nal_unit(header_byte, bits):
    bits = bits.replace(" ", "") + "1"
    byte_count = -(-len(bits) // 8)
    return bytes((0, 0, 1, header_byte)) + int(bits.ljust(8 * byte_count, "0"), 2).to_bytes(byte_count, "big")


def make_sequence_parameter_set(scaling_bits):
    """Return a High profile, 8-bit 4:2:0 parameter set, up to its `frame_num` length of `FRAME_NUMBER_BITS`."""
    return make_nal_unit(0x67, f"01100100 00000000 00101000 1 010 1 1 0 {scaling_bits} 011")


def make_slice(frame_number):
    return make_nal_unit(0x41, f"1 1 1 {frame_number:0{FRAME_NUMBER_BITS}b}")


@pytest.mark.parametrize(
    "scaling_bits",
    [
        pytest.param("0", id="no matrix"),
        pytest.param("1 1 000010001 0000000", id="default list"),  # a delta of -8 ends the list
        pytest.param(f"1 1 {'010' * 16} 00000 1 {'1' * 64} 0", id="explicit lists"),
    ],
)
def test_gap_is_detected_and_a_wraparound_is_not(scaling_bits):
    detector = H264LossDetector()
    assert not detector.detect_loss(make_sequence_parameter_set(scaling_bits))
    results = [detector.detect_loss(make_slice(frame_number)) for frame_number in (62, 63, 0, 1, 3, 4)]
    assert results == [False, False, False, False, True, False]
