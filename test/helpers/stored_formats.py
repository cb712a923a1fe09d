"""Access to `test/fixtures/stored/`, which holds files as release 0.1.0 wrote them.

That release identifies a recording by a checksum of its absolute path, size and modification time, and a survey's
output files by size and modification time. This module repeats that scheme without the product's code.
"""

import json
import os
import shutil
import zlib
from pathlib import Path

import pytest

from aqua_perception.models import model_file

STORED_DIRECTORY = Path(__file__).resolve().parents[1] / "fixtures" / "stored"


def copy_stored_formats(destination):
    """Copy the fixtures to the new directory `destination`, as if 0.1.0 had written them there, and return it."""
    destination = destination.resolve()
    for source_path in STORED_DIRECTORY.rglob("*"):
        if source_path.is_file():
            path = destination / source_path.relative_to(STORED_DIRECTORY)
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source_path, path)  # without the permissions, which may be read-only
    _restore_modification_times(destination)
    for survey_directory in destination.glob("survey-*"):
        _rename_recordings(survey_directory, destination / "inputs")
    return destination


def retrain_default_model(directory, monkeypatch):
    """Replace the bundled default model with a perturbed copy in `directory`, and return the copy's path."""
    bundled_models = model_file.list_bundled_models()
    info, weights = model_file.read_model(bundled_models[model_file.DEFAULT_MODEL])
    name = next(name for name in sorted(weights) if weights[name].ndim > 1)
    weights[name] = weights[name] * 0.99
    model_path = directory / f"{model_file.DEFAULT_MODEL}.safetensors"
    model_file.write_model(model_path, info.model_copy(update={"confidence": 0.37}), weights)
    monkeypatch.setattr(model_file, "get_share_directory", lambda _: directory)
    return model_path


def reject_processing(_frames, _frame_count, recording_name):
    """A survey's `progress_callback` that fails the test if a recording is processed."""
    pytest.fail(f"'{recording_name}' is processed again")


def _restore_modification_times(directory):
    modification_times_ns = json.loads((directory / "mtimes.json").read_text())
    for name, time_ns in modification_times_ns.items():
        os.utime(directory / name, ns=(time_ns, time_ns))


def _rename_recordings(survey_directory, input_directory):
    """Give the work directories and track files the names that derive from the paths in `input_directory`."""
    state_directory = survey_directory / ".survey"
    manifest_path = state_directory / "plan.json"
    manifest = json.loads(manifest_path.read_text())
    renamed_recordings = {}
    for stored_name, recording_name in manifest["recordings"].items():
        key, fingerprint = _compute_key_and_fingerprint(input_directory / recording_name)
        work_name = f"{key}-{fingerprint}"
        renamed_recordings[work_name] = recording_name
        (state_directory / stored_name).rename(state_directory / work_name)
        stored_key = stored_name.rpartition("-")[0]
        tracks_path = survey_directory / "tracks" / f"{stored_key}.csv"
        if tracks_path.exists():
            tracks_path.rename(tracks_path.with_stem(key))
    manifest["recordings"] = renamed_recordings
    manifest_path.write_text(json.dumps(manifest, separators=(",", ":")))


def _compute_key_and_fingerprint(recording_path):
    if recording_path.is_dir():
        recording_type = b"bag"
        files = (recording_path / "short.db3", recording_path / "metadata.yaml")
    else:
        recording_type = b"video"
        files = (recording_path,)
    path_checksum = zlib.crc32(recording_type + bytes(recording_path))
    file_stamps = b"".join(bytes(file) + f"{file.stat().st_size}@{file.stat().st_mtime_ns}".encode() for file in files)
    return f"{recording_path.stem}-{path_checksum:08x}", f"{zlib.crc32(file_stamps):08x}"
