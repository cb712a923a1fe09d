import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from lifecycle_msgs.msg import Transition
from sensor_msgs.msg import Image

from helpers.ros_client import StaticCamera


@pytest.mark.parametrize("composed", ["true", "false"])
def test_nodes_process_frames_only_while_a_manager_keeps_them_active(ros_client, unambiguous_image, composed):
    launch = ros_client.start_launch(composed=composed, autostart="false")
    camera = StaticCamera(ros_client, unambiguous_image)
    restored_images = ros_client.collect_messages("image_restored", Image, 5)

    def assert_detector_ignores_frames():
        detection_count = len(camera.detections)
        restored_images.clear()
        camera.wait_until(lambda: len(restored_images) >= 8)  # these are the detector's input
        assert len(camera.detections) == detection_count

    for node_name in ("restoration", "detector", "counter", "overlay"):
        assert ros_client.get_state(node_name) == "unconfigured"
        assert ros_client.change_state(node_name, id=Transition.TRANSITION_CONFIGURE)
        if node_name == "detector":
            assert_detector_ignores_frames()
        assert ros_client.change_state(node_name, label="activate")
    assert ros_client.set_parameter("counter", "max_gap", 600).successful  # so that tracks outlast the deactivation
    total = camera.wait_for_total(frame_count=20)
    assert total > 0
    assert not ros_client.change_state("detector", id=Transition.TRANSITION_CONFIGURE)

    assert ros_client.change_state("detector", label="deactivate")
    assert camera.wait_for_diagnostic("inactive").level == DiagnosticStatus.WARN
    assert_detector_ignores_frames()
    camera.wait_until(lambda: camera.counts[-1].stale)
    for label in ("cleanup", "configure", "activate"):
        assert ros_client.change_state("detector", label=label)
    assert camera.wait_for_total(frame_count=15) == total

    assert ros_client.change_state("counter", label="shutdown")
    camera.wait_until(lambda: camera.counts[-1].stale)
    assert ros_client.get_state("counter") == "finalized"
    assert "Traceback" not in launch.output
