import os
from pathlib import Path

import pytest
from vision_msgs.msg import Detection2DArray, LabelInfo

from aqua_perception.ros.conversions.detections import parse_detections_message
from aqua_perception.utils.files import get_share_directory
from helpers.fixtures import write_file
from helpers.ros_client import TRANSIENT_LOCAL_QOS


@pytest.fixture(scope="class")
def launch(shared_client, tmp_path_factory):
    text = (get_share_directory("config") / "underwater.yaml").read_text()
    text = text.replace("confidence: auto", "confidence: 0.7").replace("hold: 0.5", "hold: 1")
    params_path = write_file(tmp_path_factory.mktemp("config") / "params.yaml", text)
    return shared_client.start_launch(source="demo", params_file=params_path)


@pytest.fixture(scope="class")
def detections(shared_client):
    return shared_client.collect_messages("detections", Detection2DArray)


@pytest.mark.usefixtures("launch")
class TestLaunchWithParamsFile:
    """The tests share one launch. Those that change it come last."""

    def test_detector_applies_the_confidence_from_the_file(self, shared_client, detections):
        assert shared_client.get_parameter("detector", "confidence") == 0.7
        shared_client.wait_until(lambda: any(message.detections for message in detections))
        assert all((parse_detections_message(message).scores >= 0.7).all() for message in detections)

    def test_integer_in_the_file_is_declared_as_a_float(self, shared_client):
        assert repr(shared_client.get_parameter("counter", "alerts.sea_cucumber.hold")) == "1.0"

    def test_out_of_range_value_is_rejected_with_a_reason(self, shared_client):
        assert "'confidence' cannot be 1.5" in shared_client.set_parameter("detector", "confidence", 1.5).reason

    def test_read_only_parameter_is_rejected(self, shared_client):
        assert not shared_client.set_parameter("detector", "threads", 1).successful

    def test_invalid_alert_rule_is_rejected(self, shared_client):
        assert not shared_client.set_parameter("counter", "alerts.sea_cucumber.threshold", 0).successful

    def test_integer_is_accepted_for_a_float_parameter(self, shared_client):
        assert shared_client.set_parameter("restoration", "strength", 1).successful

    def test_changed_confidence_applies_to_detections_and_label_info(self, shared_client, detections):
        labels = shared_client.collect_messages("label_info", LabelInfo, TRANSIENT_LOCAL_QOS)
        assert shared_client.set_parameter("detector", "confidence", 1).successful
        shared_client.wait_until(lambda: labels and labels[-1].threshold == 1)
        shared_client.wait_until(
            lambda: len(detections) >= 10 and not any(message.detections for message in detections[-10:])
        )

    def test_nodes_export_their_results_and_exit_when_the_launcher_is_terminated(self, shared_client, launch):
        shared_client.get_state("overlay")  # responds once the nodes are running
        launch.popen.terminate()
        shared_client.wait_until(lambda: launch.has_exited)
        assert "Traceback" not in launch.output
        assert list(Path(os.environ["ROS_HOME"]).glob(f"*/played-demo{shared_client.namespace}/maps/*.csv"))
