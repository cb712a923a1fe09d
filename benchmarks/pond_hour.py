"""Measures the alerts on a rendered pond over an hour: `./run python benchmarks/pond_hour.py SEED...`."""

from dataclasses import dataclass, field
from functools import partial
from typing import Annotated

import numpy as np
import typer

from aqua_perception.core.box_ops import compute_iou_matrix
from aqua_perception.core.detections import Detections
from aqua_perception.core.frame import Frame
from aqua_perception.counting.alerts import Alert
from aqua_perception.counting.counter import Counter
from aqua_perception.detection.detector import Detector
from aqua_perception.models.model_file import SURFACE_MODEL
from aqua_perception.pipeline.counting_pipeline import CountingPipeline
from aqua_perception.simulation.pond.pond import Pond
from harness.result_files import ResultWriter, SaveOption, Table

_MIN_MATCH_IOU = 0.3
_MIN_VISIBLE_SECONDS = 30  # a fish that appears closer to the end of the run is not scored
_COLUMNS = ("Seed", "Dead fish", "Reported", "Longest delay, s", "Duplicate alerts", "False alerts", "False boxes")


@dataclass
class AlertScorer:
    """Matches detections and alerts to the ground truth. Fish are keyed by their true track ID."""

    appearance_times: dict[int, float] = field(default_factory=dict)
    alert_delays: dict[int, float] = field(default_factory=dict)
    false_alert_messages: list[str] = field(default_factory=list)
    duplicate_alert_count: int = 0
    false_box_count: int = 0

    def add_frame(self, time: float, ground_truth: Detections, detections: Detections, alerts: list[Alert]) -> None:
        """Score the detections and the alert transitions of the frame at `time` seconds."""
        for fish_id in ground_truth.get_track_ids():
            self.appearance_times.setdefault(fish_id, time)
        best_ious = compute_iou_matrix(detections.boxes, ground_truth.boxes).max(axis=1, initial=0)
        self.false_box_count += int((best_ious < _MIN_MATCH_IOU).sum())
        for alert in alerts:
            if alert.active:
                self._add_alert(time, ground_truth, alert)

    def format_cells(self, duration_seconds: float) -> list[object]:
        """Return the cells of `_COLUMNS` after the seed."""
        last_scored_time = duration_seconds - _MIN_VISIBLE_SECONDS
        scored_ids = [fish_id for fish_id, time in self.appearance_times.items() if time < last_scored_time]
        delays = [self.alert_delays[fish_id] for fish_id in scored_ids if fish_id in self.alert_delays]
        return [
            len(scored_ids),
            len(delays),
            f"{max(delays, default=0):.1f}",
            self.duplicate_alert_count,
            len(self.false_alert_messages),
            f"{self.false_box_count:,}",
        ]

    def _add_alert(self, time: float, ground_truth: Detections, alert: Alert) -> None:
        alert_box = alert.box or (0, 0, 0, 0)  # a camera alert has no box
        (ious,) = compute_iou_matrix(np.array([alert_box]), ground_truth.boxes)
        if ious.max(initial=0) < _MIN_MATCH_IOU:
            self.false_alert_messages.append(f"at {time:.0f} s: {alert.message}")
            return
        fish_id = ground_truth.get_track_ids()[ious.argmax()]
        if fish_id in self.alert_delays:
            self.duplicate_alert_count += 1
        else:
            self.alert_delays[fish_id] = time - self.appearance_times[fish_id]


def monitor_pond(pond: Pond, detector: Detector, duration_seconds: float, rate: float) -> AlertScorer:
    """Detect and count as `surface.launch.py` does, at `rate` frames per second."""
    pipeline = CountingPipeline(Counter(fixed_camera=True, stale_after=10, alerts={"fish": {"count": "each"}}))
    scorer = AlertScorer()
    for time in np.arange(0, duration_seconds, 1 / rate).tolist():
        image = pond.render_frame(time)
        detections = detector(image)
        result = pipeline.update(detections, time, time, get_frame=partial(Frame, image))
        scorer.add_frame(time, pond.get_ground_truth(time), detections, result.alerts)
    return scorer


def main(
    seeds: list[int],
    model: str = SURFACE_MODEL,
    minutes: float = 60,
    rate: float = 2,
    excluded_types: Annotated[str, typer.Option("--without", help='Object types, as in "leaf,resting duck".')] = "",
    result_name: SaveOption = None,
) -> None:
    """Print a row for each seed, and list the false alerts."""
    detector = Detector(model=model, is_video=True)
    duration_seconds = 60 * minutes
    with ResultWriter("Alerts on a rendered pond", result_name) as results:
        rows = []
        false_alert_lines = []
        for seed in seeds:
            pond = Pond(seed, excluded_types=excluded_types.split(","))
            scorer = monitor_pond(pond, detector, duration_seconds, rate)
            rows.append([seed, *scorer.format_cells(duration_seconds)])
            false_alert_lines += [f"- False alert in seed {seed}, {message}" for message in scorer.false_alert_messages]
        results.add(Table(_COLUMNS, rows))
        if false_alert_lines:
            results.add("\n".join(false_alert_lines))


if __name__ == "__main__":
    typer.run(main)
