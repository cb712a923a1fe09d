"""Inference of what a YOLO row holds: a box, keypoints, a polygon, a score and a track id."""

import cv2
import numpy as np
import pytest

from aqua_perception.datasets.loader import read_dataset
from aqua_perception.datasets.yolo_rows import convert_row_to_xyxy, infer_row_layout
from aqua_perception.errors import AquaError
from helpers.label_files import BOX, NOISE_IMAGE, YOLO_CLASSES, YOLO_LINE, list_boxes, write_files

ROW_COUNT = 30
SHAPES = ["box", "triangle", "oriented", "polygon", "outline", "points", "flags", "occluded", "confidences"]
AMBIGUOUS_LINE = "1 0.5 0.5 0.4 0.4 0.35 0.45 0.65 0.55"


def make_row(shape, rng):
    """Return a random row of `shape`, without trailing values, and its xyxy box."""
    size = rng.uniform(0.05, 0.3, 2)
    center = rng.uniform(0.22, 0.78, 2)
    if shape == "oriented":
        points = cv2.boxPoints((center.tolist(), size.tolist(), rng.uniform(0, 180))).astype(float)
    elif shape in ("triangle", "polygon", "outline"):
        point_count = {"triangle": 3, "polygon": 6, "outline": rng.integers(3, 12)}[shape]
        angles = np.sort(rng.uniform(0, 2 * np.pi, point_count))
        points = center + size / 2 * rng.uniform(0.5, 1, (point_count, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    else:
        keypoints = center + size * rng.uniform(-0.5, 0.5, (4, 2))
        columns = {
            "box": np.zeros(0),
            "points": keypoints,
            "flags": np.c_[keypoints, rng.integers(0, 3, 4)],
            "occluded": np.c_[keypoints, np.ones(4)],
            "confidences": np.c_[keypoints, rng.random(4)],
        }
        return [*center, *size, *columns[shape].ravel()], [*(center - size / 2), *(center + size / 2)]
    return points.ravel().tolist(), [*points.min(axis=0), *points.max(axis=0)]


def read_lines(directory, text, config=None):
    files = {"a.jpg": NOISE_IMAGE, "a.txt": text} | (config or {"classes.txt": YOLO_CLASSES})
    return read_dataset(write_files(directory, files))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("trailing_values", [(), (0.83,), (7.0,), (0.83, 1.0), (0.83, 12.0)], ids=str)
def test_convert_row_to_xyxy_returns_the_box_of_every_layout(shape, trailing_values, rng):
    samples = [make_row(shape, rng) for _ in range(ROW_COUNT)]
    rows = [(*row, *trailing_values) for row, _ in samples]
    layout = infer_row_layout(rows, None)
    for row, (_, expected_xyxy) in zip(rows, samples, strict=True):
        assert convert_row_to_xyxy(row, layout) == pytest.approx(expected_xyxy)


@pytest.mark.parametrize(
    "line",
    [
        f"{YOLO_LINE} 0.9 1",
        f"{YOLO_LINE} 0.9 14",
        f"{YOLO_LINE} 1 0.9",
        f"{YOLO_LINE} 0.2 0.3 2 0 0 0",
        f"{YOLO_LINE} 0.2 0.3 1 0.3 0.5 1",
        "1 1 0.25 0.4 0.2 0.4",
        "1 0.15 0.2 0.35 0.2 0.35 0.6 0.15 0.6",
    ],
)
def test_yolo_reader_returns_the_box_of_a_single_line(line, tmp_path):
    dataset = read_lines(tmp_path, line)
    assert list_boxes(dataset) == [("a.jpg", "", "urchin", BOX)]
    assert not dataset.errors


def test_yolo_reader_rejects_rows_that_can_be_polygons_or_keypoints(tmp_path):
    with pytest.raises(AquaError, match="`task: segment` or `task: pose`"):
        read_lines(tmp_path, AMBIGUOUS_LINE)


@pytest.mark.parametrize(
    ("declaration", "expected_box"),
    [("task: pose", [60, 30, 140, 70]), ("kpt_shape: [2, 2]", [60, 30, 140, 70]), ("task: segment", [70, 40, 130, 55])],
)
def test_yolo_reader_follows_the_declared_task(declaration, expected_box, tmp_path):
    dataset = read_lines(tmp_path, AMBIGUOUS_LINE, {"data.yaml": f"names: [fish, urchin]\n{declaration}"})
    assert list_boxes(dataset) == [("a.jpg", "", "urchin", expected_box)]


def test_yolo_reader_reports_every_box_with_an_angle(tmp_path):
    dataset = read_lines(tmp_path, f"{YOLO_LINE} 0\n{YOLO_LINE} 0.5\n{YOLO_LINE} 2.4")
    assert ["seems to be an angle" in error for error in dataset.errors] == [True, True]
    assert len(list_boxes(dataset)) == 1


def test_yolo_reader_reports_a_polygon_that_lacks_a_coordinate(tmp_path):
    dataset = read_lines(tmp_path, f"{YOLO_LINE}\n1 0.8 0.8 0.9 0.8 0.9 0.9 0.7")
    assert "the line has 7" in dataset.errors[0]
