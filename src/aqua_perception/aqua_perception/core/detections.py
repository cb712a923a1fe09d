"""The array-backed detections type that all pipeline stages share."""

from dataclasses import dataclass

import numpy as np

MAX_DETECTIONS = 1000  # per frame
MAX_CLASSES = 1000


@dataclass(frozen=True)
class Detections:
    """The objects detected in one frame, one per row.

    Attributes:
        boxes: Boxes (N, 4) as left, top, right, bottom, in pixels of the full-resolution image.
        scores: Confidence scores (N,), from 0 to 1.
        class_ids: Integer indices (N,) into `classes`.
        classes: The names of all classes that the model can detect.
        track_ids: Integer track ids (N,), or `None` if the detections are not tracked.

    Example:
        >>> detections = Detections(
        ...     boxes=np.array([[10.0, 20.0, 50.0, 60.0], [70.0, 20.0, 90.0, 45.0]]),
        ...     scores=np.array([0.9, 0.4]),
        ...     class_ids=np.array([1, 0]),
        ...     classes=("scallop", "starfish"),
        ... )
        >>> len(detections), detections.names
        (2, ['starfish', 'scallop'])
        >>> detections[detections.scores > 0.5].boxes.tolist()
        [[10.0, 20.0, 50.0, 60.0]]
    """

    boxes: np.ndarray
    scores: np.ndarray
    class_ids: np.ndarray
    classes: tuple[str, ...]
    track_ids: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: np.ndarray | slice | int) -> "Detections":
        """Return the detections that `rows` selects: a bool mask (N,), an array of indices, a slice or one index."""
        if isinstance(rows, int | np.integer):
            rows = np.array([rows])
        track_ids = None if self.track_ids is None else self.track_ids[rows]
        return Detections(self.boxes[rows], self.scores[rows], self.class_ids[rows], self.classes, track_ids)

    @property
    def names(self) -> list[str]:
        """The class name of each detection."""
        return [self.classes[class_id] for class_id in self.class_ids.tolist()]

    def get_track_ids(self) -> list[int]:
        """Return `track_ids` as a list. Raises `ValueError` if the detections are not tracked."""
        if self.track_ids is None:
            raise ValueError("the detections have no track_ids")
        return self.track_ids.tolist()
