"""Converts animal positions from the fixed frame to longitude and latitude.

Planar vectors are complex numbers, x + iy or east + i north, so that a rotation is a multiplication.
"""

import bisect
import math

import numpy as np

from aqua_perception.survey.trajectory import Waypoint

_METERS_PER_DEGREE = 111_195.0  # of latitude

# The trajectory determines north only if it is long enough and agrees with its GPS fixes.
_MIN_WAYPOINT_COUNT = 3
_MIN_CORRELATION = 0.9
_MIN_STANDARD_DEVIATION_METERS = 1.0


class Georeferencer:
    """Aligns a trajectory with its GPS fixes. The receiver is assumed to be at the camera.

    Args:
        waypoints: In order of time. Those without a GPS fix are ignored.
        is_ned: Whether the fixed frame is north-east-down, whose y axis is mirrored when seen from above.
    """

    def __init__(self, waypoints: list[Waypoint], is_ned: bool) -> None:
        self._waypoints = [waypoint for waypoint in waypoints if math.isfinite(waypoint.longitude)]
        self._y_sign = -1 if is_ned else 1
        self._rotation = _estimate_rotation(self._waypoints, self._y_sign)

    def locate_point(self, x: float, y: float, time: float) -> tuple[float, float] | None:
        """Return (longitude, latitude) in degrees, or `None` if the trajectory does not determine north.

        Args:
            x: Metres in the fixed frame.
            y: Metres in the fixed frame.
            time: When the point was observed, in seconds. The waypoint at that time is the reference.
        """
        if self._rotation is None:
            return None
        index = bisect.bisect_left(self._waypoints, time, key=lambda waypoint: waypoint.time)
        reference = self._waypoints[min(index, len(self._waypoints) - 1)]
        local_offset = complex(x - reference.x, self._y_sign * (y - reference.y))
        offset_degrees = self._rotation * local_offset / _METERS_PER_DEGREE
        longitude = _wrap_longitude(reference.longitude + offset_degrees.real / np.cos(np.radians(reference.latitude)))
        latitude = reference.latitude + offset_degrees.imag
        return float(longitude), float(latitude)


def _estimate_rotation(waypoints: list[Waypoint], y_sign: int) -> complex | None:
    """Return the least-squares rotation from the fixed frame to east and north, as a unit complex number."""
    if len(waypoints) < _MIN_WAYPOINT_COUNT:
        return None
    _, x, y, longitudes, latitudes = np.array(waypoints).T
    east_degrees = _wrap_longitude(longitudes - longitudes[0]) * np.cos(np.radians(latitudes))
    local_points = x + 1j * y_sign * y
    local_points -= local_points.mean()
    gps_points = _METERS_PER_DEGREE * (east_degrees + 1j * latitudes)
    gps_points -= gps_points.mean()

    inner_product = np.vdot(local_points, gps_points)
    is_correlated = abs(inner_product) > _MIN_CORRELATION * np.linalg.norm(local_points) * np.linalg.norm(gps_points)
    is_long_enough = min(local_points.std(), gps_points.std()) > _MIN_STANDARD_DEVIATION_METERS
    if not (is_correlated and is_long_enough):
        return None
    return inner_product / abs(inner_product)


def _wrap_longitude(degrees: np.ndarray) -> np.ndarray:
    """Return the equivalent angle in [-180, 180)."""
    return (degrees + 180) % 360 - 180
