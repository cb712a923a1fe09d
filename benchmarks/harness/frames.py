"""The input frames of the speed benchmarks, and the detector's latency on them."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from aqua_perception.core.image_ops import Size
from aqua_perception.detection.detector import Detector
from aqua_perception.pipeline.playback import Playback
from aqua_perception.restoration.restorer import Restorer
from aqua_perception.utils.timing import measure_median_ms

FRAME_RATE = 30
FRAME_SIZES = {"480p": (854, 480), "720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160)}


def load_images(source: str, size: Size, image_count: int = 20) -> list[np.ndarray]:
    """Return the first BGR images of a `Playback` source, resized to `size` (width, height)."""
    frames = itertools.islice(Playback(source, FRAME_RATE), image_count)
    return [cv2.resize(image, size) for _, image in frames]


def write_jpegs(directory: Path, images: Sequence[np.ndarray], file_count: int) -> None:
    """Create `directory` with `file_count` JPEG files that cycle through `images`."""
    directory.mkdir()
    jpegs = [cv2.imencode(".jpg", image)[1].tobytes() for image in images]
    for index in range(file_count):
        (directory / f"{index:05d}.jpg").write_bytes(jpegs[index % len(jpegs)])


def measure_detection_ms(detector: Detector, images: Sequence[np.ndarray]) -> float:
    """Return the median time to detect in one of `images`, which are played in a loop."""
    return measure_median_ms(lambda index: detector(images[index % len(images)]))


def measure_restored_detection_ms(detector: Detector, images: Sequence[np.ndarray]) -> float:
    """Return the median time to restore one of `images` as a video frame and to detect in it."""
    restorer = Restorer()
    return measure_median_ms(lambda index: detector(restorer(images[index % len(images)], index / FRAME_RATE)))
