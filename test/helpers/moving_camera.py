"""Frame sequences and camera views for the tests of a moving camera."""

import numpy as np

from aqua_perception.counting.counter import Counter
from aqua_perception.mapping.camera_model import CameraModel
from aqua_perception.mapping.camera_view import CameraView
from helpers.fixtures import make_detections

ONE_ANIMAL = make_detections([(100, 100)])
NO_ANIMAL = make_detections([])
CAMERA_MATRIX = np.array(((500.0, 0, 319.5), (0, 500, 239.5), (0, 0, 1)))
PINHOLE = CameraModel((640, 480), CAMERA_MATRIX)


def count_frames(frames, rate=10, counter=None, start=0):
    """Return the counter's result for each of the detections in `frames`."""
    counter = counter or Counter()
    return [counter.update(detections, start + index / rate) for index, detections in enumerate(frames)]


def collect_track_ids(results):
    return {track_id for result in results for track_id in result.tracks.get_track_ids()}


def make_downward_view(x, y=0.0):
    """Return a view from 2 m above a seabed at z = -10, with +y at the image's top."""
    return CameraView(PINHOLE, np.array(((1, 0, 0, x), (0, -1, 0, y), (0, 0, -1, -8), (0, 0, 0, 1.0))), -10)


def simulate_pass(counter, camera_xs, animal_positions, start=0, class_id=0):
    """Move the camera over animals at (x, y), and return each transition as (camera x, active)."""
    transitions = []
    for index, x in enumerate(camera_xs):
        pixels = (np.reshape(animal_positions, (-1, 2)) - (x, 0)) * (250, -250) + (320, 240)
        is_in_view = ((pixels > 20) & (pixels < (620, 460))).all(1)
        detections = make_detections(pixels[is_in_view], class_id=class_id)
        result = counter.update(detections, start + index / 10, view=make_downward_view(x))
        transitions += [(round(x, 1), alert.active) for alert in result.alerts]
    return transitions
