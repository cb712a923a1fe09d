"""Conversion of EXIF GPS tags to a position."""

from collections.abc import Mapping
from typing import Any

from PIL.ExifTags import GPS

_VOID_STATUS = "V"  # the receiver had no fix, so the coordinates are left over from an earlier one
_WGS84_YEAR = "84"  # in every spelling of the datum, such as WGS-84 and WGS 1984
_LONGITUDE_SIGNS = {"E": 1, "W": -1}
_LATITUDE_SIGNS = {"N": 1, "S": -1}


def parse_gps_position(gps_tags: Mapping[int, Any]) -> tuple[float, float] | None:
    """Return the WGS 84 (longitude, latitude) in degrees, or `None` if any field is missing, invalid or ambiguous."""
    datum = _get_text(gps_tags, GPS.GPSMapDatum)
    if _get_text(gps_tags, GPS.GPSStatus) == _VOID_STATUS or (datum and _WGS84_YEAR not in datum):
        return None
    try:
        longitude_sign = _LONGITUDE_SIGNS[_get_text(gps_tags, GPS.GPSLongitudeRef)]
        latitude_sign = _LATITUDE_SIGNS[_get_text(gps_tags, GPS.GPSLatitudeRef)]
        longitude = _convert_to_degrees(gps_tags[GPS.GPSLongitude])
        latitude = _convert_to_degrees(gps_tags[GPS.GPSLatitude])
    except (KeyError, TypeError, ValueError):
        return None
    is_unset = longitude == 0 and latitude == 0
    if is_unset or longitude > 180 or latitude > 90:
        return None
    return longitude_sign * longitude, latitude_sign * latitude


def _get_text(gps_tags: Mapping[int, Any], tag: int) -> str:
    value = gps_tags.get(tag, "")
    text = value.decode("latin-1") if isinstance(value, bytes) else str(value)
    return text.strip("\0 ").upper()


def _convert_to_degrees(components: object) -> float:
    """Sum (degrees, minutes, seconds). Raises `ValueError` unless only the last non-zero one has a fraction."""
    if not isinstance(components, tuple):
        raise ValueError(f"expected degrees, minutes and seconds, not {components!r}")
    degrees, minutes, seconds = map(float, components)
    is_in_range = degrees >= 0 and 0 <= minutes <= 60 and 0 <= seconds <= 60  # rounding can give exactly 60
    has_two_fractions = (degrees % 1 and minutes + seconds) or (minutes % 1 and seconds)
    if not is_in_range or has_two_fractions:
        raise ValueError(f"invalid degrees, minutes and seconds: {components!r}")
    return degrees + minutes / 60 + seconds / 3600
