"""The interface between the counter and its trackers."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from aqua_perception.core.detections import Detections
from aqua_perception.core.frame import Frame
from aqua_perception.counting.settings import CounterSettings
from aqua_perception.mapping.camera_view import CameraView


@dataclass(frozen=True)
class FrameContext:
    """What a tracker knows about a frame besides its detections."""

    time: float  # seconds; never decreases
    frame: Frame | None = None  # gives the camera's motion if there is no `view`
    view: CameraView | None = None
    is_image_valid: bool = True  # if false, a missing detection is no evidence of absence
    is_stream_live: bool = True  # if false, a repeated detection is no evidence of persistence


class Tracker(Protocol):
    """Assigns a stable id to each object. Ids start at 1 and are never reused."""

    next_id: int

    def update(self, detections: Detections, context: FrameContext, settings: CounterSettings) -> dict[int, int]:
        """Process one frame, and return the class index of each track that it confirmed, by track id."""

    def get_visible_tracks(self, classes: tuple[str, ...]) -> Detections:
        """Return the confirmed tracks that were detected recently."""

    def get_retained_tracks(self, classes: tuple[str, ...]) -> Detections:
        """Return the confirmed tracks whose objects are assumed to be present. These are saved for a restart."""

    def restore_tracks(self, tracks: Detections, elapsed_seconds: float) -> None:
        """Resume from what `get_retained_tracks` returned `elapsed_seconds` ago."""

    def rescale_tracks(self, factors: np.ndarray) -> None:
        """Adapt the tracks to images whose (width, height) has been multiplied by `factors`."""

    def rewind(self) -> None:
        """Drop the tracks that a restart of the stream invalidates."""
