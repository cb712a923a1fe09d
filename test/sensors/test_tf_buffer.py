import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from aqua_perception.sensors.localization_error import LocalizationError, TransformPendingError
from aqua_perception.sensors.tf_buffer import TfBuffer
from helpers.sensor_messages import make_tf_message


@pytest.fixture
def moving_base():
    buffer = TfBuffer()
    buffer.add_message(make_tf_message("odom", "base", 10))
    buffer.add_message(make_tf_message("odom", "base", 12, (4, 0, 0), (0, 0, -(0.5**0.5), -(0.5**0.5))))
    buffer.add_message(make_tf_message("odom", "base", 13, (np.nan, 0, 0)))
    return buffer


@pytest.mark.parametrize("seed", range(5))
def test_lookup_connects_any_two_frames_of_a_tree(seed):
    rng = np.random.default_rng(seed)
    buffer = TfBuffer()
    poses = [np.eye(4)]
    for child in range(1, 9):
        parent = rng.integers(child)
        quaternion = rng.normal(size=4)
        transform = np.eye(4)
        transform[:3, :3] = Rotation.from_quat(quaternion).as_matrix()
        transform[:3, 3] = rng.normal(size=3)
        poses.append(poses[parent] @ transform)
        buffer.add_message(make_tf_message(f"/{parent}", str(child), 0, transform[:3, 3], quaternion), is_static=True)
    for source, target in rng.integers(9, size=(10, 2)):
        assert np.allclose(poses[target] @ buffer.lookup_transform(str(source), str(target), 5), poses[source])


def test_lookup_interpolates_along_the_shorter_arc(moving_base):
    pose = moving_base.lookup_transform("base", "odom", 11)
    assert np.allclose(pose @ (1, 0, 0, 1), (2 + 0.5**0.5, 0.5**0.5, 0, 1))


@pytest.mark.parametrize(
    ("frame", "stamp", "error_class", "expected_message"),
    [
        ("base", 12.1, TransformPendingError, "latest"),
        ("base", 20, LocalizationError, "latest"),
        ("base", 9, LocalizationError, "earliest"),
        ("other", 11, LocalizationError, "no TF from 'other'"),
    ],
)
def test_lookup_never_extrapolates(moving_base, frame, stamp, error_class, expected_message):
    with pytest.raises(LocalizationError, match=expected_message) as caught:
        moving_base.lookup_transform(frame, "odom", stamp)
    assert caught.type is error_class


def test_buffer_follows_a_clock_that_jumps_back():
    buffer = TfBuffer()
    for stamp, x in ((110, 1), (100, 2), (101, 4)):
        buffer.add_message(make_tf_message("odom", "base", stamp, (x, 0, 0)))
    assert buffer.lookup_transform("base", "odom", 100.5)[0, 3] == pytest.approx(3)


def test_lookup_terminates_on_a_cycle(moving_base):
    moving_base.add_message(make_tf_message("base", "odom", 11))
    with pytest.raises(LocalizationError, match="no TF"):
        moving_base.lookup_transform("base", "map", 11)
