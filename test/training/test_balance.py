from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from aqua_perception.datasets.dataset import LabelledImage, count_boxes
from aqua_perception.training.balance import select_balancing_windows
from helpers.fixtures import make_detections

BOX_SIDE = 16
ENLARGED_BOX_SIDE = 24


@pytest.fixture(scope="module", params=range(5))
def images_and_windows(request):
    """60 images with three imbalanced classes, whose file names are their indices, and their balancing windows."""
    seed = request.param
    rng = np.random.default_rng(seed)
    images = []
    for index in range(60):
        centers = rng.uniform((10, 10), (190, 90), (3, 2))
        class_ids = rng.choice(3, 3, p=(0.7, 0.2, 0.1))
        boxes = make_detections(centers, BOX_SIDE).boxes
        images.append(LabelledImage(Path(str(index)), boxes, class_ids, size=(200, 100)))
    return images, select_balancing_windows(images, class_count=4, seed=seed)


def compute_imbalance(images):
    box_counts = count_boxes(images, 3)
    return box_counts.max() / box_counts.min()


def test_balancing_windows_reduce_class_imbalance(images_and_windows):
    images, windows = images_and_windows
    assert compute_imbalance(images + [window.image for window in windows]) < 0.7 * compute_imbalance(images)


def test_balancing_windows_number_at_most_four_per_image(images_and_windows):
    _, windows = images_and_windows
    assert max(Counter(window.image.path for window in windows).values()) <= 4


def test_balancing_windows_contain_whole_objects_inside_their_boxes(images_and_windows):
    images, windows = images_and_windows
    for window in windows:
        source_pixels = np.zeros((100, 200, 3), np.uint8)
        for left, top, right, bottom in images[int(window.image.path.name)].boxes.round().astype(int):
            source_pixels[top:bottom, left:right] = 255
        window_pixels = window.extract_pixels(source_pixels)
        for left, top, right, bottom in window.image.boxes.round().astype(int):
            assert (right - left) * (bottom - top) > 0.85 * ENLARGED_BOX_SIDE**2
            assert (window_pixels[top:bottom, left:right] > 100).mean() > 0.85
