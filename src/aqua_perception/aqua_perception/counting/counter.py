"""Turns each frame's detections into tracks, counts and alerts."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aqua_perception.core.box_ops import get_box_centers
from aqua_perception.core.counts import Count
from aqua_perception.core.detections import MAX_CLASSES, Detections
from aqua_perception.core.frame import Frame
from aqua_perception.core.image_ops import Size
from aqua_perception.counting.alerts import Alert, AlertManager
from aqua_perception.counting.fixed_camera_tracker import FixedCameraTracker
from aqua_perception.counting.moving_camera_tracker import MovingCameraTracker
from aqua_perception.counting.regions import Regions
from aqua_perception.counting.rule_evaluator import RuleEvaluator
from aqua_perception.counting.settings import BUILT_IN_RULES, DEFAULT_FIXED_FRAME, AlertRule, CounterSettings
from aqua_perception.counting.tracker import FrameContext, Tracker
from aqua_perception.errors import AquaError
from aqua_perception.mapping.animal_map import AnimalMap, MapSnapshot
from aqua_perception.mapping.camera_view import CameraView
from aqua_perception.mapping.coverage import MIN_DENSITY_AREA


@dataclass(frozen=True)
class CountResult:
    """The counter's output for one frame."""

    tracks: Detections  # the confirmed tracks in view, with `track_ids`
    counts: Mapping[str, Count]  # by class name
    alerts: list[Alert]  # the alerts that this frame raised or cleared


@dataclass(frozen=True)
class CounterState:
    """What a counter needs to resume after a restart, apart from its map."""

    totals: dict[str, int]
    alerts: list[Alert]  # the active ones
    tracks: Detections
    next_id: int
    image_size: Size | None = None  # in which `tracks` are measured
    regions_size: Size | None = None  # in which the polygons are measured
    regions_checksum: int = 0  # of the polygons


