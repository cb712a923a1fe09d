from pathlib import Path

import cv2
import numpy as np

from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.datasets.duplicates import compute_descriptor, find_near_duplicates


def make_image(pixels):
    return LabelledImage(Path(), np.zeros((0, 4)), np.zeros(0, int), descriptor=compute_descriptor(pixels))


def test_find_near_duplicates_matches_altered_copies(dive, seabed_image):
    _, jpeg = cv2.imencode(".jpg", seabed_image, (cv2.IMWRITE_JPEG_QUALITY, 30))
    copies = [
        make_image(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)),
        make_image(cv2.resize(seabed_image, (416, 416))),
        make_image(cv2.flip(seabed_image, 1)),
        make_image(seabed_image // 2 + 40),
        make_image(dive.render_frame(1.02)),
    ]
    original = make_image(seabed_image)
    references = [make_image(np.zeros_like(seabed_image)), original]
    assert find_near_duplicates(copies, references) == dict.fromkeys(copies, original)


def test_find_near_duplicates_ignores_other_views_and_blank_images(dive, seabed_image):
    blank_pixels = np.zeros_like(seabed_image)
    images = [make_image(dive.render_frame(3)), make_image(dive.render_frame(9)), make_image(blank_pixels)]
    assert not find_near_duplicates(images, [make_image(seabed_image), make_image(blank_pixels)])
