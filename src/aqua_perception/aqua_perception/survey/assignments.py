"""Parses the values of `--set`."""

from collections.abc import Iterable
from typing import Any

import yaml

from aqua_perception.errors import AquaError, get_first_line

_POLYGON_SETTINGS = ("masks", "ponds")


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Return the counter's parameters from `NAME=VALUE` strings. `CounterSettings` converts and validates them.

    Polygons accumulate. One is written `masks.aerator=X,Y,X,Y,X,Y`, with any brackets, and several as a YAML mapping:
    `masks={aerator: [[X, Y], ...]}`.

    Raises:
        AquaError: If an assignment has no `=`, or a polygon has no name.

    Example:
        >>> parse_assignments(["dwell=5", "ponds.No. 1=0,0,9,0,9,9"])
        {'dwell': '5', 'ponds': {'No. 1': '0,0,9,0,9,9'}}
    """
    values: dict[str, Any] = {}
    for assignment in assignments:
        name, separator, value = (part.strip() for part in assignment.partition("="))
        if not separator:
            raise AquaError(f"--set '{assignment}' has no value; expected NAME=VALUE")
        name = name.removesuffix(":")  # NAME:=VALUE, as in ROS arguments
        setting_name, _, polygon_name = name.partition(".")
        if setting_name in _POLYGON_SETTINGS:
            polygons = {polygon_name: value} if polygon_name else _parse_polygons(setting_name, value)
            values.setdefault(setting_name, {}).update(polygons)
        else:
            values[name] = value
    return values


def _parse_polygons(setting_name: str, text: str) -> dict[str, Any]:
    try:
        polygons = yaml.load(text, yaml.BaseLoader)  # every scalar stays a string, such as a pond named `no`
    except (yaml.YAMLError, RecursionError) as error:
        raise AquaError(f"--set {setting_name} is not valid YAML: {get_first_line(error)}") from error
    if not isinstance(polygons, dict):
        raise AquaError(f"--set {setting_name} needs a name for each polygon: {setting_name}.NAME=X,Y,X,Y,X,Y")
    return polygons
