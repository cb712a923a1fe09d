"""Infers one bit depth for the 16-bit images of a directory, so that a dark image is not amplified."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from aqua_perception.core.bit_depth import BitDepthConverter
from aqua_perception.core.image_ops import Size
from aqua_perception.errors import AquaError
from aqua_perception.media.image_io import read_image, read_image_size

_16_BIT_SUFFIXES = (".jp2", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff")


def create_bit_depth_converters(paths: Iterable[Path]) -> dict[Path, BitDepthConverter]:
    """Return the converter of each file whose format supports 16 bits.

    Files with the same directory, suffix and image size share a converter. It has already determined their bit depth,
    so the result of reading them does not depend on the order.
    """
    sequences = defaultdict[tuple[Path, str, Size], list[Path]](list)
    for path in paths:
        if path.suffix.lower() in _16_BIT_SUFFIXES:
            with suppress(AquaError):  # it is reported when the file is read
                sequences[path.parent, path.suffix, read_image_size(path)].append(path)
    converters: dict[Path, BitDepthConverter] = {}
    for sequence in sequences.values():
        if len(sequence) > 1:
            converters |= dict.fromkeys(sequence, _create_converter(sequence))
    return converters


def _create_converter(paths: list[Path]) -> BitDepthConverter:
    converter = BitDepthConverter()
    for path in paths:
        with suppress(AquaError):
            read_image(path, bit_depth_converter=converter)
            if not converter.is_provisional:
                break
    return converter
