"""Parsing of NAL unit headers in H.264 and H.265 byte streams (Annex B of the ITU-T recommendations)."""

import re
from collections.abc import Iterator
from contextlib import suppress

_START_CODE = re.compile(b"\x00\x00\x01(?=.)", re.DOTALL)
_MAX_HEADER_BYTES = 512  # sufficient for a sequence parameter set with scaling lists

_H264_NON_IDR_SLICE = 1
_H264_IDR_SLICE = 5
_H264_SEQUENCE_PARAMETER_SET = 7
_H264_PROFILES_WITHOUT_CHROMA_FORMAT = (66, 77, 88)  # Baseline, Main and Extended
_H264_CHROMA_FORMAT_444 = 3
_H265_SKIPPED_LEADING_SLICES = (8, 9)  # RASL_N and RASL_R
_H265_FIRST_NON_SLICE_TYPE = 32


def has_start_code(data: bytes) -> bool:
    """Return whether `data` contains a NAL unit in Annex B format."""
    return _START_CODE.search(data) is not None


def has_slice(data: bytes, codec_name: str) -> bool:
    """Return whether `data` contains picture data. `codec_name` is `h264` or `hevc`."""
    if codec_name == "hevc":
        return any(unit[0] >> 1 < _H265_FIRST_NON_SLICE_TYPE for unit in _find_nal_units(data))
    return any(_H264_NON_IDR_SLICE <= unit[0] & 0x1F <= _H264_IDR_SLICE for unit in _find_nal_units(data))


def is_skipped_leading_picture(data: bytes, codec_name: str) -> bool:
    """Return whether `data` is an H.265 picture that follows a keyframe but refers to pictures before it."""
    return codec_name == "hevc" and any(unit[0] >> 1 in _H265_SKIPPED_LEADING_SLICES for unit in _find_nal_units(data))


class H264LossDetector:
    """Detects a lost reference frame from a gap in `frame_num`. FFmpeg conceals it without flagging the output."""

    def __init__(self) -> None:
        self._frame_number_bits = 0  # 0 until a sequence parameter set has been read
        self._color_plane_bits = 0
        self._reference_frame_number: int | None = None

    def detect_loss(self, data: bytes) -> bool:
        """Return whether a reference frame is missing between the previous packet and `data`."""
        with suppress(ValueError):  # the decoder reports a corrupt header
            for unit in _find_nal_units(data):
                unit_type = unit[0] & 0x1F
                if unit_type == _H264_SEQUENCE_PARAMETER_SET:
                    self._read_sequence_parameters(_BitReader(unit[1:]))
                elif unit_type in (_H264_NON_IDR_SLICE, _H264_IDR_SLICE) and self._frame_number_bits:
                    is_reference = bool(unit[0] & 0x60)
                    has_gap = self._update_frame_number(_BitReader(unit[1:]), is_reference)
                    return has_gap and unit_type != _H264_IDR_SLICE
        return False

    def _update_frame_number(self, reader: "_BitReader", is_reference: bool) -> bool:
        """Read a slice header, and return whether its `frame_num` skips a value."""
        reader.skip_exp_golomb(3)  # first_mb_in_slice, slice_type, pic_parameter_set_id
        reader.read_bits(self._color_plane_bits)
        frame_number = reader.read_bits(self._frame_number_bits)
        previous_number = self._reference_frame_number
        self._reference_frame_number = frame_number if is_reference else frame_number - 1
        return previous_number is not None and (frame_number - previous_number) % (1 << self._frame_number_bits) > 1

    def _read_sequence_parameters(self, reader: "_BitReader") -> None:
        profile = reader.read_bits(8)
        reader.read_bits(16)  # constraint flags, level_idc
        reader.skip_exp_golomb(1)  # seq_parameter_set_id
        self._color_plane_bits = 0
        if profile not in _H264_PROFILES_WITHOUT_CHROMA_FORMAT:
            is_444 = reader.read_exp_golomb() == _H264_CHROMA_FORMAT_444
            if is_444 and reader.read_bits(1):  # separate_colour_plane_flag
                self._color_plane_bits = 2
            reader.skip_exp_golomb(2)  # the luma and chroma bit depths
            reader.read_bits(1)  # qpprime_y_zero_transform_bypass_flag
            if reader.read_bits(1):  # seq_scaling_matrix_present_flag
                _skip_scaling_lists(reader, list_count=12 if is_444 else 8)
        self._frame_number_bits = reader.read_exp_golomb() + 4


class _BitReader:
    """Reads the fields of a NAL unit's payload. Its methods raise `ValueError` at the end of the data."""

    def __init__(self, payload: bytes) -> None:
        unescaped = payload.replace(b"\x00\x00\x03", b"\x00\x00")
        self._value = int.from_bytes(unescaped, "big")
        self._remaining_bits = 8 * len(unescaped)

    def read_bits(self, bit_count: int) -> int:
        if bit_count > self._remaining_bits:
            raise ValueError("the NAL unit is truncated")
        self._remaining_bits -= bit_count
        return (self._value >> self._remaining_bits) & ((1 << bit_count) - 1)

    def read_exp_golomb(self) -> int:
        zero_count = 0
        while not self.read_bits(1):
            zero_count += 1
        return (1 << zero_count) - 1 + self.read_bits(zero_count)

    def read_signed_exp_golomb(self) -> int:
        code = self.read_exp_golomb()
        return (code + 1) // 2 if code % 2 else -code // 2

    def skip_exp_golomb(self, field_count: int) -> None:
        for _ in range(field_count):
            self.read_exp_golomb()


def _find_nal_units(data: bytes) -> Iterator[bytes]:
    """Yield the first bytes of each NAL unit, starting with its header."""
    for start_code in _START_CODE.finditer(data):
        yield data[start_code.end() : start_code.end() + _MAX_HEADER_BYTES]


def _skip_scaling_lists(reader: _BitReader, list_count: int) -> None:
    for list_index in range(list_count):
        if not reader.read_bits(1):  # seq_scaling_list_present_flag
            continue
        scale = 8
        for _ in range(16 if list_index < 6 else 64):  # six 4x4 lists precede the 8x8 lists
            scale = (scale + reader.read_signed_exp_golomb()) % 256
            if scale == 0:
                break
