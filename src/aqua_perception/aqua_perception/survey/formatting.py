"""Text formatting for the survey's output files."""

import os
from collections.abc import Sequence

_MAX_LISTED_INTERVALS = 10


def replace_invalid_utf8(text: str | os.PathLike[str]) -> str:
    """Return `text` with U+FFFD for each file name byte that is not valid UTF-8, so that it can be stored."""
    return os.fsencode(text).decode(errors="replace")


def format_duration(seconds: float, decimal_places: int = 1) -> str:
    """Return `seconds` in the form `01:02:03.4`."""
    total_minutes, remaining_seconds = divmod(round(seconds, decimal_places), 60)
    hours, minutes = divmod(total_minutes, 60)
    width = len("00.") + decimal_places if decimal_places else len("00")
    return f"{hours:02.0f}:{minutes:02.0f}:{remaining_seconds:0{width}.{decimal_places}f}"


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by the singular or the regular plural of `noun`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def format_intervals(intervals: Sequence[tuple[float, float]], is_photo_set: bool) -> str:
    """Return a list of (start, end) intervals, which are in seconds or, for photos, indices with an exclusive end."""
    listed = [_format_interval(start, end, is_photo_set) for start, end in intervals[:_MAX_LISTED_INTERVALS]]
    if len(intervals) > _MAX_LISTED_INTERVALS:
        listed.append(f"and {format_count(len(intervals) - _MAX_LISTED_INTERVALS, 'more interval')}")
    return ", ".join(listed)


def _format_interval(start: float, end: float, is_photo_set: bool) -> str:
    if not is_photo_set:
        return f"{start:.1f}-{end:.1f} s"
    return f"images {start + 1:.0f}-{end:.0f}" if end - start > 1 else f"image {end:.0f}"
