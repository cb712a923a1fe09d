"""Groups the bag files of the inputs into recordings."""

from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from aqua_perception.errors import AquaError
from aqua_perception.survey.bag_names import (
    METADATA_FILE,
    ZSTD_SUFFIX,
    PartName,
    get_storage_format,
    parse_part_name,
    read_bag_metadata,
)
from aqua_perception.survey.recording import Recording, RecordingType

_MAX_GAP_SECONDS = 10.0  # between consecutive parts
_MAX_OVERLAP_SECONDS = 1.0


class _TimeRange(NamedTuple):
    start: float  # seconds on the bag's clock
    end: float


def group_bag_files(paths: list[Path]) -> list[Recording]:
    """Return the bags that the storage and metadata files `paths`, in natural order, form.

    A directory with a metadata file is one bag. So are the parts of a split bag that has no such file.
    """
    path_set = set(paths)
    paths_by_directory = defaultdict(list)
    for path in paths:
        is_compressed_copy = path.suffix == ZSTD_SUFFIX and path.with_suffix("") in path_set  # it may be unfinished
        if get_storage_format(path) and not is_compressed_copy:
            paths_by_directory[path.parent].append(path)

    recordings = []
    for metadata_path in (path for path in paths if path.name == METADATA_FILE):
        directory = metadata_path.parent
        storage_paths = _select_listed_files(metadata_path, paths_by_directory[directory])
        if storage_paths is not None:
            recordings.append(Recording(RecordingType.BAG, directory, (*storage_paths, metadata_path)))
            paths_by_directory[directory] = [
                path for path in paths_by_directory[directory] if path not in storage_paths
            ]
    for directory_paths in paths_by_directory.values():
        recordings += [Recording(RecordingType.BAG, parts[0], tuple(parts)) for parts in _group_parts(directory_paths)]
    return recordings


def _select_listed_files(metadata_path: Path, paths: list[Path]) -> list[Path] | None:
    """Return those of `paths` that belong to the metadata file's bag, or `None` if it describes no bag here."""
    metadata = read_bag_metadata(metadata_path)
    if metadata is None:
        return None
    listed_names = set(metadata.file_names)
    listed_parts = (parse_part_name(metadata_path.with_name(name)) for name in listed_names if name)
    listed_series = {part.series for part in listed_parts if part}

    def is_listed(path: Path) -> bool:
        part = parse_part_name(path)  # the metadata file can be older than the last parts
        return path.name.removesuffix(ZSTD_SUFFIX) in listed_names or bool(part and part.series in listed_series)

    listed_paths = list(filter(is_listed, paths))
    are_renamed = not listed_paths and any(get_storage_format(path) != "bag" for path in paths)
    return None if are_renamed else listed_paths


def _group_parts(paths: list[Path]) -> list[list[Path]]:
    """Return the files of each bag. The parts of one have consecutive numbers, and each starts as the last one ends."""
    time_ranges: dict[Path, _TimeRange | None] = {}
    parts_by_next_name: dict[PartName | None, list[Path]] = {}
    bags = []
    for path in paths:
        part_name = parse_part_name(path)
        parts = parts_by_next_name.pop(part_name, None)
        if parts is None or not _is_continuation(parts[-1], path, time_ranges):
            parts = []
            bags.append(parts)
        parts.append(path)
        if part_name:
            parts_by_next_name[part_name._replace(number=part_name.number + 1)] = parts
    return bags


def _is_continuation(previous_path: Path, path: Path, time_ranges: dict[Path, _TimeRange | None]) -> bool:
    """Return whether `path` continues `previous_path`, because users number separate dives in the same way."""
    for part_path in (previous_path, path):
        if part_path not in time_ranges:
            time_ranges[part_path] = _read_time_range(part_path)
    previous_range = time_ranges[previous_path]
    time_range = time_ranges[path]
    if previous_range is None or time_range is None:
        return False
    return -_MAX_OVERLAP_SECONDS <= time_range.start - previous_range.end <= _MAX_GAP_SECONDS


def _read_time_range(path: Path) -> _TimeRange | None:
    """Return the times of a file's messages, or `None` if it has none. Repeated latched messages can be much older."""
    from aqua_perception.survey.bag_file import BagFile  # rosbags is slow to import

    try:
        bag = BagFile([path])
    except AquaError:
        return None
    with closing(bag):
        busiest_channels = [channel for channel, _ in bag.message_counts.most_common(1)]
        with closing(bag.read_messages(busiest_channels)) as messages:
            first_message = next(messages, None)
        return _TimeRange(first_message.bag_time, bag.end_time_ns * 1e-9) if first_message else None
