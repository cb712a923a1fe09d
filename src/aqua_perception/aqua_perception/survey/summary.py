"""The summary of a survey: the content of `summary.json` and the return value of `survey()`."""

from collections import Counter

from typing_extensions import NotRequired, TypedDict

from aqua_perception import __version__
from aqua_perception.errors import AquaError
from aqua_perception.survey.results import RecordingResult

_FORMAT_VERSION = 1


class RecordingSummary(TypedDict):
    """One entry of `SurveySummary["recordings"]`."""

    name: str
    kind: str  # video, bag or pictures
    frames: int  # the number of frames that were read
    faults: list[str]  # error messages
    notes: list[str]
    seconds: float | None  # the time of the last frame; None for separate photos
    complete: bool  # there are no errors
    counts: dict[str, int]  # animals, by class
    model: NotRequired[str]  # if the survey has results of several models
    area: NotRequired[float]  # square metres covered, if the recording has a map
    densities: NotRequired[dict[str, float]]  # animals per square metre, by class, if it has a map


class SurveySummary(TypedDict):
    """The totals over all recordings, and an entry for each."""

    format: int
    version: str  # of this package
    frames: int
    complete: bool  # no recording has errors
    counts: dict[str, int]  # animals, by class
    model: str  # its name; if there are several, the label of each
    confidence: float  # the lowest score threshold
    ignored: list[str]  # files in the input directories that are not recordings
    recordings: list[RecordingSummary]


def summarize_recording(result: RecordingResult) -> RecordingSummary:
    """Return a recording's entry in the summary."""
    summary = RecordingSummary(
        name=result.name,
        kind=result.recording_type.value,
        frames=result.frame_count,
        faults=result.errors,
        notes=result.notes,
        seconds=None if result.is_photo_set else round(result.duration_seconds, 3),
        complete=result.is_complete,
        counts=result.counts,
    )
    if result.survey_map is not None:
        summary["area"] = round(result.survey_map.area, 2)
        summary["densities"] = result.densities
    return summary


def summarize_survey(
    recordings: list[RecordingSummary], model_name: str, confidence: float, ignored_names: list[str]
) -> SurveySummary:
    """Return the summary with the totals over `recordings`."""
    total_counts = Counter[str]()
    for recording in recordings:
        total_counts.update(recording["counts"])
    return SurveySummary(
        format=_FORMAT_VERSION,
        version=__version__,
        frames=sum(recording["frames"] for recording in recordings),
        complete=all(recording["complete"] for recording in recordings),
        counts=dict(total_counts),
        model=model_name,
        confidence=confidence,
        ignored=ignored_names,
        recordings=recordings,
    )


def require_complete_survey(summary: SurveySummary) -> None:
    """Raise `AquaError`, quoting the first error, if any recording is incomplete."""
    incomplete_recordings = [recording for recording in summary["recordings"] if not recording["complete"]]
    if not incomplete_recordings:
        return
    first, *others = incomplete_recordings
    message = f"the survey is incomplete: {first['name']}: {first['faults'][0]}"
    if others:
        message += f" (and {len(others)} more recordings)"
    raise AquaError(message)
