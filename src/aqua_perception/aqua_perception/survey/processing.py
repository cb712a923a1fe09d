"""Processes one recording. Reading and restoration, detection, counting and video encoding run on separate threads."""

from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, closing
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from aqua_perception.core.detections import Detections
from aqua_perception.core.drawing import draw_overlay
from aqua_perception.detection.detector import Detector
from aqua_perception.errors import AquaError, format_error
from aqua_perception.media.video_writer import write_video
from aqua_perception.pipeline.preprocessing import create_preprocessor
from aqua_perception.survey.detection_cache import DetectionCache
from aqua_perception.survey.formatting import replace_invalid_utf8
from aqua_perception.survey.layout import DETECTION_CACHE_FILE, TRACKS_FILE, VIDEO_FILE
from aqua_perception.survey.readers import FrameRecord, ImageDirectoryReader, RecordingReader, VideoFileReader
from aqua_perception.survey.recording import Recording, RecordingType
from aqua_perception.survey.recording_counter import RecordingCounter, adapt_counter_settings
from aqua_perception.survey.results import RecordingResult, write_result
from aqua_perception.survey.settings import SurveySettings
from aqua_perception.utils.concurrency import prefetch_items

_MAX_BATCH_FRAMES = 8
_MAX_BATCH_PIXELS = 16_000_000
_PREFETCH_DEPTH = 2  # items that wait between two stages
_MAX_LISTED_ERRORS = 20

_Item = TypeVar("_Item")
DetectedFrame = tuple[FrameRecord, Detections]

# Takes a recording's frames, their number if known, and the recording's name. Returns the same frames.
ProgressCallback = Callable[[Iterable[DetectedFrame], int | None, str], Iterable[DetectedFrame]]


class RecordingJob(NamedTuple):
    """A recording to process, and the directory for its files."""

    recording: Recording
    work_directory: Path


def process_recording(
    job: RecordingJob, settings: SurveySettings, detector: Detector, progress_callback: ProgressCallback | None = None
) -> None:
    """Write a recording's tracks, its optional video and finally its result to the job's work directory.

    An error in the recording is stored in the result instead of being raised.

    Raises:
        OSError: If the output cannot be written, which would make every other recording fail too.
    """
    recording = job.recording
    result = RecordingResult(name=recording.name, recording_type=recording.type, classes=detector.info.classes)
    try:
        reader = open_reader(recording, settings)
    except (AquaError, OSError) as error:
        result.errors.append(str(error))
    else:
        result.is_photo_set = reader.is_photo_set
        detector.is_video = not reader.is_photo_set
        try:
            _run_stages(reader, settings, detector, result, job.work_directory, progress_callback)
        except OSError:
            raise
        except Exception as error:
            result.errors.append(format_error(error))
        result.errors = reader.errors + result.errors
        result.notes = reader.notes + result.notes
    result.errors = [_hide_input_path(message, recording) for message in _truncate_errors(result.errors)]
    result.notes = [_hide_input_path(note, recording) for note in result.notes]
    write_result(job.work_directory, result)


def open_reader(recording: Recording, settings: SurveySettings) -> RecordingReader:
    """Return the reader for the recording's type, or raise `AquaError` if the recording cannot be opened."""
    if recording.error:
        raise AquaError(recording.error)
    if recording.type is RecordingType.BAG:
        from aqua_perception.survey.bag_reader import BagReader  # rosbags is slow to import

        return BagReader(recording, settings)
    if recording.type is RecordingType.IMAGES:
        return ImageDirectoryReader(recording, settings)
    return VideoFileReader(recording)


def _run_stages(
    reader: RecordingReader,
    settings: SurveySettings,
    detector: Detector,
    result: RecordingResult,
    work_directory: Path,
    progress_callback: ProgressCallback | None,
) -> None:
    is_surface = detector.info.surface
    counter_settings = adapt_counter_settings(settings.counter, reader, is_surface)
    raw_profile = detector.info.appearance.get("raw")
    with (
        (work_directory / DETECTION_CACHE_FILE).open("a+b") as cache_file,
        (work_directory / TRACKS_FILE).open("w", encoding="utf-8", newline="") as tracks_file,
        _start_stage(_read_batches(reader, detector, settings.detect_on)) as batches,
        _start_stage(_detect_batches(batches, DetectionCache(cache_file, detector))) as detected_batches,
    ):
        counter = RecordingCounter(counter_settings, result, tracks_file, reader.frame_rate, is_surface, raw_profile)
        detected_frames: Iterable[DetectedFrame] = chain.from_iterable(detected_batches)
        if progress_callback is not None:
            detected_frames = progress_callback(detected_frames, reader.frame_count, result.name)
        if settings.should_write_video:
            with _start_stage(_count_and_draw_frames(detected_frames, counter)) as overlays:
                write_video(work_directory / VIDEO_FILE, overlays, reader.frame_rate, reader.audio_path)
        else:
            for record, detections in detected_frames:
                counter.count_frame(record, detections)
    if reader.has_continuous_times:
        counter.record_frame_gaps(reader.trailing_seconds)
    counter.finalize_result()


def _start_stage(items: Generator[_Item, None, None]) -> AbstractContextManager[Generator[_Item, None, None]]:
    """Return a context in which `items` is consumed on a separate thread, ahead of the next stage."""
    return closing(prefetch_items(items, _PREFETCH_DEPTH))


def _read_batches(
    reader: RecordingReader, detector: Detector, detect_on: str
) -> Generator[list[FrameRecord], None, None]:
    """Yield batches of preprocessed frames, until the recording ends or fails. The last batch may be empty."""
    preprocessor = create_preprocessor(detector.info, detect_on)
    batch: list[FrameRecord] = []
    try:
        for record in reader:
            if record.is_discontinuous or reader.is_photo_set:
                preprocessor.reset()
            frame = preprocessor.process_video_frame(record.frame.source, record.time)
            batch.append(record._replace(frame=detector.prepare(frame)))
            width, height = frame.size
            if len(batch) >= _MAX_BATCH_FRAMES or len(batch) * width * height >= _MAX_BATCH_PIXELS:
                yield batch
                batch = []
    except Exception as error:  # a corrupt file can make a decoder raise anything, and must not stop the survey
        reader.errors.append(format_error(error))
    yield batch


def _detect_batches(
    batches: Iterable[list[FrameRecord]], cache: DetectionCache
) -> Generator[list[DetectedFrame], None, None]:
    for batch in batches:
        yield list(zip(batch, cache.detect_batch(batch), strict=True))


def _count_and_draw_frames(
    detected_frames: Iterable[DetectedFrame], counter: RecordingCounter
) -> Generator[tuple[float, np.ndarray], None, None]:
    """Count each frame, and yield its time in seconds and its BGR image with the tracks drawn."""
    for record, detections in detected_frames:
        count_result = counter.count_frame(record, detections)
        yield record.time, draw_overlay(record.frame.pixels, count_result.tracks, count_result.counts)


def _truncate_errors(errors: list[str]) -> list[str]:
    if len(errors) <= _MAX_LISTED_ERRORS:
        return errors
    return [*errors[:_MAX_LISTED_ERRORS], f"and {len(errors) - _MAX_LISTED_ERRORS} more"]


def _hide_input_path(message: str, recording: Recording) -> str:
    """Replace the recording's absolute path with its name, because reports are shared with other people."""
    message = message.replace(f"'{recording.path}", f"'{recording.name}")
    if recording.is_split:
        message = message.replace(f"'{recording.path.parent}/", "'")
    return replace_invalid_utf8(message)
