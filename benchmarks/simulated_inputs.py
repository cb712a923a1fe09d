"""Derives the counter's inputs from a simulated survey, for benchmarks and tests."""

from collections.abc import Iterable, Iterator

import numpy as np

from aqua_perception.core.box_ops import clip_boxes, get_box_sizes
from aqua_perception.core.detections import Detections
from aqua_perception.core.image_ops import Size
from aqua_perception.mapping.camera_view import CameraView
from aqua_perception.simulation.seabed.dive import CAMERA_MOUNT, compute_vehicle_pose
from aqua_perception.simulation.seabed.simulation import SensorSample, Simulation

_SEED_SALT = 0xBAD  # makes the random stream independent of the simulation's, which may have the same seed
_MISS_PROBABILITY = 0.2
_EDGE_STD_RATIO = 0.07  # standard deviation of a box edge, relative to the box's width or height
_FALSE_POSITIVES_PER_FRAME = 0.5
_FALSE_POSITIVE_HALF_SIDE_RANGE = (15, 45)  # pixels
_SCORE_RANGE = (0.5, 0.9)


def degrade_detections(ground_truths: Iterable[Detections], size: Size, seed: int) -> Iterator[Detections]:
    """Simulate a mediocre detector: drop boxes, jitter the edges of the rest, and add false positives.

    True and false positives have the same distribution of scores.

    Args:
        ground_truths: The true boxes of each frame.
        size: (width, height) of a frame, to which the boxes are clipped.
        seed: Seeds the errors.

    Yields:
        The detections of each frame, without track ids.
    """
    rng = np.random.default_rng((seed, _SEED_SALT))
    for ground_truth in ground_truths:
        detected = ground_truth[rng.random(len(ground_truth)) >= _MISS_PROBABILITY]
        false_positive_count = rng.poisson(_FALSE_POSITIVES_PER_FRAME)
        jitter = rng.normal(0, _EDGE_STD_RATIO, detected.boxes.shape) * np.tile(get_box_sizes(detected.boxes), 2)

        centers = rng.random((false_positive_count, 2)) * size
        half_sizes = rng.uniform(*_FALSE_POSITIVE_HALF_SIDE_RANGE, (false_positive_count, 2))
        false_boxes = np.hstack((centers - half_sizes, centers + half_sizes))
        false_class_ids = rng.integers(len(ground_truth.classes), size=false_positive_count)

        boxes = clip_boxes(np.vstack((detected.boxes + jitter, false_boxes)), size)
        scores = rng.uniform(*_SCORE_RANGE, len(boxes))
        yield Detections(boxes, scores, np.append(detected.class_ids, false_class_ids), ground_truth.classes)


def get_camera_view(simulation: Simulation, sample: SensorSample) -> CameraView:
    """Return the camera's pose and the seabed's height according to the odometry and the altimeter in `sample`."""
    vehicle_pose = compute_vehicle_pose(sample.odometry)
    seabed_z = vehicle_pose[2, 3] - sample.altitude
    return CameraView(simulation.dive.camera_model, vehicle_pose @ CAMERA_MOUNT, seabed_z)
