"""The interface for reading a recording, and the readers for videos and image directories."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aqua_perception.core.frame import Frame
from aqua_perception.counting.motion_estimator import MotionEstimator
from aqua_perception.errors import AquaError
from aqua_perception.mapping.camera_view import CameraView
from aqua_perception.media.image_io import read_gps_position, read_reduced_image
from aqua_perception.media.image_sequences import create_bit_depth_converters
from aqua_perception.media.video_reader import VideoReader
from aqua_perception.survey.formatting import replace_invalid_utf8
from aqua_perception.survey.recording import Recording
from aqua_perception.survey.settings import SurveySettings
from aqua_perception.utils.concurrency import submit_ahead

_MAX_RATE_DENOMINATOR = 1001  # as in the NTSC rate 30000/1001

# An image directory is read as a video if it has enough images, and most sampled pairs of neighbours nearly coincide.
_MIN_VIDEO_FRAME_COUNT = 30
_SAMPLED_PAIR_COUNT = 9
_MAX_DISPLACEMENT_RATIO = 0.06  # of the image's longer side
_PROBE_POINTS = np.array([(0.3, 0.3), (0.3, 0.7), (0.7, 0.3), (0.7, 0.7)])  # as fractions of (width, height)


class GpsFix(NamedTuple):
    """A geographic position, in degrees."""

    longitude: float
    latitude: float


class FrameRecord(NamedTuple):
    """A frame with its metadata."""

    frame_index: int  # in the recording, counting unreadable frames too
    time: float  # seconds from the start of the recording; never decreases
    frame: Frame
    is_discontinuous: bool = False  # the frame does not continue from the previous one, so tracks must end
    view: CameraView | None = None
    gps_fix: GpsFix | None = None  # of the camera
    bag_time: float = 0  # seconds on the bag's clock
    file_name: str = ""  # in an image directory


class RecordingReader(ABC):
    """Makes one pass over a recording. The constructor raises `AquaError` if the recording cannot be opened.

    Attributes:
        frame_rate: Nominal frames per second.
        frame_count: The number of frames that the recording declares, if it declares one.
        is_photo_set: Whether the frames are separate photos, whose times are only their indices.
        has_continuous_times: Whether a gap in the frames' times means that frames are missing.
        trailing_seconds: How long the recording continues after its last frame. It is known after the pass.
        audio_path: The file from which an annotated video takes its audio, if any.
        errors: The errors after which reading continued. They make the recording incomplete.
        notes: Information for the report.
    """

    def __init__(self, frame_rate: Fraction, frame_count: int | None) -> None:
        self.frame_rate = frame_rate
        self.frame_count = frame_count
        self.is_photo_set = False
        self.has_continuous_times = False
        self.trailing_seconds = 0.0
        self.audio_path: Path | None = None
        self.errors: list[str] = []
        self.notes: list[str] = []

    @abstractmethod
    def __iter__(self) -> Generator[FrameRecord, None, None]:
        """Yield the frames in order. Raises `AquaError` if reading cannot continue."""

    def measure_duration(self, max_seconds: float) -> float:
        """Return the duration in seconds, up to `max_seconds`. This does not affect the pass."""
        return min(float(self.frame_count / self.frame_rate), max_seconds) if self.frame_count else max_seconds


class VideoFileReader(RecordingReader):
    """Reads every frame of a video, at the times that the file gives."""

    def __init__(self, recording: Recording) -> None:
        path = recording.path
        if not path.exists():
            raise AquaError(f"'{path}' does not exist")
        if not path.is_file():
            raise AquaError(f"'{path}' is not a regular file")
        self._video = VideoReader(str(path))
        super().__init__(self._video.rate, self._video.frame_count)
        self._path = path
        self.audio_path = path
        self.has_continuous_times = not self._video.may_be_concatenated

    def __iter__(self) -> Generator[FrameRecord, None, None]:
        with self._video as video:
            for frame_index, (time, image) in enumerate(video):
                yield FrameRecord(frame_index, time, Frame(image))

    def measure_duration(self, max_seconds: float) -> float:
        with VideoReader(str(self._path)) as video:
            return video.measure_duration(max_seconds)


class ImageDirectoryReader(RecordingReader):
    """Reads images as the frames of a video, or as photos, where a track continues only if neighbours overlap."""

    def __init__(self, recording: Recording, settings: SurveySettings) -> None:
        self._paths = recording.files
        self._bit_depth_converters = create_bit_depth_converters(self._paths)
        if settings.image_mode == "auto":
            is_photo_set = not _is_video_sequence(self._paths)
        else:
            is_photo_set = settings.image_mode == "photos"

        if is_photo_set:
            frame_rate = Fraction(1)
            note = "read as separate photos: an animal is counted again unless consecutive photos overlap"
        else:
            frame_rate = Fraction(settings.frame_rate).limit_denominator(_MAX_RATE_DENOMINATOR)
            note = f"read as video frames at {settings.frame_rate:g} frames per second"
        super().__init__(frame_rate, len(self._paths))
        self.is_photo_set = is_photo_set
        self.notes.append(note)

    def __iter__(self) -> Generator[FrameRecord, None, None]:
        motion_estimator = MotionEstimator()
        for frame_index, future in enumerate(submit_ahead(self._read_frame_and_fix, self._paths)):
            try:
                frame, gps_fix = future.result()
            except AquaError as error:
                self.errors.append(str(error))
                continue
            yield FrameRecord(
                frame_index,
                float(frame_index / self.frame_rate),
                frame,
                is_discontinuous=self.is_photo_set and motion_estimator.estimate(frame) is None,
                gps_fix=gps_fix,
                file_name=replace_invalid_utf8(self._paths[frame_index].name),
            )

    def _read_frame_and_fix(self, path: Path) -> tuple[Frame, GpsFix | None]:
        frame = Frame(read_reduced_image(path, self._bit_depth_converters.get(path)))
        position = read_gps_position(path)
        return frame, GpsFix(*position) if position else None


def _is_video_sequence(paths: tuple[Path, ...]) -> bool:
    if len(paths) < _MIN_VIDEO_FRAME_COUNT:
        return False
    sampled_indices = np.linspace(0, len(paths) - 2, _SAMPLED_PAIR_COUNT).astype(int)
    matching_pair_count = sum(_is_small_displacement(paths[index], paths[index + 1]) for index in sampled_indices)
    return matching_pair_count > _SAMPLED_PAIR_COUNT / 2


def _is_small_displacement(first_path: Path, second_path: Path) -> bool:
    """Return whether two images are readable and show nearly the same view."""
    try:
        first_frame = Frame(read_reduced_image(first_path))
        second_frame = Frame(read_reduced_image(second_path))
    except AquaError:
        return False
    motion_estimator = MotionEstimator()
    motion_estimator.estimate(first_frame)
    warp = motion_estimator.estimate(second_frame)
    if warp is None:
        return False
    points = _PROBE_POINTS * first_frame.size
    max_displacement = np.abs(warp(points) - points).max()
    return bool(max_displacement < _MAX_DISPLACEMENT_RATIO * max(first_frame.size))