class Counter:
    """Counts the objects that one camera's detections show, from any detector. Not thread-safe.

    Args:
        settings: All parameters. Default: those of the `counter` node, without alert rules.
        **options: Fields of `CounterSettings`, as an alternative to `settings`.

    Example:
        >>> counter = Counter(confirm_frames=3)
        >>> boxes = np.array([[10.0, 10.0, 50.0, 50.0]])
        >>> detections = Detections(boxes, scores=np.array([0.9]), class_ids=np.array([0]), classes=("starfish",))
        >>> for frame_index in range(5):
        ...     result = counter.update(detections, time=frame_index / 10)
        >>> result.counts
        {'starfish': Count(visible=1, total=1)}
    """

    def __init__(self, settings: CounterSettings | None = None, **options: Any) -> None:
        if settings and options:
            raise TypeError(f"pass either settings or keyword options ({', '.join(options)}), not both")
        self._settings = settings or CounterSettings.validate_values(**options)
        self.alert_manager = AlertManager()
        self.fixed_frame = self._settings.fixed_frame  # the map's frame; a view or a saved map may name another
        self.regions = Regions(self._settings.ponds, self._settings.masks)
        self._counts: dict[str, Count] = {}
        self._evaluators: dict[str, RuleEvaluator] = {}
        self._image_size: Size | None = None
        self._has_pose = False
        self._animal_map = AnimalMap()
        self._tracker: Tracker
        if self._settings.fixed_camera:
            self._tracker = FixedCameraTracker(self.regions)
        else:
            self._tracker = MovingCameraTracker(self._animal_map)

    @property
    def settings(self) -> CounterSettings:
        """The current parameters."""
        return self._settings

    @property
    def counts(self) -> Mapping[str, Count]:
        """The latest counts, by class name. Later updates do not modify the returned mapping."""
        return self._counts

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, in the order of the class indices of tracks and of the map."""
        return tuple(self._counts)

    @property
    def total(self) -> int:
        """The sum of the totals of all classes."""
        return sum(count.total for count in self._counts.values())

    @property
    def animal_map(self) -> AnimalMap:
        """The map, for queries. It stays empty unless `update` receives views."""
        return self._animal_map

    def update(
        self,
        detections: Detections,
        time: float,
        *,
        frame: Frame | None = None,
        view: CameraView | None = None,
        is_image_valid: bool = True,
        is_stream_live: bool = True,
    ) -> CountResult:
        """Count one frame.

        Args:
            detections: The frame's detections, in pixels.
            time: The frame's time in seconds. It must never decrease.
            frame: The image, from which the camera's motion is estimated if there is no `view`.
            view: The camera's pose and calibration. With it, animals are mapped and counted once across passes.
            is_image_valid: False if the camera cannot see, so that no alert is cleared and no coverage is added.
            is_stream_live: False if the stream is frozen, so that a fixed camera confirms no object.

        Raises:
            AquaError: If the number of classes exceeds the limit.
        """
        if frame:
            self.set_image_size(frame.size)
        elif view:
            self.set_image_size(view.camera_model.size)
        self._has_pose = view is not None
        if view and view.fixed_frame:
            self.fixed_frame = view.fixed_frame
        detections = self._remap_classes(detections)
        detections = detections[self.regions.contains_points(get_box_centers(detections.boxes))]
        context = FrameContext(time, frame, view, is_image_valid, is_stream_live)
        confirmed = self._tracker.update(detections, context, self._settings)

        tracks = self.get_visible_tracks()
        self._update_counts(tracks.class_ids, np.array(list(confirmed.values()), int))
        transitions = [*self._evaluate_threshold_rules(time, is_image_valid), *self._evaluate_object_rules()]
        self.alert_manager.apply_transitions(transitions)
        return CountResult(tracks, self._counts, transitions)

    def update_settings(self, settings: CounterSettings) -> None:
        """Apply new parameters from the next frame on. Fields that are declared `frozen` must not change."""
        self._settings = settings

    def add_classes(self, class_names: Iterable[str]) -> None:
        """Add zero counts for the classes that have none yet."""
        counts = self._counts | {name: Count(0, 0) for name in class_names if name not in self._counts}
        if len(counts) > MAX_CLASSES:
            raise AquaError(f"the counter takes at most {MAX_CLASSES} classes, got {len(counts)}")
        self._counts = counts

    def set_image_size(self, size: Size) -> None:
        """Set the (width, height) of the images. Tracks and polygons are rescaled if it has changed."""
        if self._image_size and size != self._image_size:
            self._tracker.rescale_tracks(np.divide(size, self._image_size))
        self._image_size = size
        self.regions.set_image_size(size)

    def reset_holds(self) -> None:
        """Restart the rules' hold timers after a gap in the input. Active alerts stay active."""
        for evaluator in self._evaluators.values():
            evaluator.reset_hold()

    def rewind(self) -> None:
        """Drop tracks and cool-downs after the stream has restarted. Totals continue."""
        self._tracker.rewind()
        self._has_pose = False
        for evaluator in self._evaluators.values():
            evaluator.rewind()

    def reset(self) -> None:
        """Set the totals to zero and clear the map. A fixed camera's objects keep their alerts."""
        self.rewind()
        self._counts = dict.fromkeys(self._counts, Count(0, 0))
        self._animal_map.clear()

    def get_visible_tracks(self) -> Detections:
        """Return the confirmed tracks in view."""
        return self._tracker.get_visible_tracks(self.classes)

    def get_class_mask(self, predicate: Callable[[str], bool]) -> np.ndarray:
        """Return a bool mask, by class index, of the class names that satisfy `predicate`."""
        return np.array([predicate(name) for name in self._counts], bool)

    def get_map_snapshot(self) -> MapSnapshot:
        """Return a copy of the map."""
        return self._animal_map.create_snapshot(self.classes, self.fixed_frame)

    def get_state(self) -> CounterState:
        """Return the state that `load_state` resumes from."""
        return CounterState(
            totals={name: count.total for name, count in self._counts.items()},
            alerts=list(self.alert_manager.active.values()),
            tracks=self._tracker.get_retained_tracks(self.classes),
            next_id=self._tracker.next_id,
            image_size=self._image_size,
            regions_size=self.regions.reference_size,
            regions_checksum=self.regions.checksum,
        )

    def load_state(self, state: CounterState, elapsed_seconds: float, map_snapshot: MapSnapshot | None = None) -> None:
        """Resume a new counter from a state that was saved `elapsed_seconds` ago.

        Raises:
            AquaError: If the parameter `fixed_frame` is neither its default nor the map's frame.
        """
        self._counts = {name: Count(0, total) for name, total in state.totals.items()}
        self._tracker.next_id = state.next_id
        if map_snapshot and not map_snapshot.is_empty:
            self._load_map(map_snapshot)
        self.alert_manager.apply_transitions(state.alerts)
        self._tracker.restore_tracks(self._remap_classes(state.tracks), elapsed_seconds)
        if state.regions_checksum == self.regions.checksum:  # edited polygons refer to the current resolution
            self.regions.reference_size = state.regions_size
        self._image_size = state.image_size

    def _load_map(self, snapshot: MapSnapshot) -> None:
        if self._settings.fixed_frame not in (snapshot.fixed_frame, DEFAULT_FIXED_FRAME):
            raise AquaError(
                f"the saved map is in '{snapshot.fixed_frame}'; set fixed_frame to that, or use another state_folder"
            )
        self.fixed_frame = snapshot.fixed_frame
        self.add_classes(snapshot.classes)
        self._animal_map.load_snapshot(snapshot, self.classes)
        # A crash between writing the map and the state leaves the state behind.
        max_animal_id = int(snapshot.animals["id"].max(initial=0))
        self._tracker.next_id = max(self._tracker.next_id, max_animal_id + 1)
        for name, mapped_count in zip(self.classes, self._animal_map.class_totals.tolist(), strict=False):
            self._counts[name] = Count(0, max(mapped_count, self._counts[name].total))

    def _remap_classes(self, detections: Detections) -> Detections:
        """Return `detections` with class indices into `self.classes`."""
        self.add_classes(detections.classes)
        class_indices = {name: index for index, name in enumerate(self._counts)}
        class_ids = np.array([class_indices[name] for name in detections.names], int)
        return replace(detections, class_ids=class_ids, classes=self.classes)

    def _update_counts(self, visible_class_ids: np.ndarray, confirmed_class_ids: np.ndarray) -> None:
        visible_counts = np.bincount(visible_class_ids, minlength=len(self._counts)).tolist()
        increments = np.bincount(confirmed_class_ids, minlength=len(self._counts)).tolist()
        self._counts = {
            name: Count(visible_counts[index], count.total + increments[index])
            for index, (name, count) in enumerate(self._counts.items())
        }

    def _measure_metric(self, rule: AlertRule) -> float | None:
        """Return the value of the rule's metric, or None if it is unknown."""
        if not rule.uses_map:
            return sum(getattr(count, rule.count) for name, count in self._counts.items() if rule.matches_class(name))
        class_mask = self.get_class_mask(rule.matches_class)
        if rule.count == "distance":
            return self._animal_map.get_nearest_distance(class_mask) if self._has_pose else None
        area = self._animal_map.coverage.area
        if area < MIN_DENSITY_AREA:
            return None
        class_totals = self._animal_map.class_totals
        return float(class_totals @ class_mask[: len(class_totals)]) / area

    def _evaluate_threshold_rules(self, time: float, is_image_valid: bool) -> Iterator[Alert]:
        for name, rule in self._settings.alerts.items():
            if rule.count == "each":
                self._evaluators.pop(name, None)
                continue
            evaluator = self._evaluators.setdefault(name, RuleEvaluator(name))
            value = self._measure_metric(rule)
            is_active = name in self.alert_manager.active
            if value is None or (is_active and not is_image_valid):
                evaluator.reset_hold()
            elif transition := evaluator.update(rule, value, time, is_active):
                yield transition

    def _evaluate_object_rules(self) -> Iterator[Alert]:
        """Raise one alert per retained track, and clear the alerts whose track or rule no longer exists."""
        active_alerts = self.alert_manager.active
        valid_keys = {*BUILT_IN_RULES, *self._evaluators}
        object_rules = {name: rule for name, rule in self._settings.alerts.items() if rule.count == "each"}
        if object_rules:
            tracks = self._tracker.get_retained_tracks(self.classes)
            for track_id, class_name, box in zip(tracks.get_track_ids(), tracks.names, tracks.boxes, strict=True):
                for name, rule in object_rules.items():
                    if not rule.matches_class(class_name):
                        continue
                    key = f"{name}/{track_id}"
                    valid_keys.add(key)
                    if key not in active_alerts:
                        yield self._create_object_alert(key, rule, class_name, track_id, box)
        for key, alert in active_alerts.items():
            if key not in valid_keys:
                message = f"{alert.class_id} {key.rpartition('/')[2]} is gone" if alert.box else "its rule was removed"
                yield replace(alert, active=False, count=0, message=message, snapshot="")

    def _create_object_alert(self, key: str, rule: AlertRule, class_name: str, track_id: int, box: np.ndarray) -> Alert:
        center = get_box_centers(box)
        pond = self.regions.find_pond(center) or ""
        location = f" in {pond}" if pond else ""
        message = f"{class_name} {track_id}{location}, at ({center[0]:.0f}, {center[1]:.0f})"
        return Alert(key, class_name, rule.severity, True, 1, message, pond, tuple(box.round(1).tolist()))
