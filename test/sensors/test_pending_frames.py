import pytest

from aqua_perception.counting.settings import LocalizationSettings
from aqua_perception.sensors.localizer import Localizer
from aqua_perception.sensors.pending_frames import PendingFrame, PendingFrameQueue
from helpers.sensor_messages import make_camera_info, make_tf_message

SETTINGS = LocalizationSettings(seabed_z=-2)


@pytest.fixture
def localizer():
    localizer = Localizer("camera_info", "altitude")
    localizer.calibration_source.add_message(make_camera_info())
    localizer.tf_buffer.add_message(make_tf_message("odom", "camera", 10))
    return localizer


def test_frame_waits_for_its_transform_and_keeps_its_order(localizer):
    queue = PendingFrameQueue(localizer)
    queue.add_frame(PendingFrame("first", "camera", 10.2, arrival_time=0))
    queue.add_frame(PendingFrame("second", "camera", 10, arrival_time=0))
    assert list(queue.pop_ready_frames(0.1, SETTINGS)) == []
    localizer.tf_buffer.add_message(make_tf_message("odom", "camera", 10.4, (4, 0, 0)))
    frames = list(queue.pop_ready_frames(0.2, SETTINGS))
    assert [frame.payload for frame in frames] == ["first", "second"]
    assert frames[0].view.position[0] == pytest.approx(2)


def test_frame_leaves_without_a_view_after_the_timeout(localizer):
    queue = PendingFrameQueue(localizer)
    queue.add_frame(PendingFrame("frame", "camera", 10.2, arrival_time=0))
    (frame,) = queue.pop_ready_frames(0.5, SETTINGS)
    assert frame.view is None
    assert frame.error.reason == "no TF from 'camera' to 'odom' at the frame's stamp"


@pytest.mark.parametrize("wait_for_all_sensors", [False, True])
def test_unstamped_frame_takes_the_latest_pose_at_once(localizer, wait_for_all_sensors):
    queue = PendingFrameQueue(localizer, wait_for_all_sensors)
    queue.add_frame(PendingFrame("frame", "camera", 0, arrival_time=0))
    (frame,) = queue.pop_ready_frames(0, SETTINGS)
    assert frame.view.seabed_z == -2
