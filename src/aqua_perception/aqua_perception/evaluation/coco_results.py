"""A detector's results as a COCO data set, which labelling tools import."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from aqua_perception.core.box_ops import xyxy_to_xywh
from aqua_perception.core.detections import Detections
from aqua_perception.core.frame import Frame
from aqua_perception.datasets.coco import CocoImageRecord, build_coco_tables
from aqua_perception.detection.detector import Detector
from aqua_perception.errors import AquaError
from aqua_perception.utils.files import require_writable_output

_DESCRIPTION = "Model-labelled by aqua detect"
_FILE_PREFIX = json.dumps({"info": {"description": _DESCRIPTION}}).removesuffix("}}").encode()
_PIXEL_DECIMALS = 2
_SCORE_DECIMALS = 5

CocoFrame = tuple[dict[str, Any], Frame]  # the fields that identify a COCO image, such as `file_name`, and its frame


def build_coco_results(frames: Iterable[CocoFrame], detector: Detector) -> dict[str, Any]:
    """Run `detector` on each frame, and return COCO's `info`, `images`, `categories` and `annotations`."""
    records = (_build_image_record(image_fields, frame, detector(frame)) for image_fields, frame in frames)
    initial_confidence = detector.confidence
    tables = build_coco_tables(detector.info.classes, records)
    confidence = min(initial_confidence, detector.confidence)  # images and videos have different thresholds
    return {"info": {"description": _DESCRIPTION, "model": detector.path.stem, "confidence": confidence}, **tables}


def serialize_coco_results(coco: dict[str, Any]) -> bytes:
    """Return the output of `build_coco_results` as JSON, with `info.sha256`: the checksum of the bytes after it."""
    remainder = json.dumps(coco).encode().removeprefix(_FILE_PREFIX)
    return _FILE_PREFIX + _format_checksum_field(remainder) + remainder


def require_replaceable_results(path: Path) -> None:
    """Raise `AquaError` unless `path` is new, empty, or an unedited output of `serialize_coco_results`."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_FILE_PREFIX)) == _FILE_PREFIX:
                checksum_field = file.read(len(_format_checksum_field(b"")))
                if checksum_field == _format_checksum_field(file.read()):
                    return
                raise AquaError(f"'{path}' may have been edited since it was written; --overwrite replaces it")
    require_writable_output(path, overwrite=False)


def _format_checksum_field(content: bytes) -> bytes:
    return f', "sha256": "{hashlib.sha256(content).hexdigest()}"'.encode()


def _build_image_record(image_fields: dict[str, Any], frame: Frame, detections: Detections) -> CocoImageRecord:
    width, height = frame.size
    boxes = xyxy_to_xywh(detections.boxes.round(_PIXEL_DECIMALS)).round(_PIXEL_DECIMALS).tolist()
    annotations = [
        {
            "bbox": xywh,
            "area": round(xywh[2] * xywh[3], _PIXEL_DECIMALS),
            "iscrowd": 0,
            "score": round(score, _SCORE_DECIMALS),
        }
        for xywh, score in zip(boxes, detections.scores.tolist(), strict=True)
    ]
    return {**image_fields, "width": width, "height": height}, detections.class_ids.tolist(), annotations
