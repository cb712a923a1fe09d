"""`aqua detect`."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from aqua_perception.commands.batch_runner import BatchRunner, list_inputs
from aqua_perception.commands.options import ConfidenceOption, DetectOnOption, DeviceOption, InputArgument, ModelOption
from aqua_perception.detection.cpu_backend import get_default_thread_count
from aqua_perception.detection.detector import Detector
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.errors import AquaError
from aqua_perception.evaluation.coco_results import (
    CocoFrame,
    build_coco_results,
    require_replaceable_results,
    serialize_coco_results,
)
from aqua_perception.media.image_io import read_reduced_image
from aqua_perception.media.image_sequences import create_bit_depth_converters
from aqua_perception.media.listing import FileType, MediaListing, classify_file
from aqua_perception.models.exports import read_model_info
from aqua_perception.models.model_file import DEFAULT_MODEL, find_model
from aqua_perception.pipeline.preprocessing import Preprocessor, create_preprocessor
from aqua_perception.utils.files import require_distinct_outputs, write_atomically

_log = logging.getLogger(__name__)
_TIME_DECIMALS = 6


def detect(
    input_path: InputArgument,
    output_path: Annotated[Path, typer.Option("--output", "-o", help="The COCO file to write.")],
    model: ModelOption = DEFAULT_MODEL,
    confidence: ConfidenceOption = "auto",
    detect_on: DetectOnOption = None,
    device: DeviceOption = "auto",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a file that is not an unedited result of this command.")
    ] = False,
) -> None:
    """Detect animals, and write them as a COCO data set that labelling tools import."""
    listing = list_inputs(input_path)
    model_path = find_model(model)
    model_info = read_model_info(model_path)
    # Reading and restoring image files is half the work, except for a surface model, whose tiles take most of it.
    should_share_cores = not listing.videos and not model_info.surface
    thread_count = get_default_thread_count(0.5 if should_share_cores else 1)
    settings = DetectorSettings.validate_values(model=model, confidence=confidence, device=device, threads=thread_count)
    _validate_output(output_path, [*listing.images, *listing.videos, model_path], overwrite)

    detector = Detector(settings, is_video=not listing.images)
    preprocessor = create_preprocessor(model_info, detect_on)
    runner = BatchRunner(listing.errors.values())
    frames = _read_frames(input_path, listing, detector, preprocessor, runner)

    # The file is opened first, so that an unwritable output fails before any frame is processed.
    with write_atomically(output_path) as temporary_path, temporary_path.open("wb") as file:
        coco = build_coco_results(frames, detector)
        if not coco["images"]:
            runner.raise_errors()
        coco["info"].update(detect_on=preprocessor.detect_on, complete=not runner.errors)
        file.write(serialize_coco_results(coco))
        if not overwrite:
            require_replaceable_results(output_path)  # the user may have saved corrections during the run
    _log.info(
        "wrote %d detections in %d images to '%s', using %s",
        len(coco["annotations"]),
        len(coco["images"]),
        output_path,
        detector.backend.description,
    )
    runner.raise_errors()


def _read_frames(
    input_path: Path, listing: MediaListing, detector: Detector, preprocessor: Preprocessor, runner: BatchRunner
) -> Iterator[CocoFrame]:
    """Yield the frames of all images and then of each video, with `detector` set to the matching thresholds."""
    yield from _read_image_frames(input_path, listing.images, preprocessor, runner)
    for video_path in listing.videos:
        detector.is_video = True
        preprocessor.reset()
        video_name = str(video_path.relative_to(input_path)) if input_path.is_dir() else None
        try:
            yield from _read_video_frames(video_path, video_name, preprocessor, runner)
        except AquaError as error:
            runner.record_error(error)


def _read_image_frames(
    input_path: Path, image_paths: list[Path], preprocessor: Preprocessor, runner: BatchRunner
) -> Iterator[CocoFrame]:
    """Yield the frames of image files, each preprocessed independently."""
    root_directory = input_path if input_path.is_dir() else input_path.parent
    bit_depth_converters = create_bit_depth_converters(image_paths)

    def read_frame(path: Path) -> CocoFrame:
        image_fields = {"file_name": str(path.relative_to(root_directory))}
        return image_fields, preprocessor.process_image(read_reduced_image(path, bit_depth_converters.get(path)))

    return runner.map_files(read_frame, image_paths)


def _read_video_frames(
    video_path: Path, video_name: str | None, preprocessor: Preprocessor, runner: BatchRunner
) -> Iterator[CocoFrame]:
    """Yield the frames of a video, preprocessed as a stream, as the restoration node does.

    `video_name` is the video's path within the input directory, or `None` if the video is the only input.
    """
    from aqua_perception.media.video_reader import VideoReader

    with VideoReader(str(video_path)) as video:
        for index, (time, image) in enumerate(runner.iterate_until_error(video, video.frame_count)):
            image_fields = {"file_name": f"frame_{index:06d}.png", "frame": index, "time": round(time, _TIME_DECIMALS)}
            if video_name is not None:
                image_fields.update(file_name=f"{video_name}/{image_fields['file_name']}", video=video_name)
            yield image_fields, preprocessor.process_video_frame(image, time)


def _validate_output(output_path: Path, input_paths: list[Path], overwrite: bool) -> None:
    """Allow an unedited result to be replaced. Other files need `overwrite`; inputs and media are never replaced."""
    require_distinct_outputs([output_path], input_paths)
    if classify_file(output_path) is not FileType.OTHER:
        raise AquaError(f"output '{output_path}' has the suffix of an image or video; expected a .json file")
    if output_path.exists() and not output_path.is_file():
        raise AquaError(f"output '{output_path}' must be a regular file")
    if not overwrite:
        require_replaceable_results(output_path)
