"""Parsing of the text, numbers and class names that all label formats contain."""

import math
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from aqua_perception.errors import AquaError

MAX_LABEL_BYTES = 1 << 30
_MAX_CLASS_NAME_LENGTH = 200
_UNPRINTABLE_CATEGORIES = ("Cc", "Cs")  # Unicode control characters and surrogates


def read_label_bytes(path: Path, max_bytes: int = MAX_LABEL_BYTES) -> bytes:
    """Return the content of a label file, or raise `AquaError` if it is larger than `max_bytes`."""
    if path.stat().st_size > max_bytes:
        raise AquaError(f"the file is larger than the limit of {max_bytes >> 20} MiB")
    return path.read_bytes()


def read_label_lines(path: Path) -> list[tuple[int, str]]:
    """Return the line number and stripped text of every line of a UTF-8 file that is not blank."""
    numbered_lines = []
    text = read_label_bytes(path).decode("utf-8-sig")
    for line_number, raw_line in enumerate(text.splitlines(), 1):
        line = raw_line.strip()
        is_blank = not line.strip(",; \t")  # spreadsheets export an empty row as separators
        if not is_blank:
            numbered_lines.append((line_number, line))
    return numbered_lines


def parse_class_name(value: Any) -> str:
    """Return a class name in NFC form with single spaces, so that it equals the name that a user types.

    Raises:
        AquaError: If `value` is not a string or an integer, or is empty, too long or unprintable.
    """
    name = ""
    if type(value) in (str, int):
        name = unicodedata.normalize("NFC", " ".join(str(value).split()))
    is_printable = all(unicodedata.category(character) not in _UNPRINTABLE_CATEGORIES for character in name)
    if not is_printable or not 0 < len(name) <= _MAX_CLASS_NAME_LENGTH:
        description = ascii(value[:40]) if isinstance(value, str) else type(value).__name__
        raise AquaError(f"a class name must be 1 to {_MAX_CLASS_NAME_LENGTH} printable characters, not {description}")
    return name


def parse_number(value: Any) -> float:
    """Convert a number, or text with a decimal point or comma, to a float. Raises `AquaError` unless it is finite."""
    normalized = value.replace(",", ".").replace("\N{MINUS SIGN}", "-") if isinstance(value, str) else value
    try:
        number = float(normalized)
    except (ValueError, TypeError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise AquaError(f"{value!r:.40} is not a number")
    return number


def parse_numbers(values: Iterable[Any]) -> tuple[float, ...]:
    """Apply `parse_number` to every value."""
    return tuple(parse_number(value) for value in values)
