"""The result for one recording, and the file that stores it."""

from collections import Counter
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from aqua_perception.mapping.coverage import MIN_DENSITY_AREA
from aqua_perception.sensors.headers import is_ned_frame
from aqua_perception.survey.layout import RESULT_FILE
from aqua_perception.survey.recording import RecordingType
from aqua_perception.utils.files import write_atomically


class _StoredModel(BaseModel):
    """A field's alias is its key in the result file. Existing surveys use these keys, so they must not change."""

    model_config = ConfigDict(populate_by_name=True)


class CountedAnimal(_StoredModel):
    """One counted animal. The fields from `score` to `crop_jpeg` describe its best observation.

    Times are seconds from the start of the recording.
    """

    track_id: int = Field(alias="id")
    class_name: str = Field(alias="class_id")
    first_time: float  # when the track was confirmed
    last_time: float  # when it was last detected
    score: float = 0
    frame_index: int = Field(0, alias="frame")
    time: float = 0
    bag_time: float = Field(0, alias="stamp")  # seconds on the bag's clock; 0 for other recordings
    file_name: str = Field("", alias="file")  # of the image, in an image directory
    box: tuple[float, ...] = ()  # xyxy, in pixels
    crop_jpeg: str = Field("", alias="crop")  # base64
    position: tuple[float, ...] = ()  # (x, y, z) in metres in the fixed frame; empty if it is not on the map
    size: float | None = None  # metres
    gps_fix: tuple[float, ...] = Field((), alias="fix")  # (longitude, latitude) in degrees; empty if unknown
    gps_fix_subject: str = Field("", alias="fix_of")  # whose position `gps_fix` is: animal or camera


class SurveyMap(_StoredModel):
    """The seabed coverage and camera trajectory of one recording. Coordinates are metres in `fixed_frame`."""

    fixed_frame: str
    area: float  # square metres covered
    bounds: tuple[float, float, float, float]  # min x, min y, max x, max y
    coverage_png: str = Field(alias="covered")  # base64; spans `bounds`, with the first row at min y
    trajectory: list[tuple[float, float]] = Field(alias="route")

    @property
    def is_ned(self) -> bool:
        """Whether the frame is north-east-down (REP 103), in which the y axis is mirrored when seen from above."""
        return is_ned_frame(self.fixed_frame)


class RecordingResult(_StoredModel):
    """What a survey found in one recording. If there are `errors`, it covers only the frames that could be read."""

    name: str
    recording_type: RecordingType = Field(alias="kind")
    classes: tuple[str, ...] = ()
    frame_count: int = Field(0, alias="frames")
    duration_seconds: float = Field(0, alias="seconds")
    is_photo_set: bool = Field(False, alias="photos")  # if so, all times are image indices
    errors: list[str] = Field([], alias="faults")
    notes: list[str] = []
    low_quality_intervals: list[tuple[float, float]] = Field([], alias="poor")  # start and end, in seconds
    animals: list[CountedAnimal] = []
    survey_map: SurveyMap | None = Field(None, alias="chart")
    model_label: str = Field("", exclude=True)  # set for the output files if the survey has results of several models

    @property
    def is_complete(self) -> bool:
        """Whether the recording was processed without errors."""
        return not self.errors

    @property
    def counts(self) -> dict[str, int]:
        """The number of animals of each class, including the classes with none."""
        return dict.fromkeys(self.classes, 0) | Counter(animal.class_name for animal in self.animals)

    @property
    def densities(self) -> dict[str, float]:
        """Mapped animals of each class per square metre covered. Empty if less than `MIN_DENSITY_AREA` is covered."""
        if self.survey_map is None or self.survey_map.area < MIN_DENSITY_AREA:
            return {}
        mapped_counts = Counter(animal.class_name for animal in self.animals if animal.position)
        return {name: round(mapped_counts[name] / self.survey_map.area, 4) for name in self.classes}


def write_result(work_directory: Path, result: RecordingResult) -> None:
    """Write the result file atomically. It marks the end of the work on a recording."""
    with write_atomically(work_directory / RESULT_FILE) as temporary_path:
        temporary_path.write_bytes(result.model_dump_json(by_alias=True).encode())


def read_result(work_directory: Path) -> RecordingResult:
    """Read the result file of a recording."""
    return RecordingResult.model_validate_json((work_directory / RESULT_FILE).read_bytes())


def find_result(work_directory: Path) -> RecordingResult | None:
    """Return the result of a recording, or `None` if its file is missing or invalid."""
    try:
        return read_result(work_directory)
    except (FileNotFoundError, ValidationError):
        return None


def has_complete_result(work_directory: Path) -> bool:
    """Return whether `work_directory` holds a valid result without errors."""
    result = find_result(work_directory)
    return result is not None and result.is_complete
