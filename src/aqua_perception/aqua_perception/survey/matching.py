"""Matches the recordings of the current run with those that an output directory holds."""

import itertools
import re
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Container, Hashable
from pathlib import Path
from typing import NamedTuple

from aqua_perception.survey.layout import STATE_DIRECTORY
from aqua_perception.survey.manifest import RecordingEntry, SurveyRequest, create_conflict_error
from aqua_perception.survey.recording import RecordingType
from aqua_perception.survey.results import find_result

_MAX_KEY_STEM_LENGTH = 50
_NON_PORTABLE_CHARACTER = re.compile(r'[<>:"\\|?*\x00-\x1f]')  # exFAT and NTFS do not allow these in file names

# The content must be equal. The path and the name decide between copies, and are all that an unreadable input has.
_IDENTITIES: tuple[Callable[[RecordingEntry], Hashable], ...] = (
    lambda entry: (entry.fingerprint, entry.path),
    lambda entry: (entry.fingerprint, entry.name),
    lambda entry: entry.fingerprint or entry.path,
)


class RecordingMatch(NamedTuple):
    """The names of work directories."""

    current_names: list[str]  # one for each recording of the request, in order
    obsolete_names: list[str]  # the stored ones that are to be deleted


def match_recordings(
    stored_entries: dict[str, RecordingEntry], request: SurveyRequest, output_directory: Path
) -> RecordingMatch:
    """Give each recording the work directory of a stored one with the same content, or else a new one.

    Raises:
        AquaError: If a recording with results has changed or is no longer an input.
    """
    unmatched_entries = dict(stored_entries)
    names_by_index: dict[int, str] = {}
    for get_identity in _IDENTITIES:
        candidates: dict[Hashable, deque[str]] = defaultdict(deque)
        for name, entry in unmatched_entries.items():
            candidates[get_identity(entry)].append(name)
        for index, entry in enumerate(request.entries):
            if index not in names_by_index and (names := candidates.get(get_identity(entry))):
                names_by_index[index] = names.popleft()
                del unmatched_entries[names_by_index[index]]
    _require_replaceable_results(unmatched_entries, request, output_directory)

    used_keys = set(map(get_recording_key, names_by_index.values()))
    for index, entry in enumerate(request.entries):
        if index not in names_by_index:
            key = _create_key(entry, used_keys)
            used_keys.add(key)
            names_by_index[index] = f"{key}-{zlib.crc32(entry.fingerprint.encode()):08x}"
    return RecordingMatch([names_by_index[index] for index in sorted(names_by_index)], list(unmatched_entries))


def get_recording_key(work_directory_name: str) -> str:
    """Return the stem of the names of a recording's tracks and video."""
    return work_directory_name.rpartition("-")[0]


def _create_key(entry: RecordingEntry, used_keys: Container[str]) -> str:
    stem = _NON_PORTABLE_CHARACTER.sub("_", Path(entry.name).stem).lstrip(".")[:_MAX_KEY_STEM_LENGTH]
    keys = (f"{stem}-{zlib.crc32((entry.type.value + entry.name).encode(), seed):08x}" for seed in itertools.count())
    return next(key for key in keys if key not in used_keys)


def _require_replaceable_results(
    unmatched_entries: dict[str, RecordingEntry], request: SurveyRequest, output_directory: Path
) -> None:
    """Raise `AquaError` if deleting the work directories of `unmatched_entries` would lose results."""
    file_counts = _count_files_by_location(request)
    for directory_name, entry in unmatched_entries.items():
        result = find_result(output_directory / STATE_DIRECTORY / directory_name)
        if entry.is_obsolete or result is None or not result.frame_count:
            continue
        file_count = file_counts.get(entry.path) or file_counts.get(entry.name, 0)
        is_retry = file_count > 0 and not result.is_complete
        has_more_parts = entry.type is RecordingType.BAG and file_count > entry.file_count
        if not is_retry and not has_more_parts:
            description = f"of '{entry.name}', which has changed or is missing from the inputs"
            raise create_conflict_error(output_directory, description)


def _count_files_by_location(request: SurveyRequest) -> dict[str, int]:
    """Return each readable recording's number of files, by the relative path and the name of it and of its parts."""
    file_counts = {}
    for recording, entry in zip(request.recordings, request.entries, strict=True):
        if not entry.fingerprint:
            continue
        locations = [entry.path, entry.name]
        if recording.is_split:
            locations = [str(Path(first).with_name(part.name)) for first in locations for part in recording.files]
        file_counts.update(dict.fromkeys(locations, entry.file_count))
    return file_counts
