"""The entry point of a survey."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from aqua_perception.detection.cpu_backend import get_default_thread_count
from aqua_perception.detection.detector import Detector
from aqua_perception.models.exports import read_model_info
from aqua_perception.models.model_file import find_model
from aqua_perception.sensors.calibration import read_calibration_file, resolve_calibration_path
from aqua_perception.survey import layout
from aqua_perception.survey.cluster import run_on_ray
from aqua_perception.survey.discovery import find_recordings
from aqua_perception.survey.formatting import format_count
from aqua_perception.survey.manifest import ModelRecord, SurveyRequest
from aqua_perception.survey.output import SurveyOutput
from aqua_perception.survey.processing import ProgressCallback, RecordingJob, process_recording
from aqua_perception.survey.recording import Recording
from aqua_perception.survey.report import write_report
from aqua_perception.survey.results import RecordingResult
from aqua_perception.survey.settings import SurveySettings
from aqua_perception.survey.summary import SurveySummary, summarize_recording, summarize_survey
from aqua_perception.survey.tables import write_animal_table, write_geojson

_logger = logging.getLogger(__name__)

# The detector's fraction of the CPU cores. Under water, decoding, restoration and counting are half of the work.
# A surface model runs on several tiles of each frame, which outweighs the other stages.
_UNDERWATER_CPU_FRACTION = 0.5
_SURFACE_CPU_FRACTION = 1
_MAX_LOGGED_ERRORS = 3


def survey(
    inputs: str | Path | Sequence[str | Path],
    output: str | Path,
    ray: str = "",
    progress_callback: ProgressCallback | None = None,
    **options: Any,
) -> SurveySummary:
    """Count the animals in recordings, and write a report.

    A recording is a video, a ROS 1 or ROS 2 bag, or the images of one directory. Each is counted separately. `output`
    receives `report.html`, `summary.json`, `animals.csv`, `tracks/`, `animals.geojson` if there are GPS fixes, and
    `videos/` if requested. Calling the function again with the same arguments resumes the survey: complete
    recordings are kept, inputs may be added, and inputs and output may have been moved or copied. If a new release has
    retrained the model in the meantime, the output files name the model of each recording.

    Args:
        inputs: One or more files or directories. Directories are searched recursively.
        output: A new or empty directory, or the output directory of the same survey.
        ray: The address of a Ray cluster that processes the recordings: `auto` or `host:port`. Needs the extra `ray`
            and shared storage. By default they are processed in this process.
        progress_callback: Called for each recording with an iterable of its frames, their number or `None`, and its
            name. It must return an iterable of the same frames. Not called on a cluster.
        **options: The keywords below, and the other fields of `DetectorSettings`.

    Keyword Args:
        model (str): A bundled model's name, or the path of a model file or an export. Default: `tinier-fast`.
        confidence (float | str): The score threshold, from 0 to 1. Default: `auto`, the model's own threshold.
        detect_on (str): The detector's input, `restored` or `raw`. Default: `auto`, what the model was trained on.
        device (str): `cpu`, `cuda` or `cuda:N`. Default: `auto`, a GPU if one is usable.
        video (bool): Also write each recording as a video with its tracks drawn. Default: `False`.
        topic (str): A bag's camera topic. Default: the camera topic with the most images.
        camera_info_topic (str): A bag's calibration topic. Default: that beside the camera's.
        odometry_topic (str): A bag's `Odometry` or `PoseStamped` topic, used where TF lacks the link. Default: the
            only one.
        altitude_topic (str): A bag's `Range`, DVL or Ping topic. Default: the only one that can be an altimeter.
        depth_topic (str): A bag's depth image topic, registered to the camera. Default: none.
        pictures (str): Whether an image directory holds separate `photos` or video `frames`. Default: `auto`, which
            selects `frames` for 30 or more images whose neighbours nearly coincide.
        rate (float): Frames per second of a directory of video frames, from 0.01 to 240. Default: 15.
        counter (dict): Parameters of the counter node, such as `{"camera_mount": "0,0,0,0,90,0"}`. `alerts`,
            `stale_after`, `state_folder`, `wanted`, `webhook` and the topics are rejected.

    Returns:
        The content of `summary.json`; see `SurveySummary`. A recording that cannot be read completely raises no
        exception: `complete` is false, and the recording's `faults` lists the errors.

    Raises:
        AquaError: If an option or the model is invalid, `inputs` is empty, or the cluster is unreachable. Also if
            `output` is in use, holds anything but the same survey, or holds an edited file that would be overwritten.
        OSError: If `output` cannot be written.

    Example:
        Survey three photos of a simulated seabed:

        >>> import tempfile
        >>> import cv2
        >>> from aqua_perception.simulation.seabed.dive import Dive
        >>> dive = Dive()
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     for seconds in (0, 10, 20):
        ...         _ = cv2.imwrite(f"{directory}/{seconds}.jpg", dive.render_frame(seconds))
        ...     summary = survey(directory, f"{directory}/survey", pictures="photos", device="cpu")
        >>> summary["frames"], summary["complete"]
        (3, True)
        >>> sorted(summary["counts"])
        ['echinus', 'holothurian', 'scallop', 'starfish']
    """
    settings = _resolve_calibration(SurveySettings.validate_values(**options))
    model_path = find_model(settings.model)
    model_info = read_model_info(model_path)
    if isinstance(inputs, str | Path):
        inputs = [inputs]
    recordings, ignored_names = find_recordings(inputs)
    output_directory = Path(output).expanduser().resolve()
    request = SurveyRequest(settings, model_path, model_info, recordings, output_directory)

    with closing(SurveyOutput(output_directory, request)) as survey_output:
        jobs = [
            RecordingJob(recording, survey_output.get_work_directory(recording))
            for recording in survey_output.pending_recordings
        ]
        complete_count = len(recordings) - len(jobs)
        if complete_count:
            _logger.info("%d of %d recordings are already complete", complete_count, len(recordings))

        if ray and jobs:
            processed_recordings = run_on_ray(ray, jobs, _make_model_absolute(settings, model_path), model_info.classes)
        else:
            processed_recordings = _run_locally(jobs, settings, model_info.surface, progress_callback)
        for processed_count, recording in enumerate(processed_recordings, start=complete_count + 1):
            result = survey_output.commit_recording(recording)
            _logger.info("[%d/%d] %s: %s", processed_count, len(recordings), recording.name, _format_outcome(result))

        return _write_survey_files(survey_output, request, ignored_names)


def _make_model_absolute(settings: SurveySettings, model_path: Path) -> SurveySettings:
    """Return settings whose `model` is valid in any working directory. A bundled model keeps its name."""
    is_bundled_name = Path(settings.model).expanduser() != model_path
    if is_bundled_name:
        return settings
    return settings.model_copy(update={"model": str(model_path.resolve())})


def _run_locally(
    jobs: list[RecordingJob], settings: SurveySettings, is_surface: bool, progress_callback: ProgressCallback | None
) -> Iterator[Recording]:
    """Process the jobs in order, and yield each recording once its result is written."""
    if not jobs:
        return
    cpu_fraction = _SURFACE_CPU_FRACTION if is_surface else _UNDERWATER_CPU_FRACTION
    thread_count = settings.threads or get_default_thread_count(cpu_fraction)
    detector = Detector(settings.get_detector_settings(thread_count))
    for job in jobs:
        process_recording(job, settings, detector, progress_callback)
        yield job.recording


def _format_outcome(result: RecordingResult) -> str:
    parts = []
    if result.frame_count:
        parts.append(f"{format_count(len(result.animals), 'animal')} in {format_count(result.frame_count, 'frame')}")
    parts += result.errors[:_MAX_LOGGED_ERRORS]
    parts += result.notes
    return "; ".join(parts)


def _write_survey_files(output: SurveyOutput, request: SurveyRequest, ignored_names: list[str]) -> SurveySummary:
    """Write the files that cover all recordings. Only one recording's result is in memory at a time."""
    recording_summaries = []
    models: dict[tuple[str, str], ModelRecord] = {}  # those that have produced results
    has_gps_fixes = False
    for recording in request.recordings:
        # An earlier run may have been killed between processing a recording and committing it.
        result = output.commit_recording(recording)
        recording_summaries.append(summarize_recording(result))
        has_gps_fixes |= any(animal.gps_fix for animal in result.animals)
        if result.frame_count:
            model = output.get_model(recording)
            models.setdefault((model.sha256, model.detect_on), model)

    used_models = list(models.values()) or [request.model]
    has_several_models = len(used_models) > 1
    model_name = used_models[0].name
    if has_several_models:
        model_name = " and ".join(model.label for model in used_models)
        _logger.warning("the results are of different models: %s; for one model, use a new --output", model_name)
        for recording, recording_summary in zip(request.recordings, recording_summaries, strict=True):
            recording_summary["model"] = output.get_model(recording).label
    confidence = min(model.confidence for model in used_models)
    summary = summarize_survey(recording_summaries, model_name, confidence, ignored_names)

    def read_results() -> Iterator[RecordingResult]:
        for recording, recording_summary in zip(request.recordings, recording_summaries, strict=True):
            result = output.read_result(recording)
            result.model_label = recording_summary.get("model", "")
            yield result

    with output.write_file(layout.ANIMAL_TABLE_FILE) as path:
        write_animal_table(path, read_results(), has_model_column=has_several_models)
    if has_gps_fixes:
        with output.write_file(layout.GEOJSON_FILE) as path:
            write_geojson(path, read_results())
    with output.write_file(layout.REPORT_FILE) as path:
        write_report(path, summary, read_results())
    with output.write_file(layout.SUMMARY_FILE) as path:
        path.write_text(json.dumps(summary, indent=1, ensure_ascii=False), "utf-8")
    return summary


def _resolve_calibration(settings: SurveySettings) -> SurveySettings:
    """Validate the calibration file, and make its path absolute for a cluster's workers."""
    if not settings.counter.camera_info_url:
        return settings
    path = str(resolve_calibration_path(settings.counter.camera_info_url))
    read_calibration_file(path)
    return settings.model_copy(update={"counter": settings.counter.model_copy(update={"camera_info_url": path})})
