"""The manifest, which records the settings, models and recordings that an output directory belongs to."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from aqua_perception import __version__
from aqua_perception.errors import AquaError
from aqua_perception.models.model_file import ModelInfo, list_bundled_models
from aqua_perception.survey.formatting import replace_invalid_utf8
from aqua_perception.survey.recording import Recording, RecordingType, compute_fingerprint
from aqua_perception.survey.settings import ADAPTIVE_COUNTER_SETTINGS, NODE_ONLY_COUNTER_SETTINGS, SurveySettings
from aqua_perception.utils.files import compute_file_checksum

_PERFORMANCE_SETTINGS = {"device", "threads"}  # a survey may resume with different values
_ABBREVIATED_HASH_LENGTH = 8

# A key and a checksum. It has no path separator, so nothing outside the state directory is ever deleted.
WorkDirectoryName = Annotated[str, Field(pattern=r"^[^/]*-[0-9a-f]{8}$")]


class ModelRecord(BaseModel, frozen=True):
    """The model that produced a recording's detections."""

    name: str
    sha256: str  # of the model file
    detect_on: str  # raw or restored
    confidence: float  # the lowest score threshold

    @property
    def label(self) -> str:
        """A description that distinguishes models of the same name."""
        return f"{self.name} {self.sha256[:_ABBREVIATED_HASH_LENGTH]} on {self.detect_on} images"


class RecordingEntry(BaseModel):
    """What the manifest stores about one recording."""

    name: str
    path: str  # relative to the output directory
    type: RecordingType
    fingerprint: str
    file_count: int
    model: ModelRecord
    cache_key: str  # identifies the release, model and settings that wrote the detection cache
    is_obsolete: bool = Field(False, exclude=True)  # its results may be deleted, because they are computed again


class Manifest(BaseModel):
    """The content of the manifest file. Only `recordings` changes when a survey resumes."""

    format: Literal[2] = 2
    settings: dict[str, Any]  # the values that affect results, by their public names; files are SHA-256s
    options: list[str]  # the dotted names of the settings that differ from their defaults
    bundled_model: str  # the name of the model, if it is a bundled one
    recordings: dict[WorkDirectoryName, RecordingEntry] = {}


class SurveyRequest:
    """The settings and recordings of the current run, in the form in which the manifest stores them.

    Attributes:
        settings: The validated options.
        recordings: All recordings of the survey.
        model: The model that processes the recordings that are not yet complete.
        is_surface: Whether that model is for a camera above water.
        manifest: The manifest of a new survey, without recordings.
        entries: The entry of each of `recordings`, in the same order.
    """

    def __init__(
        self,
        settings: SurveySettings,
        model_path: Path,
        model_info: ModelInfo,
        recordings: list[Recording],
        output_directory: Path,
    ) -> None:
        self.settings = settings
        self.recordings = recordings
        self.model = _create_model_record(settings, model_path, model_info)
        self.is_surface = model_info.surface
        values = _dump_settings(settings)
        self.manifest = Manifest(
            settings=values | {"model": self.model.sha256},
            options=list_options(values, _dump_settings(SurveySettings())),
            bundled_model=settings.model if settings.model in list_bundled_models() else "",
        )
        cache_key = hashlib.sha256(json.dumps((__version__, self.manifest.settings)).encode()).hexdigest()
        self.entries = [
            RecordingEntry(
                name=recording.name,
                path=get_relative_path(recording.path, output_directory),
                type=recording.type,
                fingerprint=compute_fingerprint(recording),
                file_count=len(recording.files),
                model=self.model,
                cache_key=cache_key,
            )
            for recording in recordings
        ]


def get_relative_path(path: Path, output_directory: Path) -> str:
    """Return the form of `path` that `RecordingEntry.path` stores."""
    return replace_invalid_utf8(os.path.relpath(path, output_directory))


def list_options(values: dict[str, Any], default_values: dict[str, Any]) -> list[str]:
    """Return the dotted names of the settings in `values` that differ from `default_values`."""
    flat_defaults = _flatten_settings(default_values)
    return [name for name, value in _flatten_settings(values).items() if value != flat_defaults.get(name)]


def require_same_options(stored_manifest: Manifest, manifest: Manifest, output_directory: Path) -> None:
    """Raise `AquaError` if the user has changed an option.

    What a new release changes is no conflict: added and removed settings, defaults, and a bundled model's weights.
    """
    differences = list(_describe_differences(stored_manifest, manifest))
    if differences:
        raise create_conflict_error(output_directory, f"with a different {' and '.join(differences)}")


def create_conflict_error(output_directory: Path, description: str) -> AquaError:
    """Return the error for an output directory that holds another survey."""
    return AquaError(f"'{output_directory}' holds a survey {description}; choose another --output")


def _create_model_record(settings: SurveySettings, model_path: Path, model_info: ModelInfo) -> ModelRecord:
    lowest_threshold = float(min(*model_info.get_thresholds(), *model_info.get_thresholds(is_video=True)))
    return ModelRecord(
        name=replace_invalid_utf8(model_path.stem),
        sha256=hashlib.sha256(model_path.read_bytes()).hexdigest(),
        detect_on=model_info.detect_on if settings.detect_on == "auto" else settings.detect_on,
        confidence=lowest_threshold if settings.confidence == "auto" else settings.confidence,
    )


def _dump_settings(settings: SurveySettings) -> dict[str, Any]:
    excluded_fields: dict[str, Any] = dict.fromkeys(_PERFORMANCE_SETTINGS, True)
    excluded_fields["counter"] = NODE_ONLY_COUNTER_SETTINGS
    values = settings.model_dump(mode="json", by_alias=True, exclude=excluded_fields)
    for name in ADAPTIVE_COUNTER_SETTINGS - settings.counter.model_fields_set:
        values["counter"][name] = "auto"
    if settings.counter.camera_info_url:  # the file may be moved, but not changed
        values["counter"]["camera_info_url"] = compute_file_checksum(Path(settings.counter.camera_info_url))
    return values


def _flatten_settings(values: dict[str, Any]) -> dict[str, Any]:
    flat_values = {name: value for name, value in values.items() if name != "counter"}
    return flat_values | {f"counter.{name}": value for name, value in values.get("counter", {}).items()}


def _describe_differences(stored_manifest: Manifest, manifest: Manifest) -> Iterator[str]:
    """Yield the name and both values of each setting that differs, unless both runs use their release's default."""
    stored_values = _flatten_settings(stored_manifest.settings)
    option_names = {*stored_manifest.options, *manifest.options}
    for name, value in _flatten_settings(manifest.settings).items():
        if name not in option_names or stored_values.get(name) == value:
            continue
        if name != "model":
            yield f"{name} ({stored_values.get(name)!r}, not {value!r})"
        elif not manifest.bundled_model or manifest.bundled_model != stored_manifest.bundled_model:
            yield f"model ({_describe_model(stored_manifest)}, not {_describe_model(manifest)})"


def _describe_model(manifest: Manifest) -> str:
    return manifest.bundled_model or f"a file with the SHA-256 {manifest.settings.get('model')}"
