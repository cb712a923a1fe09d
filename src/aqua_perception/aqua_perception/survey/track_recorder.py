"""Records each confirmed track as a counted animal, and each of its observations as a CSV row."""

import csv
from fractions import Fraction
from typing import TextIO

import numpy as np

from aqua_perception.core.box_ops import clip_boxes, compute_iou_matrix
from aqua_perception.core.detections import Detections
from aqua_perception.core.image_ops import Size
from aqua_perception.survey.formatting import format_duration
from aqua_perception.survey.readers import FrameRecord
from aqua_perception.survey.report_images import crop_with_context, encode_base64_jpeg
from aqua_perception.survey.results import CountedAnimal
from aqua_perception.utils.csv_escape import escape_csv_text

_MIN_DETECTION_IOU = 0.5  # a track that overlaps no detection by more is only predicted
_BORDER_MARGIN_PIXELS = 2  # a box this near the image border is truncated
_TRUNCATED_WEIGHT = 0.3
_PREDICTED_WEIGHT = 0.01
_MIN_IMPROVEMENT_RATIO = 1.08  # by which an observation must beat the best one to justify encoding a new crop

_VIAME_HEADER = (
    "# 1: Detection or Track-id",
    "2: Video or Image Identifier",
    "3: Unique Frame Identifier",
    "4-7: Img-bbox(TL_x",
    "TL_y",
    "BR_x",
    "BR_y)",
    "8: Detection or Length Confidence",
    "9: Target Length (0 or -1 if invalid)",
    "10-11+: Repeated Species",
    "Confidence Pairs or Attributes",
)
_VIAME_UNKNOWN_LENGTH = -1


class TrackRecorder:
    """Keeps the best observation of each track. Its memory grows with the number of tracks, not of frames.

    Args:
        animals: The list to which an entry is appended for each new track.
        tracks_file: Receives a row of VIAME CSV for each track in each frame in which it is detected.
        frame_rate: Frames per second, by which DIVE and VIAME convert the rows' frame indices to times.
    """

    def __init__(self, animals: list[CountedAnimal], tracks_file: TextIO, frame_rate: Fraction) -> None:
        self._animals = animals
        self._animals_by_track_id: dict[int, CountedAnimal] = {}
        self._best_weighted_scores: dict[int, float] = {}
        self._csv_writer = csv.writer(tracks_file)
        self._csv_writer.writerow(_VIAME_HEADER)
        self._csv_writer.writerow(("# metadata", f"fps: {float(frame_rate):.10g}"))

    def add_frame(self, record: FrameRecord, detections: Detections, tracks: Detections) -> None:
        """Record the confirmed `tracks` that are in view, given the frame's `detections`."""
        if tracks.track_ids is None or not len(tracks):
            return
        boxes = clip_boxes(tracks.boxes, record.frame.size)
        detected_mask = compute_iou_matrix(boxes, detections.boxes).max(axis=1, initial=0) > _MIN_DETECTION_IOU
        weighted_scores = tracks.scores * _compute_observation_weights(boxes, detected_mask, record.frame.size)
        observations = zip(
            tracks.track_ids.tolist(),
            tracks.names,
            boxes.round(1).tolist(),
            tracks.scores.tolist(),
            weighted_scores.tolist(),
            detected_mask,
            strict=True,
        )
        for track_id, class_name, box, score, weighted_score, is_detected in observations:
            is_new = track_id not in self._animals_by_track_id
            if is_new:
                self._add_animal(track_id, class_name, record.time)
            animal = self._animals_by_track_id[track_id]
            if is_new or weighted_score > _MIN_IMPROVEMENT_RATIO * self._best_weighted_scores[track_id]:
                self._best_weighted_scores[track_id] = weighted_score
                _store_best_observation(animal, record, box, score)
            if is_detected:
                animal.last_time = record.time
                self._write_row(record, track_id, class_name, box, score)

    def _add_animal(self, track_id: int, class_name: str, time: float) -> None:
        animal = CountedAnimal(track_id=track_id, class_name=class_name, first_time=time, last_time=time)
        self._animals.append(animal)
        self._animals_by_track_id[track_id] = animal

    def _write_row(self, record: FrameRecord, track_id: int, class_name: str, box: list[float], score: float) -> None:
        frame_name = escape_csv_text(record.file_name) or format_duration(record.time, decimal_places=6)
        score = round(score, 3)
        detection_columns = (track_id, frame_name, record.frame_index, *box, score, _VIAME_UNKNOWN_LENGTH)
        self._csv_writer.writerow((*detection_columns, escape_csv_text(class_name), score))


def _compute_observation_weights(boxes: np.ndarray, detected_mask: np.ndarray, image_size: Size) -> np.ndarray:
    """Return weights (N,) that favour detected, fully visible animals when the best observation is chosen."""
    inner_bottom_right = np.subtract(image_size, _BORDER_MARGIN_PIXELS)
    inside_mask = ((boxes[:, :2] > _BORDER_MARGIN_PIXELS) & (boxes[:, 2:] < inner_bottom_right)).all(axis=1)
    visibility_weights = np.where(inside_mask, 1, _TRUNCATED_WEIGHT)
    return np.where(detected_mask, visibility_weights, _PREDICTED_WEIGHT)


def _store_best_observation(animal: CountedAnimal, record: FrameRecord, box: list[float], score: float) -> None:
    animal.frame_index = record.frame_index
    animal.time = record.time
    animal.bag_time = record.bag_time
    animal.file_name = record.file_name
    animal.box = tuple(box)
    animal.score = score
    animal.crop_jpeg = encode_base64_jpeg(crop_with_context(record.frame, np.array(box)))
    if record.gps_fix is not None:
        animal.gps_fix = tuple(record.gps_fix)
        animal.gps_fix_subject = "camera"
