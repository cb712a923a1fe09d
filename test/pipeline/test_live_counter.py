"""The frame of a live counter's map, across a restart."""

import pytest

from aqua_perception.counting.settings import CounterSettings
from aqua_perception.pipeline.live_counter import ImageLookup, LiveCounter
from aqua_perception.sensors.localizer import Localizer
from helpers.fixtures import make_detections
from helpers.sensor_messages import make_camera_info, make_header, make_tf_message


def run_counter(state_directory, pose_frame):
    """Count one animal below a camera whose poses are in `pose_frame`, and return the closed counter."""
    settings = CounterSettings(state_folder=str(state_directory), seabed_z=-2, camera_mount="0,0,0,0,90,0")
    localizer = Localizer("camera_info", "altitude")
    localizer.calibration_source.add_message(make_camera_info())
    localizer.tf_buffer.add_message(make_tf_message(pose_frame, "base_link"), is_static=True)
    live = LiveCounter(settings, "/aqua", None, localizer, ImageLookup(lambda _: None, lambda: None))
    for stamp in range(1, 6):
        live.add_detections(make_header("camera", stamp), make_detections([(320, 240)]), stamp)
        for frame in live.pop_ready_frames():
            live.count_frame(frame)
    live.recorder.close()
    return live


def test_saved_map_resumes_in_the_frame_that_its_poses_selected(tmp_path):
    run_counter(tmp_path, "map")
    live = run_counter(tmp_path, "map")
    assert (live.counter.get_map_snapshot().fixed_frame, live.counter.total) == ("map", 1)


@pytest.mark.parametrize(("saved_frame", "pose_frame"), [("map", "odom"), ("odom", "map")])
def test_saved_map_takes_no_poses_from_another_frame(tmp_path, saved_frame, pose_frame):
    run_counter(tmp_path, saved_frame)
    live = run_counter(tmp_path, pose_frame)
    assert f"no TF from 'camera' to '{saved_frame}'" in str(live.localization_error)
    assert live.counter.fixed_frame == saved_frame
