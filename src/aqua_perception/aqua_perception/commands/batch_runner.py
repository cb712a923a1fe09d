"""Processes many inputs with a progress bar, so that one unreadable file does not stop the rest."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

import cv2

from aqua_perception.commands.console import show_progress
from aqua_perception.core.image_ops import MAX_STREAM_PIXELS
from aqua_perception.errors import AquaError
from aqua_perception.media.image_io import read_image_size
from aqua_perception.media.listing import FileType, MediaListing, classify_file, find_unsupported_media, list_media
from aqua_perception.media.uri import redact_source
from aqua_perception.utils.concurrency import submit_ahead

_log = logging.getLogger(__name__)
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def list_inputs(input_path: Path, is_excluded_directory: Callable[[Path], bool] | None = None) -> MediaListing:
    """Return the images and videos at `input_path`. A single file of an unknown type is treated as a video.

    Raises:
        AquaError: If `input_path` does not exist, or holds nothing that can be read.
    """
    if not input_path.exists():
        raise AquaError(f"input '{redact_source(str(input_path))}' does not exist")
    if input_path.is_dir():
        listing = list_media(input_path, is_excluded_directory)
    elif classify_file(input_path) is FileType.UNSUPPORTED_MEDIA:
        listing = MediaListing(errors=find_unsupported_media([input_path]))
    elif classify_file(input_path) is FileType.IMAGE:
        listing = MediaListing(images=[input_path])
    else:
        listing = MediaListing(videos=[input_path])
    if not listing.images and not listing.videos:
        runner = BatchRunner(listing.errors.values())
        runner.raise_errors()
        raise AquaError(f"directory '{input_path}' contains no images or videos")
    return listing


class BatchRunner:
    """Shows progress, and defers each `AquaError` until `raise_errors` is called.

    Args:
        errors: The messages of errors that precede the processing, such as those of a `MediaListing`.

    Attributes:
        errors: The messages of the errors so far.
    """

    def __init__(self, errors: Iterable[str] = ()) -> None:
        self.errors: list[str] = []
        for message in errors:
            self.record_error(message)

    def map_files(self, process_file: Callable[[Path], _Result], paths: list[Path]) -> Iterator[_Result]:
        """Yield the result for each path in order, skipping failures. A thread pool runs a bounded number ahead."""
        if len(paths) > 1:
            cv2.setNumThreads(1)  # the pool occupies every core, so OpenCV's own threads would only spin
        for future in show_progress(_submit_files(process_file, paths), len(paths)):
            try:
                yield future.result()
            except AquaError as error:
                self.record_error(error)

    def iterate_until_error(self, items: Iterable[_Item], total: int | None) -> Iterator[_Item]:
        """Yield `items` until they end or fail, as the frames of a truncated video do. `total` is their count."""
        try:
            yield from show_progress(items, total)
        except AquaError as error:
            self.record_error(error)

    def raise_errors(self) -> None:
        """Raise `AquaError` with the first recorded message, if there is one."""
        if not self.errors:
            return
        first_error, *other_errors = self.errors
        if other_errors:
            raise AquaError(f"{first_error} (and {len(other_errors)} more, listed above)")
        raise AquaError(first_error)

    def record_error(self, error: AquaError | str) -> None:
        """Defer `error`."""
        if self.errors:  # the first is reported by `raise_errors`
            _log.warning("%s", error)
        self.errors.append(str(error))


def _submit_files(process_file: Callable[[Path], _Result], paths: list[Path]) -> Iterator[Future[_Result]]:
    """Like `submit_ahead`, but process very large images one at a time, because each needs gigabytes of memory."""
    for is_large, group in itertools.groupby(paths, _is_large_image):
        if is_large:
            for path in group:
                yield from submit_ahead(process_file, [path])
        else:
            yield from submit_ahead(process_file, group)


def _is_large_image(path: Path) -> bool:
    try:
        width, height = read_image_size(path)
    except AquaError:  # `process_file` reports it
        return False
    return width * height > MAX_STREAM_PIXELS
