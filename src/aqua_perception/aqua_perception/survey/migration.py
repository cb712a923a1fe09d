"""Converts a manifest of format 1, which release 0.1.0 wrote.

Format 1 does not say which settings were defaults, and identifies a recording by its absolute path and modification
time. A recording that has been moved or copied is therefore compared with its stored result instead.
"""

import zlib
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
from pydantic import BaseModel

from aqua_perception.core.frame import Frame
from aqua_perception.core.image_ops import get_image_size, resize_image
from aqua_perception.errors import AquaError
from aqua_perception.media.listing import is_system_entry
from aqua_perception.survey.layout import STATE_DIRECTORY
from aqua_perception.survey.manifest import (
    Manifest,
    ModelRecord,
    RecordingEntry,
    SurveyRequest,
    WorkDirectoryName,
    list_options,
    require_same_options,
)
from aqua_perception.survey.matching import get_recording_key
from aqua_perception.survey.processing import open_reader
from aqua_perception.survey.recording import Recording, RecordingType
from aqua_perception.survey.report_images import crop_with_context, decode_base64_image
from aqua_perception.survey.results import CountedAnimal, RecordingResult, find_result
from aqua_perception.survey.settings import ADAPTIVE_COUNTER_SETTINGS, SurveySettings
from aqua_perception.survey.write_log import get_time_stamp

_MIN_CROP_CORRELATION = 0.6
_UNKNOWN_FINGERPRINT = "unknown"


class _BundledModel(NamedTuple):
    name: str
    confidence: float
    detect_on: str


# The rest of these constants describe release 0.1.0.
_DEFAULT_MODEL_SHA256 = "a1bf811cd129fb823ea46c3e3124fa651323988fcf863fcfefdce9361ecd6e3f"
_BUNDLED_MODELS = {
    _DEFAULT_MODEL_SHA256: _BundledModel("tinier-fast", 0.4, "restored"),
    "0a92a74bc43871f271d6a961cbecec5263b4cace7271001ca643bf37731148a8": _BundledModel("tinier", 0.4, "restored"),
    "508350191d11f5e343361421f07a4ac317830e832470f316540f574a15c1c3b9": _BundledModel("dwm-fast", 0.43, "raw"),
    "e65b2640b5000df68ecfc43f4e507cab5252148a10d89aa4263a3e9e75d24d16": _BundledModel("dwm", 0.4, "raw"),
}
_DEFAULT_COUNTER_SETTINGS = {
    "confirm_frames": 3, "confirm_time": 0.1, "confirm_evidence": 0.8, "max_gap": 2, "stale_after": 2, "alerts": {},
    "fixed_frame": "odom", "seabed_z": "auto", "rectified": False, "water_index": 1, "drift": 0.01, "wanted": "",
    "fixed_camera": False, "dwell": 15, "max_drift": 0.4, "clear_after": 30, "camera_hold": 10, "ponds": {},
    "masks": {}, "state_folder": "", "webhook": "",
}  # fmt: skip
_DEFAULT_SETTINGS = {
    "model": _DEFAULT_MODEL_SHA256, "confidence": "auto", "iou": 0.5, "tiles": "auto", "precision": "auto",
    "detect_on": "auto", "pictures": "auto", "rate": 15, "topic": "", "altitude_topic": "", "depth_topic": "",
    "video": False, "counter": _DEFAULT_COUNTER_SETTINGS,
}  # fmt: skip
_IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


class ManifestFormat1(BaseModel):
    """The content of a manifest file of format 1."""

    format: Literal[1]
    settings: dict[str, Any]
    recordings: dict[WorkDirectoryName, str]  # the recordings' names


