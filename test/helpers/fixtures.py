"""Input builders and output readers that test modules share."""

import csv
import subprocess
import sys
from fractions import Fraction

import av
import cv2
import numpy as np

from aqua_perception.core.box_ops import compute_iou_matrix
from aqua_perception.core.detections import Detections

CLASSES = ("holothurian", "echinus", "scallop", "starfish")
AQUA = (sys.executable, "-c", "from aqua_perception.commands import main; main()")


def run_aqua(*arguments):
    """Run the `aqua` command, assert that it prints no traceback, and return the completed process."""
    result = subprocess.run((*AQUA, *arguments), capture_output=True, text=True)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def read_animal_rows(output_directory):
    """Return the rows of `animals.csv` in the output directory `survey`, as dictionaries."""
    lines = (output_directory / "animals.csv").read_text("utf-8-sig").splitlines()
    return list(csv.DictReader(lines))


def read_survey_files(output_directory):
    """Return the content of the result files in the output directory `survey`, by relative path."""
    paths = [*output_directory.glob("[a-z]*.*"), *output_directory.glob("tracks/*")]
    return {str(path.relative_to(output_directory)): path.read_bytes() for path in paths}


def make_noise_image(seed, size=(200, 100)):
    """Return a BGR image of low-frequency noise. Images of different seeds are not near-duplicates."""
    noise = np.random.default_rng(seed).integers(60, 140, (15, 25, 3), np.uint8)
    return cv2.resize(noise, size)


def write_file(path, content):
    """Write text, bytes or an image array to `path`, creating its parent directories. Returns `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        _, encoded_image = cv2.imencode(path.suffix, content)
        content = encoded_image.tobytes()
    elif isinstance(content, str):
        content = content.encode()
    path.write_bytes(content)
    return path


def make_detections(centers, side=40, class_id=0, score=0.9):
    """Return square boxes of `side` pixels centred on `centers`. `class_id` and `score` are scalars or one per box."""
    centers = np.array(centers, float).reshape(-1, 2)
    boxes = np.hstack((centers - side / 2, centers + side / 2))
    scores = np.broadcast_to(score, len(centers)).copy()
    class_ids = np.broadcast_to(class_id, len(centers)).copy()
    return Detections(boxes, scores, class_ids, CLASSES)


def compute_recall(expected, detections, iou=0.5):
    """Return the fraction of the first detections that match one of the second, by class and at an IoU of `iou`."""
    is_same_class = np.array(expected.names, str)[:, None] == np.array(detections.names, str)
    is_overlapping = compute_iou_matrix(expected.boxes, detections.boxes) >= iou
    return (is_overlapping & is_same_class).any(axis=1).mean()


def write_clip(path, images, times=None, codec="mpeg4", options=None):
    """Write BGR images as a video at `times` in seconds, or at 10 frames per second. Returns `path`."""
    time_base = Fraction(1, 1000)
    height, width = images[0].shape[:2]
    with av.open(str(path), "w", options=options) as output:
        stream = output.add_stream(codec, 10, time_base=time_base, bit_rate=4_000_000)
        stream.codec_context.width = width
        stream.codec_context.height = height
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.array(image), "bgr24")
            frame.pts = round(1000 * times[index]) if times else 100 * index
            frame.time_base = time_base
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path
