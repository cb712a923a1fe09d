"""The camera's trajectory through a recording."""

import math
from typing import NamedTuple

import numpy as np

from aqua_perception.survey.readers import FrameRecord, GpsFix

_MIN_WAYPOINT_SPACING_METERS = 0.1
_MISSING_FIX = GpsFix(math.nan, math.nan)


class Waypoint(NamedTuple):
    """A camera position."""

    time: float  # seconds from the start of the recording
    x: float  # metres in the fixed frame
    y: float
    longitude: float  # degrees; NaN without a GPS fix
    latitude: float


class CameraTrajectory:
    """Collects waypoints from the frames that have a view."""

    def __init__(self) -> None:
        self.waypoints: list[Waypoint] = []

    def add_frame(self, record: FrameRecord) -> None:
        """Add a waypoint if the frame has a view and the camera has moved far enough from the last one."""
        if record.view is None:
            return
        x, y = record.view.position[:2].tolist()
        if self.waypoints:
            previous = self.waypoints[-1]
            if np.hypot(x - previous.x, y - previous.y) <= _MIN_WAYPOINT_SPACING_METERS:
                return
        longitude, latitude = record.gps_fix or _MISSING_FIX
        self.waypoints.append(Waypoint(record.time, x, y, longitude, latitude))
