"""Writes the counted animals as CSV and GeoJSON."""

import csv
import json
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from aqua_perception.survey.results import CountedAnimal, RecordingResult
from aqua_perception.utils.csv_escape import escape_csv_text

_BOX_COLUMNS = ("left", "top", "right", "bottom")
_POSITION_COLUMNS = ("x", "y", "z")
_COLUMNS = (
    "id",
    "recording",
    "class",
    "score",
    "time",
    "first_time",
    "last_time",
    "utc",
    "frame",
    "picture",
    *_BOX_COLUMNS,
    *_POSITION_COLUMNS,
    "size",
    "longitude",
    "latitude",
    "fix_of",
)

# A bag time outside the years 2001 to 2096 comes from a simulator or an unset clock, and is not a date.
_MIN_UNIX_TIME = 1_000_000_000
_MAX_UNIX_TIME = 4_000_000_000


def write_animal_table(path: Path, results: Iterable[RecordingResult], has_model_column: bool) -> None:
    """Write a CSV row for each animal. The file starts with a byte-order mark, so spreadsheets read it as UTF-8."""
    columns = (*_COLUMNS, "model") if has_model_column else _COLUMNS
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        for row in _generate_rows(results):
            writer.writerow(
                {column: escape_csv_text(value) if isinstance(value, str) else value for column, value in row.items()}
            )


def write_geojson(path: Path, results: Iterable[RecordingResult]) -> None:
    """Write a point for each animal that has a GPS fix, with the other columns of the table as its properties."""
    features = []
    for row in _generate_rows(results):
        if "latitude" in row:
            geometry = {"type": "Point", "coordinates": (row.pop("longitude"), row.pop("latitude"))}
            features.append({"type": "Feature", "geometry": geometry, "properties": row})
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False), "utf-8")


def _generate_rows(results: Iterable[RecordingResult]) -> Iterator[dict[str, Any]]:
    for result in results:
        for animal in result.animals:
            yield _build_row(animal, result)


def _build_row(animal: CountedAnimal, result: RecordingResult) -> dict[str, Any]:
    """Return an animal's values by column. Times, positions and coordinates are omitted where they are unknown."""
    row: dict[str, Any] = {
        "id": animal.track_id,
        "recording": result.name,
        "class": animal.class_name,
        "score": round(animal.score, 3),
        "frame": animal.frame_index,
        "picture": animal.file_name,
        "size": animal.size,
    }
    if not result.is_photo_set:
        row["time"] = round(animal.time, 3)
        row["first_time"] = round(animal.first_time, 3)
        row["last_time"] = round(animal.last_time, 3)
    if _MIN_UNIX_TIME <= animal.bag_time < _MAX_UNIX_TIME:
        row["utc"] = datetime.fromtimestamp(animal.bag_time, timezone.utc).isoformat(timespec="milliseconds")
    row.update(zip(_BOX_COLUMNS, animal.box, strict=True))
    if animal.position:
        row.update(zip(_POSITION_COLUMNS, animal.position, strict=True))
    if animal.gps_fix:
        longitude, latitude = animal.gps_fix
        row["longitude"] = round(longitude, 8)
        row["latitude"] = round(latitude, 8)
    row["fix_of"] = animal.gps_fix_subject
    if result.model_label:
        row["model"] = result.model_label
    return row
