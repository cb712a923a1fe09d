"""The file formats of the animal map: `.safetensors` to resume from, and CSV for people."""

import csv
import io
import json
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from aqua_perception.core.detections import MAX_CLASSES
from aqua_perception.errors import AquaError
from aqua_perception.mapping.animal_map import ANIMAL_DTYPE, MAX_ANIMALS, MapSnapshot
from aqua_perception.mapping.coverage import TILE_CELLS, Tiles
from aqua_perception.utils.csv_escape import escape_csv_text

_METADATA_KEY = "aqua_perception_map"
_MAX_FILE_BYTES = 256 << 20
_TENSOR_NAMES = {field: field for field in ANIMAL_DTYPE.names or ()} | {"distance_travelled": "way"}


class CorruptMapError(AquaError):
    """The file is not a valid map."""


class _MapMetadata(BaseModel):
    format: Literal[1] = 1
    fixed_frame: str
    classes: tuple[str, ...] = Field(max_length=MAX_CLASSES)
    way: float = Field(ge=0, lt=1e12)  # the distance travelled


def encode_map(snapshot: MapSnapshot) -> bytes:
    """Return the content of a map file."""
    tensors = {name: np.ascontiguousarray(snapshot.animals[field]) for field, name in _TENSOR_NAMES.items()}
    packed_tiles = [np.packbits(tile) for tile in snapshot.tiles.values()]
    tensors["tile_keys"] = np.array(list(snapshot.tiles), np.int64).reshape(-1, 2)
    tensors["tiles"] = np.array(packed_tiles, np.uint8).reshape(-1, TILE_CELLS**2 // 8)
    metadata = _MapMetadata(fixed_frame=snapshot.fixed_frame, classes=snapshot.classes, way=snapshot.distance_travelled)
    return save(tensors, {_METADATA_KEY: metadata.model_dump_json()})


def encode_map_csv(snapshot: MapSnapshot) -> bytes:
    """Return a UTF-8 table with one row per animal. Lengths are in metres."""
    animals = snapshot.animals
    class_names = [escape_csv_text(name) for name in snapshot.classes]
    horizontal_errors = np.sqrt(animals["covariance"][:, 0, 0] + animals["covariance"][:, 1, 1])
    measurements = np.column_stack((animals["position"], horizontal_errors, animals["size"], animals["score"]))
    rows = zip(animals["id"].tolist(), animals["class_id"].tolist(), measurements.round(3).tolist(), strict=True)

    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(("id", "class", "x", "y", "z", "error", "size", "score"))
    for animal_id, class_id, values in rows:
        writer.writerow((animal_id, class_names[class_id], *values))
    return text.getvalue().encode()


def read_map(path: Path) -> MapSnapshot:
    """Read and validate a map file.

    Raises:
        CorruptMapError: If the file is invalid.
        AquaError: If it has a later format.
    """
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise CorruptMapError(f"it is larger than the limit of {_MAX_FILE_BYTES >> 20} MiB")
    try:
        with safe_open(path, "np") as file:
            fields = json.loads((file.metadata() or {})[_METADATA_KEY])
            if fields["format"] > 1:
                raise AquaError(f"'{path}' was written by a later release; upgrade, or move it away")
            metadata = _MapMetadata.model_validate(fields)
            animals = _read_animals(file)
            tiles = _read_tiles(file)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise CorruptMapError(f"{type(error).__name__}: {str(error)[:200]}") from error
    if not np.isin(animals["class_id"], range(len(metadata.classes))).all():
        raise CorruptMapError("a class_id is out of range")
    if len(np.unique(animals["id"])) < len(animals):
        raise CorruptMapError("an id is not unique")
    return MapSnapshot(metadata.fixed_frame, metadata.classes, metadata.way, animals, tiles)


def _read_animals(file: Any) -> np.ndarray:
    animals = np.zeros(min(len(file.get_tensor("id")), MAX_ANIMALS), ANIMAL_DTYPE)
    for field, name in _TENSOR_NAMES.items():
        animals[field] = np.asarray_chkfinite(file.get_tensor(name))
    return animals


def _read_tiles(file: Any) -> Tiles:
    cells = np.unpackbits(file.get_tensor("tiles")).reshape(-1, TILE_CELLS, TILE_CELLS).view(bool)
    return {(x, y): tile for (x, y), tile in zip(file.get_tensor("tile_keys").tolist(), cells, strict=True)}
