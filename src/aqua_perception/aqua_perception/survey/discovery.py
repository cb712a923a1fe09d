"""Finds the recordings in the input files and directories."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from aqua_perception.errors import AquaError
from aqua_perception.media.listing import (
    FileType,
    classify_file,
    find_unsupported_media,
    get_natural_sort_key,
    list_files,
)
from aqua_perception.media.uri import is_network_url, parse_local_path, redact_source
from aqua_perception.survey.bag_grouping import group_bag_files
from aqua_perception.survey.bag_names import METADATA_FILE, get_storage_format
from aqua_perception.survey.formatting import replace_invalid_utf8
from aqua_perception.survey.layout import STATE_DIRECTORY
from aqua_perception.survey.recording import Recording, RecordingType

MAX_RECORDINGS = 100_000


def find_recordings(inputs: Sequence[str | Path]) -> tuple[list[Recording], list[str]]:
    """Search files and directories recursively, skipping system entries and the output of other surveys.

    An input that is missing, empty or a URL, an unreadable directory, and media in an unsupported format are returned
    as recordings that fail when they are opened, so that the report lists them.

    Returns:
        The recordings in natural order and without duplicates, and the names of the files that were ignored.

    Raises:
        AquaError: If `inputs` is empty or holds more than `MAX_RECORDINGS` recordings.
    """
    if not inputs:
        raise AquaError("inputs is empty; expected at least one video, bag or directory")
    sources = list(map(str, inputs))
    urls = {source for source in sources if is_network_url(source) or redact_source(source) != source}
    input_paths = {_normalize_input(source) for source in sources if source not in urls}

    paths, errors = _list_input_files(input_paths)
    recordings = _create_recordings(paths, errors, input_paths)
    if len(recordings) > MAX_RECORDINGS:
        raise AquaError(
            f"the inputs hold {len(recordings):,} recordings; split them into surveys of at most {MAX_RECORDINGS:,}"
        )
    recordings += _find_empty_inputs(input_paths, recordings)
    recordings.sort(key=lambda recording: get_natural_sort_key(recording.path))

    used_paths = {path for recording in recordings for path in (recording.path, *recording.files)}
    ignored_paths = [path for path in paths if path not in used_paths]
    names = _create_unique_names([recording.path for recording in recordings] + ignored_paths, input_paths)
    recordings = [recording._replace(name=names[recording.path]) for recording in recordings]
    recordings += map(_create_url_recording, sorted(set(map(redact_source, urls))))
    return recordings, [names[path] for path in ignored_paths]


def _normalize_input(source: str) -> Path:
    """Return the absolute path. A ROS 2 bag's metadata file stands for the bag's directory."""
    path = _resolve_path(parse_local_path(source))
    if path.name == METADATA_FILE and path.is_file():
        return path.parent
    return path


def _resolve_path(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises for a symbolic link that loops


def _list_input_files(input_paths: set[Path]) -> tuple[list[Path], dict[Path, str]]:
    """Return the files in natural order, and an error message for each directory that cannot be listed.

    A file is listed once, even if symbolic links or several inputs lead to it.
    """
    paths_by_target: dict[str, Path] = {}
    errors: dict[Path, str] = {}
    for input_path in sorted(input_paths, key=get_natural_sort_key):
        if not os.path.isdir(input_path):  # noqa: PTH112 (Path.is_dir raises PermissionError)
            paths_by_target[str(input_path)] = input_path
            continue
        try:
            paths = list_files(input_path, is_excluded_directory=_is_survey_output, on_error=errors.__setitem__)
        except AquaError as error:
            errors[input_path] = str(error)
            continue
        for path in paths:
            paths_by_target.setdefault(os.path.realpath(path), path)
    return sorted(paths_by_target.values(), key=get_natural_sort_key), errors


def _is_survey_output(path: Path) -> bool:
    return os.path.isdir(path / STATE_DIRECTORY)  # noqa: PTH112 (Path.is_dir raises PermissionError)


def _create_recordings(paths: list[Path], errors: dict[Path, str], input_paths: set[Path]) -> list[Recording]:
    """Return the recordings that `paths` form. A file that is itself an input is tried as a video if need be."""
    errors = errors | find_unsupported_media(paths)
    recordings = [Recording(RecordingType.VIDEO, path, (), error=error) for path, error in errors.items()]
    images_by_directory: dict[Path, list[Path]] = {}
    bag_paths = []
    for path in paths:
        file_type = classify_file(path)
        if file_type is FileType.IMAGE:
            images_by_directory.setdefault(path.parent, []).append(path)
        elif get_storage_format(path) or (path.name == METADATA_FILE and path not in input_paths):
            bag_paths.append(path)
        elif file_type is FileType.VIDEO or (file_type is FileType.OTHER and path in input_paths):
            recordings.append(Recording(RecordingType.VIDEO, path, (path,)))
    for directory, image_paths in images_by_directory.items():
        recordings.append(Recording(RecordingType.IMAGES, directory, tuple(image_paths)))
    return recordings + group_bag_files(bag_paths)


def _find_empty_inputs(input_paths: set[Path], recordings: list[Recording]) -> list[Recording]:
    """Return a failing recording for each input directory that holds none and is not inside another input."""
    paths = [recording.path for recording in recordings]
    paths += [_resolve_path(path) for recording in recordings for path in recording.files[:1]]  # reached through links
    used_directories = {directory for path in paths for directory in (path, *path.parents)}
    return [
        Recording(RecordingType.VIDEO, path, (), error=f"'{path}' holds no video, bag or image")
        for path in input_paths - used_directories
        if path.is_dir() and input_paths.isdisjoint(path.parents)
    ]


def _create_url_recording(redacted_url: str) -> Recording:
    name = replace_invalid_utf8(redacted_url)
    error = f"'{name}' is a URL; a survey reads only files, so record or download it first"
    return Recording(RecordingType.VIDEO, Path("/", name), (), name, error)


def _create_unique_names(paths: list[Path], input_paths: set[Path]) -> dict[Path, str]:
    """Name each path from its input down, prefixed with as many parent directories as make all names unique."""
    part_counts = {path: _count_parts_from_input(path, input_paths) for path in paths}
    for extra_part_count in itertools.count():
        names = {path: Path(*path.parts[-(count + extra_part_count) :]) for path, count in part_counts.items()}
        if len(set(names.values())) == len(names):
            break
    return {path: replace_invalid_utf8(name) for path, name in names.items()}


def _count_parts_from_input(path: Path, input_paths: set[Path]) -> int:
    """Return the number of components of `path` from the outermost input that contains it, inclusive."""
    part_counts = (count for count, parent in enumerate(path.parents, start=2) if parent in input_paths)
    return max(part_counts, default=1)
