"""Times each interface on small and large, empty and crowded images: `./run python benchmarks/interfaces.py`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import typer
from aqua_perception_msgs.msg import Counts
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from aqua_perception.core.box_ops import get_box_centers, get_box_sizes
from aqua_perception.core.detections import Detections
from aqua_perception.counting.counter import Counter
from aqua_perception.detection.detector import Detector
from aqua_perception.restoration.restorer import Restorer
from aqua_perception.ros.conversions.detections import build_detections_message
from aqua_perception.ros.conversions.images import build_image_message
from aqua_perception.simulation.seabed.dive import Dive
from aqua_perception.utils.timing import measure_median_ms
from harness.frames import FRAME_RATE, FRAME_SIZES, measure_restored_detection_ms, write_jpegs
from harness.result_files import ResultWriter, SaveOption, Table
from harness.timing import measure_aqua_seconds
from harness.topics import initialize_ros, measure_topic_timing, run_ros2

_FILE_COUNT = 100
_NODE_INPUT_RATE = 8
_NODE_SECONDS = 2

_WATER_BGR = (120, 140, 60)
_WATER_NOISE_STD = 3
_EMPTY_SCENE_CONFIDENCE = 0.5
_CROWD_DETECTION_COUNT = 300
_CROWD_ROW_COUNT = 15
_CROWD_COLUMN_COUNT = 27
_CROWD_CELL_SIZE = (48, 48)
_CROWD_SOURCE_TIMES = range(0, 200, 3)  # seconds of the demo dive
_CROP_TO_BOX_RATIO = 1.2


def render_empty_scene() -> np.ndarray:
    """Return a BGR image of plain water."""
    return np.random.default_rng(0).normal(_WATER_BGR, _WATER_NOISE_STD, (360, 640, 3)).astype(np.uint8)


def render_crowded_scene() -> np.ndarray:
    """Return a BGR image with a grid of about 400 small animals."""
    dive = Dive()
    cells = []
    for time in _CROWD_SOURCE_TIMES:
        image = dive.render_frame(time)
        boxes = dive.get_ground_truth(time).boxes
        crop_sides = (_CROP_TO_BOX_RATIO * get_box_sizes(boxes).max(axis=1)).astype(int)
        for center, side in zip(get_box_centers(boxes).tolist(), crop_sides.tolist(), strict=True):
            cells.append(cv2.resize(cv2.getRectSubPix(image, (side, side), center), _CROWD_CELL_SIZE))
    row_starts = range(0, _CROWD_ROW_COUNT * _CROWD_COLUMN_COUNT, _CROWD_COLUMN_COUNT)
    return np.vstack([np.hstack(cells[start : start + _CROWD_COLUMN_COUNT]) for start in row_starts])


def find_crowd_confidence(image: np.ndarray) -> float:
    """Return the score threshold at which the crowded scene has about 300 detections."""
    descending_scores = Detector(confidence=0.001)(Restorer()(image)).scores
    return round(float(descending_scores[_CROWD_DETECTION_COUNT]), 4)


def time_commands(image: np.ndarray, confidence: float) -> dict[str, float]:
    """Return each command's milliseconds per file, including its start-up."""
    with TemporaryDirectory() as temporary_directory:
        input_directory = Path(temporary_directory, "images")
        write_jpegs(input_directory, [image], _FILE_COUNT)
        detect_options = ("--output", Path(temporary_directory, "out.json"), f"--confidence={confidence}")
        seconds = {
            "`aqua detect`": measure_aqua_seconds("detect", input_directory, *detect_options),
            "`aqua restore`": measure_aqua_seconds("restore", input_directory, Path(temporary_directory, "restored")),
        }
    return {name: 1000 * value / _FILE_COUNT for name, value in seconds.items()}


def time_node(name: str, inputs: Mapping[str, Sequence[Any]], outputs: Mapping[str, type], *arguments: str) -> float:
    """Return a node's median milliseconds from input message to output message."""
    process_context = run_ros2("run", "aqua_perception", name, "--ros-args", *arguments)
    return measure_topic_timing(process_context, inputs, outputs, _NODE_INPUT_RATE, _NODE_SECONDS).median_latency_ms


def time_nodes(image: np.ndarray, detections: Detections, confidence: float) -> dict[str, float]:
    """Return the median milliseconds of each node."""
    image_input = {"/image": [build_image_message(Header(), image)]}
    detection_messages = [build_detections_message(Header(), detections)]
    detector_arguments = ("-p", f"confidence:={confidence}")
    return {
        "`restoration` node": time_node("restoration", image_input, {"/image_restored": Image}),
        "`detector` node": time_node("detector", image_input, {"/detections": Detection2DArray}, *detector_arguments),
        "`counter` node": time_node("counter", {"/detections": detection_messages}, {"/counts": Counts}),
        "`overlay` node": time_node(
            "overlay", {**image_input, "/tracks": detection_messages}, {"/image_overlay": Image}
        ),
    }


def time_interfaces(image: np.ndarray, confidence: float) -> dict[str, str]:
    """Return the table column of one image."""
    detector = Detector(confidence=confidence)
    detections = detector(Restorer()(image))
    counter = Counter()
    times_ms = {
        "API: restore and detect": measure_restored_detection_ms(detector, [image]),
        "API: count": measure_median_ms(lambda index: counter.update(detections, index / FRAME_RATE)),
        **time_commands(image, confidence),
        **time_nodes(image, detections, confidence),
    }
    return {"Detections": str(len(detections))} | {f"{name}, ms": f"{value:.1f}" for name, value in times_ms.items()}


def main(sizes: str = "480p,4K", result_name: SaveOption = None) -> None:
    """Print a column for each image size and scene."""
    initialize_ros()
    with ResultWriter("Time per image in every interface", result_name) as results:
        columns = {}
        for size_name in sizes.split(","):
            empty_image = cv2.resize(render_empty_scene(), FRAME_SIZES[size_name], interpolation=cv2.INTER_AREA)
            crowded_image = cv2.resize(render_crowded_scene(), FRAME_SIZES[size_name], interpolation=cv2.INTER_AREA)
            columns[f"{size_name}, empty"] = time_interfaces(empty_image, _EMPTY_SCENE_CONFIDENCE)
            columns[f"{size_name}, crowded"] = time_interfaces(crowded_image, find_crowd_confidence(crowded_image))
        results.add(Table.from_columns("A rendered image", columns))
        results.add(
            f"A command's time is its mean over {_FILE_COUNT} files, including start-up. "
            "A node's is the median from input message to output message."
        )


if __name__ == "__main__":
    typer.run(main)
