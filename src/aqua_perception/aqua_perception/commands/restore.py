"""`aqua restore`."""

import logging
import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

from aqua_perception.commands.batch_runner import BatchRunner, list_inputs
from aqua_perception.commands.options import InputArgument, OverwriteOption
from aqua_perception.errors import AquaError
from aqua_perception.media.image_io import WRITABLE_IMAGE_SUFFIXES, read_image, write_image
from aqua_perception.media.image_sequences import create_bit_depth_converters
from aqua_perception.media.listing import MediaListing, is_image_file
from aqua_perception.restoration.restorer import Restorer
from aqua_perception.restoration.settings import RestorationSettings
from aqua_perception.utils.files import require_distinct_outputs, require_writable_output

_log = logging.getLogger(__name__)
_SETTING_NAMES = ", ".join(RestorationSettings.model_fields)
_DEFAULT_IMAGE_SUFFIX = ".jpg"
_DEFAULT_VIDEO_SUFFIX = ".mp4"


def restore(
    input_path: InputArgument,
    output: Annotated[str, typer.Argument(metavar="OUTPUT", help="A file of the input's type, or a directory.")],
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help=f"Set any of {_SETTING_NAMES}.")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Remove the haze and colour cast from underwater images and videos. The files of a directory keep their names."""
    output_path = Path(output)
    resolved_output = output_path.resolve()
    # An output directory inside the input holds earlier results, which must not be restored again.
    listing = list_inputs(input_path, lambda directory: directory.resolve() == resolved_output)
    image_settings = _parse_settings(assignments or [], is_video=False)
    video_settings = _parse_settings(assignments or [], is_video=True)
    if input_path.is_dir():
        output_paths = _map_directory_outputs(listing, input_path, output_path)
    elif output.endswith(os.sep) or output_path.is_dir() or not output_path.suffix:
        output_paths = _map_directory_outputs(listing, input_path.parent, output_path)
    else:
        _validate_output_suffix(input_path, output_path)
        output_paths = {input_path: output_path}
    _validate_outputs(output_paths, overwrite)

    runner = BatchRunner(listing.errors.values())
    frame_count = 0
    for video_path in listing.videos:  # before the images, whose thread pool disables OpenCV's threads
        frame_count += _restore_video(video_path, output_paths[video_path], video_settings, runner)
    if listing.images:
        frame_count += _restore_images(listing.images, output_paths, image_settings, runner)
    if frame_count:
        _log.info("wrote %d restored images to '%s'", frame_count, output_paths.get(input_path, output_path))
    runner.raise_errors()


def _parse_settings(assignments: list[str], is_video: bool) -> RestorationSettings:
    values: dict[str, object] = {"total_variation": not is_video}
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        values[name] = value
    return RestorationSettings.validate_values(**values)


def _get_writable_suffixes(input_path: Path) -> Collection[str]:
    if is_image_file(input_path):
        return WRITABLE_IMAGE_SUFFIXES
    from aqua_perception.media.video_writer import MUXERS_BY_SUFFIX

    return MUXERS_BY_SUFFIX


def _validate_output_suffix(input_path: Path, output_path: Path) -> None:
    expected_suffixes = _get_writable_suffixes(input_path)
    if output_path.suffix.lower() not in expected_suffixes:
        raise AquaError(f"output '{output_path}' must end in {', '.join(expected_suffixes)}")


def _map_directory_outputs(listing: MediaListing, input_directory: Path, output_directory: Path) -> dict[Path, Path]:
    """Return the output path of each input, keyed by input path.

    A file in a format that cannot be written gets a default suffix. It is appended if replacing would give two files
    the same name: `dive.wmv` becomes `dive.mp4`, or `dive.wmv.mp4` beside a `dive.mp4`.
    """
    if output_directory.exists() and not output_directory.is_dir():
        raise AquaError(f"output '{output_directory}' is a file; expected a directory")
    preferred_paths = {path: _replace_unwritable_suffix(path) for path in (*listing.images, *listing.videos)}
    name_counts = Counter(str(path).casefold() for path in preferred_paths.values())
    output_paths = {}
    for input_path, preferred_path in preferred_paths.items():
        name = preferred_path.name
        if preferred_path != input_path and name_counts[str(preferred_path).casefold()] > 1:
            name = input_path.name + preferred_path.suffix
            while name_counts[str(input_path.with_name(name)).casefold()]:
                name += preferred_path.suffix
        output_paths[input_path] = output_directory / input_path.relative_to(input_directory).with_name(name)
    return output_paths


def _replace_unwritable_suffix(path: Path) -> Path:
    if path.suffix.lower() in _get_writable_suffixes(path):
        return path
    return path.with_suffix(_DEFAULT_IMAGE_SUFFIX if is_image_file(path) else _DEFAULT_VIDEO_SUFFIX)


def _validate_outputs(output_paths: dict[Path, Path], overwrite: bool) -> None:
    require_distinct_outputs(output_paths.values(), output_paths.keys())
    for output_path in output_paths.values():
        require_writable_output(output_path, overwrite)


def _restore_images(
    image_paths: list[Path], output_paths: dict[Path, Path], settings: RestorationSettings, runner: BatchRunner
) -> int:
    """Restore each image independently, and return the number written."""
    bit_depth_converters = create_bit_depth_converters(image_paths)

    def restore_image(input_path: Path) -> None:
        image = read_image(input_path, bit_depth_converter=bit_depth_converters.get(input_path))
        frame = Restorer(settings)(image)
        write_image(output_paths[input_path], frame.pixels, input_path)

    return sum(1 for _ in runner.map_files(restore_image, image_paths))


def _restore_video(input_path: Path, output_path: Path, settings: RestorationSettings, runner: BatchRunner) -> int:
    """Restore a video as one stream, and return the number of frames written. `runner` records any error."""
    from aqua_perception.media.video_reader import VideoReader
    from aqua_perception.media.video_writer import write_video

    restorer = Restorer(settings)
    try:
        with VideoReader(str(input_path)) as video:
            frames = runner.iterate_until_error(video, video.frame_count)
            restored_frames = ((time, restorer(image, time).pixels) for time, image in frames)
            return write_video(output_path, restored_frames, video.rate, input_path)
    except AquaError as error:
        runner.record_error(error)
        return 0
