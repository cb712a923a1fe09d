import numpy as np

from aqua_perception.core.detections import Detections


def test_iteration_yields_one_detection_per_row():
    detections = Detections(np.arange(8.0).reshape(2, 4), np.array([0.9, 0.4]), np.array([1, 0]), ("a", "b"))
    assert [(len(row), row.names) for row in detections] == [(1, ["b"]), (1, ["a"])]
