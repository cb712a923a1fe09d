"""The format of `state.json`."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from aqua_perception.core.detections import MAX_CLASSES, Detections
from aqua_perception.counting.alerts import Alert
from aqua_perception.counting.association import MAX_TRACKS
from aqua_perception.counting.counter import CounterState
from aqua_perception.storage.events import Event, remove_snapshot_prefix

_Uint32 = Annotated[int, Field(ge=0, lt=2**32)]
_ImageSide = Annotated[int, Field(gt=0, lt=2**32)]


class StoredTrack(BaseModel):
    """A confirmed track whose object is assumed to be present."""

    id: _Uint32
    class_id: str
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class StoredState(BaseModel):
    """A `CounterState`, the time at which it was saved, and the events that the webhook has not accepted."""

    model_config = ConfigDict(populate_by_name=True)

    format: Literal[1] = 1
    saved_at: FiniteFloat = 0  # Unix time
    totals: dict[str, _Uint32] = Field({}, max_length=MAX_CLASSES)
    alerts: list[Alert] = []
    tracks: list[StoredTrack] = Field([], alias="held", max_length=MAX_TRACKS)
    next_id: _Uint32 = 1
    undelivered: list[Event] = []
    image_size: tuple[_ImageSide, _ImageSide] | None = None
    regions_size: tuple[_ImageSide, _ImageSide] | None = None
    regions_checksum: int = 0

    @classmethod
    def from_counter_state(cls, state: CounterState, saved_at: float, undelivered: list[Event]) -> "StoredState":
        """Convert a counter's state."""
        rows = zip(state.tracks.get_track_ids(), state.tracks.names, state.tracks.boxes.tolist(), strict=True)
        return cls(
            saved_at=saved_at,
            totals=state.totals,
            alerts=state.alerts,
            tracks=[StoredTrack(id=track_id, class_id=class_name, box=box) for track_id, class_name, box in rows],
            next_id=state.next_id,
            undelivered=undelivered,
            image_size=state.image_size,
            regions_size=state.regions_size,
            regions_checksum=state.regions_checksum,
        )

    def to_counter_state(self) -> CounterState:
        """Return the state that a counter resumes from."""
        classes = tuple(dict.fromkeys(track.class_id for track in self.tracks))
        tracks = Detections(
            boxes=np.array([track.box for track in self.tracks]).reshape(-1, 4),
            scores=np.ones(len(self.tracks)),
            class_ids=np.array([classes.index(track.class_id) for track in self.tracks], int),
            classes=classes,
            track_ids=np.array([track.id for track in self.tracks], int),
        )
        # The messages are published again, and stored ones may contain an absolute path.
        alerts = [
            replace(alert, message=remove_snapshot_prefix(alert.message, alert.snapshot)) for alert in self.alerts
        ]
        return CounterState(
            self.totals, alerts, tracks, self.next_id, self.image_size, self.regions_size, self.regions_checksum
        )
