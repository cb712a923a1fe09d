"""Dated copies of a run's results, which later runs never replace."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from aqua_perception.core.counts import Count
from aqua_perception.mapping.animal_map import MapSnapshot
from aqua_perception.storage.durable_writes import replace_file
from aqua_perception.storage.map_file import encode_map, encode_map_csv
from aqua_perception.storage.paths import format_file_timestamp
from aqua_perception.utils.csv_escape import escape_csv_text


def export_map(camera_directory: Path, snapshot: MapSnapshot) -> Path:
    """Write a map file and its CSV to `maps/`, and return the CSV's path."""
    csv_path = camera_directory / "maps" / f"{format_file_timestamp()}.csv"
    replace_file(csv_path.with_suffix(".safetensors"), encode_map(snapshot))
    replace_file(csv_path, encode_map_csv(snapshot))
    return csv_path


def export_totals(camera_directory: Path, counts: Mapping[str, Count]) -> Path:
    """Write the total of each class to a CSV in `totals/`, and return its path."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(("class", "total"))
    writer.writerows((escape_csv_text(class_name), count.total) for class_name, count in counts.items())
    path = camera_directory / "totals" / f"{format_file_timestamp()}.csv"
    replace_file(path, text.getvalue().encode())
    return path
