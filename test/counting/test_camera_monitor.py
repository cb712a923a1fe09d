import av
import cv2
import numpy as np
import pytest

from aqua_perception.counting.camera_monitor import CameraMonitor
from aqua_perception.counting.image_quality import CameraCondition, classify_underwater_visibility
from aqua_perception.media.video_reader import VideoReader
from helpers.video_files import encode_video


@pytest.mark.parametrize(
    ("degrade_image", "expected"),
    [
        (lambda image: image, CameraCondition.OK),
        (lambda image: image // 8, CameraCondition.DARK),
        (lambda image: image // 12 + 110, CameraCondition.TURBID),
        (lambda image: cv2.GaussianBlur(image, (0, 0), 9), CameraCondition.BLURRED),
    ],
)
@pytest.mark.parametrize("scale", [0.7, 2])
def test_visibility_is_classified_at_any_resolution(seabed_image, degrade_image, expected, scale):
    image = cv2.resize(degrade_image(seabed_image), None, fx=scale, fy=scale)
    assert classify_underwater_visibility(image) is expected


@pytest.mark.parametrize("shape", [(1, 1), (1, 5000), (5000, 1)])
def test_black_image_of_any_shape_is_dark(shape):
    monitor = CameraMonitor(is_underwater=True)
    monitor.update(np.zeros((*shape, 3), np.uint8), 0)
    assert monitor.condition is CameraCondition.DARK


def test_black_image_with_burnt_in_telemetry_is_dark():
    image = np.zeros((720, 1280, 3), np.uint8)
    for row in range(1, 9):
        cv2.putText(image, "DEPTH 12.3 m  HDG 270  14.8 V", (20, 80 * row), 0, 1.5, (255, 255, 255), 4)
    assert classify_underwater_visibility(image) is CameraCondition.DARK


def test_persistent_condition_needs_two_seconds_and_ends_at_once(dive, seabed_image):
    monitor = CameraMonitor(is_underwater=True)
    images = [seabed_image // 8, dive.render_frame(2), seabed_image, seabed_image, seabed_image, dive.render_frame(3)]
    conditions = []
    for time, image in enumerate(images):
        monitor.update(image, time)
        conditions.append(monitor.persistent_condition.name)
    assert conditions == ["OK", "OK", "OK", "OK", "FROZEN", "OK"]


def list_frozen_times(timed_images):
    monitor = CameraMonitor(is_underwater=True)
    frozen_times = []
    for time, image in timed_images:
        if monitor.is_sample_due(time):
            monitor.update(image, time)
            if monitor.condition is CameraCondition.FROZEN:
                frozen_times.append(round(time))
    return frozen_times


def test_keyframes_do_not_end_a_freeze(seabed_image, tmp_path):
    image = cv2.resize(seabed_image, (480, 270))
    frames = [av.VideoFrame.from_ndarray(image, format="bgr24") for _ in range(400)]
    encode_video(tmp_path / "frozen.mp4", frames, options={"preset": "veryfast", "g": "200"})
    with VideoReader(str(tmp_path / "frozen.mp4")) as video:
        assert set(list_frozen_times(video)) >= set(range(5, 16))


def test_sensor_noise_ends_a_freeze(seabed_image):
    rng = np.random.default_rng(0)
    noisy_images = [cv2.add(seabed_image, rng.integers(0, 3, seabed_image.shape, np.uint8)) for _ in range(8)]
    assert list_frozen_times(enumerate([seabed_image] * 3 + noisy_images)) == [2, 3, 4, 5]
