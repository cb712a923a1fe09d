import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest

from aqua_perception.core.frame import Frame, ReducedJpeg

FULL_IMAGE = np.zeros((40, 80, 3), np.uint8)


def make_reduced_jpeg(decode_full_image):
    return ReducedJpeg(np.zeros((10, 20, 3), np.uint8), (80, 40), decode_full_image)


@pytest.mark.parametrize(("size", "expected_decode_count"), [((20, 10), 0), ((22, 11), 1)])
def test_frame_decodes_full_resolution_only_if_reduced_image_is_too_small(size, expected_decode_count):
    decode_full_image = Mock(return_value=FULL_IMAGE)
    frame = Frame(make_reduced_jpeg(decode_full_image))
    assert frame.size == (80, 40)
    frame.get_resized_image(size)
    assert decode_full_image.call_count == expected_decode_count


def test_reduced_jpeg_decodes_once_for_concurrent_frames():
    thread_count = 4
    barrier = threading.Barrier(thread_count)
    decoded_images = []

    def decode_full_image():
        time.sleep(0.05)  # lets the other threads request the image during the decode
        image = FULL_IMAGE.copy()
        decoded_images.append(image)
        return image

    def read_raw_image(frame):
        barrier.wait()
        return frame.raw

    source = make_reduced_jpeg(decode_full_image)
    with ThreadPoolExecutor(thread_count) as executor:
        images = list(executor.map(read_raw_image, [Frame(source) for _ in range(thread_count)]))
    assert len(decoded_images) == 1
    assert all(image is decoded_images[0] for image in images)
