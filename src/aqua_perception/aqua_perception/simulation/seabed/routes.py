"""Routes of the simulated vehicle, as functions of time."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

import numpy as np

_CRUISE_SPEED = 0.22  # metres per second
_SURVEY_SPEED = 0.5  # metres per second
_LEG_LENGTH_METERS = 8.0
_LEG_SPACING_ALTITUDES = 0.8  # the camera's swath is about 1.3 altitudes wide
_HOVER_SECONDS = 30.0
_DISTURBANCE_SECONDS_PER_RADIAN = np.array((3.1, 1.3, 2.3, 1.9))  # sway, surge, yaw, heave


class VehicleState(NamedTuple):
    """The position and heading of a level vehicle in the fixed frame."""

    x: float  # metres east
    y: float  # metres north
    heading: float  # radians anticlockwise from north
    altitude: float  # metres above the seabed


VehicleRoute = Callable[[float], VehicleState]  # maps a time in seconds to the state


class Pattern(str, Enum):
    """The shape of a survey route."""

    straight = "straight"
    lawnmower = "lawnmower"
    hover = "hover"


def create_cruise_route(altitude: float) -> VehicleRoute:
    """Return an endless northward route with sway, yaw and heave, at a mean `altitude` in metres."""

    def get_state(time: float) -> VehicleState:
        return VehicleState(
            x=1.2 + 0.35 * np.sin(time / 6),
            y=_CRUISE_SPEED * time,
            heading=np.radians(7) * np.sin(time / 2.7),
            altitude=altitude * (1 + 0.05 * np.sin(time / 1.9)),
        )

    return get_state


def create_survey_route(pattern: Pattern, altitude: float, rng: np.random.Generator) -> tuple[VehicleRoute, float]:
    """Create a route that follows `pattern` with small sinusoidal disturbances.

    Args:
        pattern: The shape of the route.
        altitude: Mean height above the seabed, in metres.
        rng: Draws the phases of the disturbances.

    Returns:
        The route, and its duration in seconds.
    """
    turn_radius = _LEG_SPACING_ALTITUDES * altitude / 2
    phases = rng.uniform(0, 2 * np.pi, 4)

    def get_state(time: float) -> VehicleState:
        x, y, heading = _compute_nominal_pose(pattern, _SURVEY_SPEED * time, turn_radius)
        sway, surge, yaw, heave = np.sin(time / _DISTURBANCE_SECONDS_PER_RADIAN + phases)
        return VehicleState(x + 0.1 * sway, y + 0.05 * surge, heading + 0.1 * yaw, altitude * (1 + 0.04 * heave))

    duration_seconds = {
        Pattern.straight: 2 * _LEG_LENGTH_METERS / _SURVEY_SPEED,
        Pattern.lawnmower: (2 * _get_leg_and_turn_length(turn_radius) + _LEG_LENGTH_METERS) / _SURVEY_SPEED,
        Pattern.hover: _HOVER_SECONDS,
    }
    return get_state, duration_seconds[pattern]


def _get_leg_and_turn_length(turn_radius: float) -> float:
    return _LEG_LENGTH_METERS + np.pi * turn_radius


def _compute_nominal_pose(pattern: Pattern, distance: float, turn_radius: float) -> tuple[float, float, float]:
    """Return the undisturbed (x, y, heading) at `distance` metres along the route."""
    if pattern is Pattern.straight:
        return 0, distance, 0
    if pattern is Pattern.hover:
        return 0.6 * np.sin(distance), 0.4 * np.sin(0.7 * distance), 0

    # The legs run north and south alternately, and are joined by semicircles that advance eastwards.
    leg_index, leg_distance = divmod(distance, _get_leg_and_turn_length(turn_radius))
    turn_angle = max(0, leg_distance - _LEG_LENGTH_METERS) / turn_radius
    x = turn_radius * (2 * leg_index + 1 - np.cos(turn_angle))
    advance = min(leg_distance, _LEG_LENGTH_METERS) + turn_radius * np.sin(turn_angle)
    is_southbound = leg_index % 2 == 1
    if is_southbound:
        return x, _LEG_LENGTH_METERS - advance, turn_angle - np.pi
    return x, advance, -turn_angle
