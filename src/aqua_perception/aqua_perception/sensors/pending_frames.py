"""Delays frames until the transforms for their stamps have arrived."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from aqua_perception.core.image_ops import Size
from aqua_perception.counting.settings import LocalizationSettings
from aqua_perception.mapping.camera_view import CameraView
from aqua_perception.sensors.localization_error import LocalizationError, TransformPendingError
from aqua_perception.sensors.localizer import Localizer

SENSOR_TIMEOUT_SECONDS = 0.5
_MAX_PENDING_FRAMES = 60  # bounds the queue if the current time does not advance

Payload = TypeVar("Payload")


@dataclass
class PendingFrame(Generic[Payload]):
    """A frame in the queue. `view` or `error` is set when it leaves."""

    payload: Payload
    frame_id: str
    stamp: float  # 0 if the image is unstamped
    arrival_time: float  # on the clock that `pop_ready_frames` receives
    image_size: Size | None = None
    view: CameraView | None = None
    error: LocalizationError | None = None


class PendingFrameQueue(Generic[Payload]):
    """Localizes frames in their order of arrival. Not thread-safe.

    Args:
        localizer: The sensor buffers, which the caller fills. If None, frames pass through at once.
        wait_for_all_sensors: Delay each stamped frame by the full timeout, so that the nearest readings are used even
            if they come after it. A live node minimizes latency instead, and waits only for a pending transform.
    """

    def __init__(self, localizer: Localizer | None, wait_for_all_sensors: bool = False) -> None:
        self._localizer = localizer
        self._wait_for_all_sensors = wait_for_all_sensors
        self._frames: deque[PendingFrame[Payload]] = deque()

    def add_frame(self, frame: PendingFrame[Payload]) -> None:
        """Append a frame to the queue."""
        self._frames.append(frame)

    def pop_ready_frames(self, current_time: float, settings: LocalizationSettings) -> Iterator[PendingFrame[Payload]]:
        """Yield the frames that are localized or have timed out at `current_time` seconds; inf flushes the queue."""
        while self._frames:
            if self._localizer is None:
                yield self._frames.popleft()
                continue
            frame = self._frames[0]
            is_full = len(self._frames) > _MAX_PENDING_FRAMES
            can_wait = current_time - frame.arrival_time < SENSOR_TIMEOUT_SECONDS and not is_full
            if can_wait and self._wait_for_all_sensors and frame.stamp:
                return
            try:
                frame.view = self._localizer.locate_camera(
                    frame.frame_id, frame.stamp, frame.image_size, settings, frame.arrival_time
                )
            except LocalizationError as error:
                if can_wait and isinstance(error, TransformPendingError):
                    return
                frame.error = error
            yield self._frames.popleft()
