"""Times the counter on synthetic boxes: `./run python benchmarks/counter_speed.py`."""

import time
from enum import Enum
from typing import Annotated

import numpy as np
import typer

from aqua_perception.core.detections import Detections
from aqua_perception.core.frame import Frame
from aqua_perception.counting.counter import Counter
from aqua_perception.mapping.animal_map import ANIMAL_DTYPE
from aqua_perception.mapping.camera_view import CameraView
from aqua_perception.pipeline.counting_pipeline import CountingPipeline
from aqua_perception.simulation.seabed.dive import CAMERA_MOUNT, Dive, compute_vehicle_pose
from aqua_perception.simulation.seabed.routes import VehicleState
from aqua_perception.utils.timing import measure_median_ms
from harness.frames import FRAME_RATE
from harness.result_files import ResultWriter, SaveOption, Table


class MotionSource(Enum):
    """The input from which the counter derives the camera's motion."""

    POSES = "Poses"
    IMAGES = "Images"
    BOXES = "Boxes"


# The motion source, the approximate number of animals in view, and the number already on the map.
_MOVING_CAMERA_CASES = (
    (MotionSource.POSES, 50, 0),
    (MotionSource.POSES, 50, 100_000),
    (MotionSource.IMAGES, 50, 0),
    (MotionSource.BOXES, 50, 0),
    (MotionSource.POSES, 300, 0),
)
_CLASSES = ("a", "b", "c", "d")
_SPEED_METERS_PER_SECOND = 0.5
_ALTITUDE_METERS = 2.0
_TRANSECT_BOUNDS = ((-2, -1, 0), (2, 19, 0))  # metres
_TRANSECT_TO_VIEW_AREA_RATIO = 18.5
_MAPPED_REGION_BOUNDS = ((3, -100, 0), (203, 100, 0))  # beside the transect
_MAPPED_POSITION_VARIANCE = 1e-3
_BOX_OFFSETS = (-12, -12, 12, 12)  # from the centre to xyxy, in pixels
_SCORE = 0.8

_FIXED_CAMERA_FISH_COUNTS = (0, 50, 300)
_FIXED_CAMERA_RATE = 10
_POND_SIDE_PIXELS = 3000
_FISH_SIDE_PIXELS = 50


def create_counter_with_map(mapped_count: int, rng: np.random.Generator) -> Counter:
    """Return a counter whose map holds `mapped_count` animals that the camera does not pass."""
    animals = np.zeros(mapped_count, ANIMAL_DTYPE)
    animals["id"] = -1 - np.arange(mapped_count)  # distinct from the IDs of new tracks
    animals["covariance"] = _MAPPED_POSITION_VARIANCE * np.eye(3)
    animals["position"] = rng.uniform(*_MAPPED_REGION_BOUNDS, (mapped_count, 3))
    counter = Counter()
    counter.add_classes(_CLASSES)
    counter.animal_map.load_snapshot(counter.get_map_snapshot()._replace(animals=animals), _CLASSES)
    return counter


def time_moving_camera(
    motion_source: MotionSource, visible_count: int, mapped_count: int, frame_count: int
) -> list[str]:
    """Count a straight transect, and return its table row."""
    rng = np.random.default_rng(0)
    counter = create_counter_with_map(mapped_count, rng)
    dive = Dive()
    positions = rng.uniform(*_TRANSECT_BOUNDS, (round(_TRANSECT_TO_VIEW_AREA_RATIO * visible_count), 3))
    class_ids = rng.integers(0, len(_CLASSES), len(positions))
    durations_ms = []
    detection_counts = []
    for frame_time in np.arange(frame_count) / FRAME_RATE:
        vehicle_state = VehicleState(0, _SPEED_METERS_PER_SECOND * frame_time, 0, _ALTITUDE_METERS)
        view = CameraView(dive.camera_model, compute_vehicle_pose(vehicle_state) @ CAMERA_MOUNT, 0)
        centers = dive.camera_model.project_rays((positions - view.position) @ view.pose[:3, :3])
        is_visible = ((centers > 0) & (centers < dive.size)).all(axis=1)
        boxes = np.tile(centers[is_visible], 2) + rng.normal(_BOX_OFFSETS, 1, (is_visible.sum(), 4))
        detections = Detections(boxes, np.full(len(boxes), _SCORE), class_ids[is_visible], _CLASSES)
        frame = Frame(dive.render_frame(frame_time)) if motion_source is MotionSource.IMAGES else None

        start_time = time.perf_counter()
        counter.update(detections, frame_time, frame=frame, view=view if motion_source is MotionSource.POSES else None)
        durations_ms.append(1000 * (time.perf_counter() - start_time))
        detection_counts.append(len(detections))
    statistics = (np.median(durations_ms), np.mean(durations_ms), np.percentile(durations_ms, 99))
    time_cells = [f"{value:.2f}" for value in statistics]
    return [motion_source.value, f"{np.mean(detection_counts):.0f}", f"{mapped_count:,}", *time_cells]


def time_fixed_camera(fish_count: int) -> float:
    """Return the median milliseconds per frame in which `fish_count` stationary fish have an alert each."""
    rng = np.random.default_rng(0)
    pipeline = CountingPipeline(Counter(fixed_camera=True, dwell=1, alerts={"fish": {"count": "each"}}))
    top_left_corners = rng.uniform(0, _POND_SIDE_PIXELS, (fish_count, 2))
    boxes = np.hstack((top_left_corners, top_left_corners + _FISH_SIDE_PIXELS))
    detections = Detections(boxes, np.ones(fish_count), np.zeros(fish_count, int), ("dead_fish",))

    def count_frame(frame_index: int) -> None:
        frame_time = frame_index / _FIXED_CAMERA_RATE
        pipeline.update(detections, frame_time, frame_time)

    return measure_median_ms(count_frame)


def main(
    frame_count: Annotated[int, typer.Option("--frames", min=1, max=900, help="Per transect.")] = 900,
    result_name: SaveOption = None,
) -> None:
    """Print the time per frame for a moving camera and for a fixed camera."""
    with ResultWriter("Speed of the counter", result_name) as results:
        header = ["Motion from", "In view", "Already on the map", "Median, ms", "Mean, ms", "99th percentile, ms"]
        results.add(Table(header, [time_moving_camera(*case, frame_count) for case in _MOVING_CAMERA_CASES]))
        rows = [[fish_count, f"{time_fixed_camera(fish_count):.2f}"] for fish_count in _FIXED_CAMERA_FISH_COUNTS]
        results.add(Table(["Fish in view of a fixed camera", "Median, ms"], rows))


if __name__ == "__main__":
    typer.run(main)
