"""Repair of a JPEG that lacks only its end marker, which some cameras omit."""

import io

from PIL import Image

_END_MARKER = b"\xff\xd9"
_PROGRESSIVE_FRAME_MARKER = b"\xff\xc2"
_SCAN_MARKER = b"\xff\xda"
_RESTART_MARKERS = (b"\xff\xd0", b"\xff\xd4")  # a decoder that expects any of the eight resumes at one of these
_PADDINGS = (b"\x00" * 64, b"\xa5" * 64)
_LAST_COEFFICIENT_INDEX = 63


def restore_end_marker(content: bytes) -> bytes | None:
    """Return the JPEG `content` with an end marker, or `None` if it also lacks image data.

    A decoder fills in missing data silently once it has seen the marker. The data is therefore decoded with two
    different paddings before the marker: it is complete if neither affects the pixels.
    """
    content = content.removesuffix(_END_MARKER[:1])
    try:
        header = Image.open(io.BytesIO(content))
        if header.info.get("progressive") and _count_complete_components(content) < len(header.getbands()):
            return None
        first_pixels, second_pixels = (_decode_with_padding(content, padding) for padding in _PADDINGS)
    except (OSError, ValueError):
        return None
    return content + _END_MARKER if first_pixels == second_pixels else None


def _decode_with_padding(content: bytes, padding: bytes) -> bytes:
    padded_content = content + padding.join((b"", *_RESTART_MARKERS, _END_MARKER))
    image = Image.open(io.BytesIO(padded_content))
    if not image.info.get("progressive"):
        image.draft(None, (1, 1))  # one pixel per block shows whether any block is missing
    return image.tobytes()


def _count_complete_components(content: bytes) -> int:
    """Return how many components of a progressive JPEG have the scan with the lowest bit of their last coefficient."""
    frame = content.rpartition(_PROGRESSIVE_FRAME_MARKER)[2]
    complete_count = 0
    for scan in frame.split(_SCAN_MARKER)[1:]:
        header_length = int.from_bytes(scan[:2], "big")
        last_coefficient_index, bit_positions = scan[header_length - 2 : header_length]
        if last_coefficient_index == _LAST_COEFFICIENT_INDEX and bit_positions & 0x0F == 0:
            complete_count += 1
    return complete_count
