import cv2
import pytest
from aqua_perception_msgs.msg import Alert, Counts
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from vision_msgs.msg import Detection2DArray

from aqua_perception.ros.runtime.diagnostics import Diagnostics, NodeStatus
from aqua_perception.ros.runtime.frame_statistics import Throughput
from helpers.ros_client import TRANSIENT_LOCAL_QOS, StaticCamera

PROCESSING = {"state": "active", "throughput": Throughput(rate_hz=10, latency_ms=5)}


@pytest.mark.parametrize(
    ("fields", "expected_level", "expected_message"),
    [
        ({"state": "inactive", "activation_error": "no GPU"}, DiagnosticStatus.ERROR, "activation failed: no GPU"),
        ({"state": "active", "warnings": ["dark"]}, DiagnosticStatus.OK, "idle"),
        ({"state": "active", "idle_reason": "no publisher"}, DiagnosticStatus.ERROR, "no input: no publisher"),
        ({"state": "active", "busy_seconds": 3}, DiagnosticStatus.ERROR, "too slow: one frame has taken 3 s so far"),
        ({**PROCESSING, "notice": "2D"}, DiagnosticStatus.OK, "10.0 frames/s, 5.0 ms latency, 0 skipped; 2D"),
        ({**PROCESSING, "warnings": ["dark", "2D"], "notice": "2D"}, DiagnosticStatus.WARN, "dark; 2D"),
    ],
    ids=["activation error", "idle", "no input", "blocked", "healthy", "warning"],
)
def test_diagnostics_derive_level_and_message_from_the_status(ros_client, fields, expected_level, expected_message):
    diagnostics = Diagnostics(ros_client.node, lambda: NodeStatus(**fields))
    messages = ros_client.collect_messages("/diagnostics", DiagnosticArray)

    def find_own_status():
        statuses = (message.status[0] for message in messages)
        return next((status for status in statuses if status.hardware_id == ros_client.namespace), None)

    status = ros_client.wait_until(find_own_status, diagnostics.publish_report)
    assert status.level == expected_level
    assert status.message == expected_message


def test_diagnostics_report_an_overloaded_detector(ros_client, seabed_image):
    slow_parameters = {"tiles": "true", "threads": 1, "precision": "float32"}
    ros_client.start_node("detector", remaps={"image": ros_client.image_topic}, parameters=slow_parameters)
    camera = StaticCamera(ros_client, cv2.resize(seabed_image, (1920, 1080)), frames_per_poll=3)
    key_values = {entry.key: entry.value for entry in camera.wait_for_diagnostic("too slow").values}
    assert int(key_values["skipped_frames"]) > 0


@pytest.fixture(scope="class")
def camera(shared_client, seabed_image):
    shared_client.start_launch()
    return StaticCamera(shared_client, seabed_image // 8)


class TestDarkStaticCamera:
    def test_diagnostics_warn_of_a_dark_image(self, camera):
        assert camera.wait_for_diagnostic("too dark").level == DiagnosticStatus.WARN

    def test_counts_become_stale(self, shared_client, camera):
        counts = shared_client.collect_messages("counts", Counts)
        assert "QoS" not in camera.wait_for_diagnostic("too dark").message
        camera.wait_until(lambda: any(message.stale and message.header.frame_id for message in counts))

    def test_camera_alert_is_raised(self, shared_client, camera):
        alerts = shared_client.collect_messages("alerts", Alert, TRANSIENT_LOCAL_QOS)
        assert shared_client.set_parameter("counter", "camera_hold", 1).successful
        assert camera.wait_until(lambda: any(alert.rule == "camera_dark" and alert.active for alert in alerts))

    def test_diagnostics_name_the_topic_of_an_incompatible_subscriber(self, shared_client, camera):
        shared_client.collect_messages("tracks", Detection2DArray, TRANSIENT_LOCAL_QOS)
        assert f"{shared_client.namespace}/tracks" in camera.wait_for_diagnostic("mismatched QoS").message
