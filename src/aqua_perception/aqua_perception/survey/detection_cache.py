"""Stores each frame's detections, so that a resumed survey does not compute them again."""

import json
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from aqua_perception.core.detections import Detections
from aqua_perception.detection.detector import Detector
from aqua_perception.survey.readers import FrameRecord

_COLUMN_COUNT = 6  # left, top, right, bottom, score, class id


class DetectionCache:
    """Replays the cached detections of a recording, then runs the detector and appends to the cache.

    Args:
        file: Opened in mode `a+b`. It has one JSON line for each frame, in order: `[frame index, rows]`.
        detector: Runs on every frame from the first one that has no valid line.
    """

    def __init__(self, file: BinaryIO, detector: Detector) -> None:
        self._file = file
        self._detector = detector
        self._is_replaying = True
        file.seek(0)

    def detect_batch(self, records: Sequence[FrameRecord]) -> list[Detections]:
        """Return the detections for the next frames of the recording."""
        cached_detections = self._replay_frames(records)
        uncached_records = records[len(cached_detections) :]
        new_detections = self._detector.batch([record.frame for record in uncached_records])
        for record, detections in zip(uncached_records, new_detections, strict=True):
            self._write_line(record.frame_index, detections)
        self._file.flush()
        return cached_detections + new_detections

    def _replay_frames(self, records: Sequence[FrameRecord]) -> list[Detections]:
        """Return the detections of the leading `records` that are cached. The first miss truncates the file."""
        cached_detections: list[Detections] = []
        for record in records:
            if not self._is_replaying:
                break
            line_offset = self._file.tell()
            detections = self._read_line(record.frame_index)
            if detections is None:
                self._is_replaying = False
                self._file.truncate(line_offset)
            else:
                cached_detections.append(detections)
        return cached_detections

    def _read_line(self, expected_frame_index: int) -> Detections | None:
        """Return `None` at the end of the file, or for a line that is invalid or belongs to another frame."""
        line = self._file.readline()
        try:
            frame_index, rows = json.loads(line)
            table = np.array(rows, float).reshape(-1, _COLUMN_COUNT)
        except (TypeError, ValueError):
            return None
        if frame_index != expected_frame_index or not line.endswith(b"\n"):
            return None
        scores = table[:, 4].astype(np.float32)
        class_ids = table[:, 5].astype(int)
        return Detections(table[:, :4], scores, class_ids, self._detector.info.classes)

    def _write_line(self, frame_index: int, detections: Detections) -> None:
        rows = np.column_stack((detections.boxes, detections.scores, detections.class_ids)).tolist()
        self._file.write(json.dumps((frame_index, rows)).encode() + b"\n")
