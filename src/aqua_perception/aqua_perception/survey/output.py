"""A survey's output directory: what is already complete, and which files may be replaced."""

import filecmp
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from aqua_perception.errors import AquaError
from aqua_perception.survey import layout
from aqua_perception.survey.formatting import replace_invalid_utf8
from aqua_perception.survey.manifest import (
    Manifest,
    ModelRecord,
    SurveyRequest,
    create_conflict_error,
    require_same_options,
)
from aqua_perception.survey.matching import get_recording_key, match_recordings
from aqua_perception.survey.migration import ManifestFormat1, migrate_manifest
from aqua_perception.survey.recording import Recording
from aqua_perception.survey.results import RecordingResult, has_complete_result, read_result
from aqua_perception.survey.write_log import FileState, WriteLog
from aqua_perception.utils.files import PARTIAL_PREFIX, lock_directory, require_empty_directory, write_atomically

_logger = logging.getLogger(__name__)

_TOP_LEVEL_FILES = (layout.REPORT_FILE, layout.SUMMARY_FILE, layout.ANIMAL_TABLE_FILE, layout.GEOJSON_FILE)
_BACKUP_SUFFIX = ".bak"


class SurveyOutput:
    """Holds an exclusive lock on the output directory of a new or resumed survey, until `close`.

    Args:
        directory: A new or empty directory, or the output directory of the same survey.
        request: The settings and recordings of this run.

    Attributes:
        pending_recordings: The recordings that have no result, or one with errors, and are to be processed.

    Raises:
        AquaError: Before anything is changed, if the directory is locked, holds anything but the same survey, or
            holds a file that the user has modified and the survey would overwrite.
    """

    def __init__(self, directory: Path, request: SurveyRequest) -> None:
        self._directory = directory
        self._state_directory = directory / layout.STATE_DIRECTORY
        if not self._state_directory.is_dir():
            require_empty_directory(directory)
        conflict_message = f"another survey is writing to '{directory}'"
        self._write_log = WriteLog(lock_directory(self._state_directory, conflict_message, layout.WRITE_LOG_FILE))
        try:
            self._manifest = self._read_manifest(request)
            current_names, obsolete_names = match_recordings(self._manifest.recordings, request, directory)
            self._work_directories = {
                (recording.type, recording.path): self._state_directory / name
                for recording, name in zip(request.recordings, current_names, strict=True)
            }
            self.pending_recordings = [
                recording
                for recording in request.recordings
                if not has_complete_result(self.get_work_directory(recording))
            ]
            self._require_unmodified_files()
            for name in obsolete_names:
                self._delete_recording(self._state_directory / name)
            self._update_manifest(request)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Release the lock."""
        self._write_log.close()

    def get_work_directory(self, recording: Recording) -> Path:
        """Return the directory that holds a recording's result and intermediate files."""
        return self._work_directories[recording.type, recording.path]

    def get_model(self, recording: Recording) -> ModelRecord:
        """Return the model that has produced a recording's result, or is about to."""
        return self._manifest.recordings[self.get_work_directory(recording).name].model

    def read_result(self, recording: Recording) -> RecordingResult:
        """Read a recording's result, under its current name, which can change when inputs are added."""
        result = read_result(self.get_work_directory(recording))
        result.name = recording.name
        return result

    def commit_recording(self, recording: Recording) -> RecordingResult:
        """Move a processed recording's tracks and video out of its work directory and return its result. Idempotent."""
        work_directory = self.get_work_directory(recording)
        result = self.read_result(recording)
        for file_name, destination in self._get_destinations(work_directory).items():
            source = work_directory / file_name
            if result.frame_count and source.exists():
                destination.parent.mkdir(exist_ok=True)
                self._commit_file(source, destination)
        for partial_path in list(work_directory.glob(f"{PARTIAL_PREFIX}*")):
            partial_path.unlink(missing_ok=True)
        if result.is_complete:
            (work_directory / layout.DETECTION_CACHE_FILE).unlink(missing_ok=True)
        return result

    @contextmanager
    def write_file(self, file_name: str) -> Iterator[Path]:
        """Yield a temporary path that replaces `file_name` in the output directory if the block succeeds."""
        temporary_path = self._state_directory / file_name
        yield temporary_path
        self._commit_file(temporary_path, self._directory / file_name)

    def _read_manifest(self, request: SurveyRequest) -> Manifest:
        path = self._state_directory / layout.MANIFEST_FILE
        if not path.exists():
            return request.manifest.model_copy()
        adapter: TypeAdapter[Manifest | ManifestFormat1] = TypeAdapter(Manifest | ManifestFormat1)
        try:
            manifest = adapter.validate_json(path.read_bytes())
        except ValidationError as error:
            description = f"whose {layout.MANIFEST_FILE} is corrupt or from a newer release"
            raise create_conflict_error(self._directory, description) from error
        if isinstance(manifest, ManifestFormat1):
            return migrate_manifest(manifest, request, self._directory)
        require_same_options(manifest, request.manifest, self._directory)
        return manifest

    def _update_manifest(self, request: SurveyRequest) -> None:
        """Store the current recordings. A complete one keeps the model that produced it."""
        pending_directories = set(map(self.get_work_directory, self.pending_recordings))
        entries = {}
        for recording, entry in zip(request.recordings, request.entries, strict=True):
            work_directory = self.get_work_directory(recording)
            stored_entry = self._manifest.recordings.get(work_directory.name)
            if stored_entry and work_directory not in pending_directories:
                entry = entry.model_copy(update={"model": stored_entry.model, "cache_key": stored_entry.cache_key})
            elif not stored_entry or stored_entry.cache_key != entry.cache_key:
                (work_directory / layout.DETECTION_CACHE_FILE).unlink(missing_ok=True)
            work_directory.mkdir(exist_ok=True)
            entries[work_directory.name] = entry
        self._manifest.recordings = entries
        with write_atomically(self._state_directory / layout.MANIFEST_FILE) as temporary_path:
            temporary_path.write_bytes(self._manifest.model_dump_json().encode())

    def _delete_recording(self, work_directory: Path) -> None:
        shutil.rmtree(work_directory, ignore_errors=True)
        for path in self._get_destinations(work_directory).values():
            if self._write_log.get_file_state(path) is FileState.UNMODIFIED:
                path.unlink(missing_ok=True)
            else:
                _rename_to_backup(path)

    def _commit_file(self, source: Path, destination: Path) -> None:
        """Replace `destination`. It is renamed first if it may have been edited, as while the survey was running."""
        may_be_edited = self._write_log.get_file_state(destination) is not FileState.UNMODIFIED
        if may_be_edited and not filecmp.cmp(source, destination, shallow=False):
            _rename_to_backup(destination)
        self._write_log.add_file(source)
        source.replace(destination)

    def _get_destinations(self, work_directory: Path) -> dict[str, Path]:
        """Return the final path of each of a recording's output files, by its name in `work_directory`."""
        key = get_recording_key(work_directory.name)
        return {
            layout.TRACKS_FILE: self._directory / layout.TRACKS_DIRECTORY / f"{key}.csv",
            layout.VIDEO_FILE: self._directory / layout.VIDEOS_DIRECTORY / f"{key}.mp4",
        }

    def _require_unmodified_files(self) -> None:
        """Raise `AquaError` if the survey would overwrite a file that it has not written."""
        paths = [self._directory / file_name for file_name in _TOP_LEVEL_FILES]
        for recording in self.pending_recordings:
            paths += self._get_destinations(self.get_work_directory(recording)).values()
        for path in paths:
            if self._write_log.get_file_state(path) is FileState.MODIFIED:
                raise AquaError(
                    f"'{replace_invalid_utf8(path)}' has changed since the survey wrote it; move or delete it first"
                )


def _rename_to_backup(path: Path) -> None:
    backup_path = path
    while backup_path.exists():
        backup_path = backup_path.with_name(backup_path.name + _BACKUP_SUFFIX)
    path.rename(backup_path)
    _logger.info("'%s' may have been edited, so it is kept as '%s'", path, backup_path.name)
