"""Playback of any supported source as a sequence of timestamped images."""

import itertools
import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from aqua_perception.core.bit_depth import BitDepthConverter
from aqua_perception.errors import AquaError
from aqua_perception.media.image_io import read_image
from aqua_perception.media.listing import is_image_file, list_media
from aqua_perception.media.uri import is_device_index, is_live_source, is_network_url, parse_local_path, redact_source
from aqua_perception.media.video_reader import VideoReader
from aqua_perception.simulation.pond.pond import Pond
from aqua_perception.simulation.seabed.dive import Dive

_logger = logging.getLogger(__name__)

_DEMO_SCENE_FACTORIES: dict[str, Callable[[], Dive | Pond]] = {"demo": Dive, "demo-pond": Pond}

_TimestampedImages = Iterator[tuple[float, np.ndarray]]


class Playback:
    """An iterable of (time in seconds, BGR uint8 image). Each iteration plays the source from its start.

    A demo scene and a single image play indefinitely.

    Args:
        source: `demo`, `demo-pond`, a video, an image, a directory of images, a capture device or a stream URL.
        rate: The frames per second of a source that has no timestamps.
        should_defer_open: Whether to defer opening a live source until iteration, so that the caller can retry.

    Attributes:
        name: `source` without secrets, for messages.
        is_live: Whether the source is a capture device or a network stream.
        rate: The frame rate of a video that the constructor opened, and otherwise the `rate` argument.
        scene: The simulated scene of a demo source, or `None`.

    Raises:
        AquaError: If the source does not exist or cannot be opened.
    """

    def __init__(self, source: str, rate: float, should_defer_open: bool = False) -> None:
        if is_device_index(source):
            source = f"/dev/video{source}"
        is_url = is_network_url(source)
        path = Path() if is_url else parse_local_path(source)
        self.name = redact_source(source)
        self.is_live = is_live_source(source)
        self.rate = rate
        self.scene: Dive | Pond | None = None
        self._video_source = source if is_url else str(path)
        self._unread_video: VideoReader | None = None
        self._play_source: Callable[[], _TimestampedImages]
        if source in _DEMO_SCENE_FACTORIES:
            self.scene = _DEMO_SCENE_FACTORIES[source]()
            self._play_source = partial(self._play_scene, self.scene)
        elif self.is_live and should_defer_open:
            self._play_source = self._play_video
        elif not is_url and not path.exists():
            raise AquaError(
                f"source '{self.name}' does not exist; "
                "expected demo, a video, an image, a directory, a device or a stream URL"
            )
        elif not self.is_live and path.is_dir():
            self._play_source = partial(self._play_image_files, _list_image_sequence(path))
        elif not self.is_live and is_image_file(path):
            self._play_source = partial(self._repeat_image, read_image(path))
        else:
            self._unread_video = VideoReader(self._video_source)
            self.is_live = self._unread_video.is_live
            self.rate = float(self._unread_video.rate)
            self._play_source = self._play_video

    def __iter__(self) -> _TimestampedImages:
        return self._play_source()

    def _play_scene(self, scene: Dive | Pond) -> _TimestampedImages:
        for index in itertools.count():
            time = index / self.rate
            yield time, scene.render_frame(time)

    def _repeat_image(self, image: np.ndarray) -> _TimestampedImages:
        for index in itertools.count():
            yield index / self.rate, image

    def _play_image_files(self, paths: list[Path]) -> _TimestampedImages:
        unreadable_count = 0
        bit_depth_converter = BitDepthConverter()
        for index, path in enumerate(paths):
            try:
                yield index / self.rate, read_image(path, bit_depth_converter=bit_depth_converter)
            except AquaError as error:
                _logger.warning("skipped an image: %s", error)
                unreadable_count += 1
        if unreadable_count == len(paths):
            raise AquaError(f"directory '{self.name}' contains no readable image")

    def _play_video(self) -> _TimestampedImages:
        """Play the video that the constructor opened, or reopen the source on later iterations."""
        video = self._unread_video or VideoReader(self._video_source)
        self._unread_video = None
        with video:
            yield from video


def _list_image_sequence(directory: Path) -> list[Path]:
    """Return the images below `directory`, and log the media files that are not played."""
    listing = list_media(directory)
    skip_reasons = list(listing.errors.values())
    skip_reasons += [f"'{path}' is a video, which must be given as the source itself" for path in listing.videos]
    if not listing.images:
        raise AquaError(": ".join([f"directory '{directory}' contains no images", *skip_reasons[:1]]))
    if skip_reasons:
        _logger.warning("skipped %d entries of '%s'; the first: %s", len(skip_reasons), directory, skip_reasons[0])
    return listing.images