def migrate_manifest(stored_manifest: ManifestFormat1, request: SurveyRequest, output_directory: Path) -> Manifest:
    """Return the equivalent manifest of the current format. Nothing is written.

    Raises:
        AquaError: If `request` has other options than the stored survey.
    """
    manifest = _migrate_settings(stored_manifest.settings, request)
    require_same_options(manifest, request.manifest, output_directory)  # before the slower comparison of recordings
    model = _create_model_record(stored_manifest.settings, request)

    candidates = list(zip(request.recordings, request.entries, strict=True))
    candidates_by_key = {_compute_key_checksum(recording): (recording, entry) for recording, entry in candidates}
    candidates_by_name = {(recording.name, recording.type): (recording, entry) for recording, entry in candidates}
    for directory_name, name in stored_manifest.recordings.items():
        result = find_result(output_directory / STATE_DIRECTORY / directory_name)
        entry = RecordingEntry(
            name=name,
            path=name,
            type=result.recording_type if result else RecordingType.VIDEO,
            fingerprint=_UNKNOWN_FINGERPRINT,
            file_count=1,
            model=model,
            cache_key="",  # frames are decoded and restored differently now, so cached boxes may not fit them
            is_obsolete=any(map(is_system_entry, Path(name).parts[1:])),
        )
        key_checksum = get_recording_key(directory_name).rpartition("-")[2]
        candidate = candidates_by_key.get(key_checksum) or candidates_by_name.get((name, entry.type))
        if candidate and result:
            recording, current_entry = candidate
            entry.path = current_entry.path
            entry.file_count = 1 if recording.is_split else current_entry.file_count
            if result.is_complete and _is_same_recording(recording, directory_name, result, request.settings):
                entry.fingerprint = current_entry.fingerprint
            elif recording.type is RecordingType.IMAGES:
                entry.is_obsolete = _has_different_listing(recording, result)
        manifest.recordings[directory_name] = entry
    return manifest


def _migrate_settings(stored_values: dict[str, Any], request: SurveyRequest) -> Manifest:
    options = list_options(stored_values, _DEFAULT_SETTINGS)
    counter_values = dict(stored_values["counter"])
    for name in ADAPTIVE_COUNTER_SETTINGS:  # stored as the default, whether or not the user had set it
        if f"counter.{name}" not in options and request.manifest.settings["counter"][name] == "auto":
            counter_values[name] = "auto"
    bundled_model = _BUNDLED_MODELS.get(stored_values["model"])
    return Manifest(
        settings=stored_values | {"counter": counter_values},
        options=options,
        bundled_model=bundled_model.name if bundled_model else "",
    )


def _create_model_record(stored_values: dict[str, Any], request: SurveyRequest) -> ModelRecord:
    # Any other model is the requested file, for which `auto` meant restored images under water.
    own_model = _BundledModel(request.model.name, request.model.confidence, "raw" if request.is_surface else "restored")
    model = _BUNDLED_MODELS.get(stored_values["model"], own_model)
    return ModelRecord(
        name=model.name,
        sha256=stored_values["model"],
        detect_on=model.detect_on if stored_values["detect_on"] == "auto" else stored_values["detect_on"],
        confidence=model.confidence if stored_values["confidence"] == "auto" else stored_values["confidence"],
    )


def _compute_key_checksum(recording: Recording) -> str:
    return f"{zlib.crc32(recording.type.value.encode() + bytes(recording.path)):08x}"


def _is_same_recording(
    recording: Recording, directory_name: str, result: RecordingResult, settings: SurveySettings
) -> bool:
    """Return whether `recording` is untouched, or else has the frame count and the first animal of `result`."""
    file_stamps = b"".join(bytes(path) + get_time_stamp(path).encode() for path in recording.files)
    if directory_name.endswith(f"-{zlib.crc32(file_stamps):08x}"):
        return True
    if recording.is_split:
        return False

    first_animal = min(result.animals, key=lambda animal: animal.frame_index, default=None)
    frame_count = 0
    try:
        reader = open_reader(recording, settings)
        with closing(iter(reader)) as records:
            for record in records:
                frame_count += 1
                if first_animal and record.frame_index < first_animal.frame_index:
                    continue
                if first_animal and not _is_animal_in_frame(first_animal, record.frame):
                    return False
                first_animal = None
                if reader.frame_count == result.frame_count:  # otherwise, the frames must be counted
                    return True
    except (AquaError, OSError):
        return False
    return frame_count == result.frame_count


def _is_animal_in_frame(animal: CountedAnimal, frame: Frame) -> bool:
    """Return whether the stored crop, which may be restored, correlates with the same region of `frame`."""
    box = np.array(animal.box)
    if (box[:2] >= frame.size).any():
        return False
    stored_crop = decode_base64_image(animal.crop_jpeg)
    crop = resize_image(crop_with_context(frame, box), get_image_size(stored_crop))
    return cv2.matchTemplate(crop, stored_crop, cv2.TM_CCOEFF_NORMED).item() >= _MIN_CROP_CORRELATION


def _has_different_listing(recording: Recording, result: RecordingResult) -> bool:
    """Return whether `result` covers the images that release 0.1.0 read, which are not those that are read now."""
    paths = {path for path in recording.path.glob("[!.]*") if path.suffix.lower() in _IMAGE_SUFFIXES}
    return len(paths) == result.frame_count and paths != set(recording.files)
