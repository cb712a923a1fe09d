import sys

import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from vision_msgs.msg import LabelInfo

from aqua_perception.models.model_file import find_model, read_model, write_model
from helpers.fixtures import make_noise_image, write_file
from helpers.model_files import write_model_with_profile
from helpers.ros_client import TRANSIENT_LOCAL_QOS, StaticCamera

FAILING_DETECTOR_SCRIPT = """
import itertools
from aqua_perception.detection.cpu_backend import OpenVinoEngine
from aqua_perception.ros.main import detector

call_indices = itertools.count()
original_call = OpenVinoEngine.__call__

def fail_on_sixth_call(self, images):
    if next(call_indices) == 5:
        raise RuntimeError("out of memory")
    return original_call(self, images)

OpenVinoEngine.__call__ = fail_on_sixth_call
detector()
"""


def get_latest_class_names(camera):
    elements = camera.detections[-1].detections if camera.detections else []
    return {element.results[0].hypothesis.class_id for element in elements}


def test_detector_runs_without_a_launch(ros_client, seabed_image):
    ros_client.start_node("detector", remaps={"image": ros_client.image_topic})
    camera = StaticCamera(ros_client, seabed_image)
    camera.wait_until(lambda: camera.detections)
    assert camera.detections[0].detections


def test_diagnostics_report_domain_shift_without_a_warning(ros_client, seabed_image, tmp_path):
    model_path = write_model_with_profile(tmp_path / "noise.safetensors", map(make_noise_image, range(100)))
    ros_client.start_node("detector", remaps={"image": ros_client.image_topic}, parameters={"model": model_path})
    camera = StaticCamera(ros_client, seabed_image)
    assert camera.wait_for_diagnostic("domain shift: 100%").level == DiagnosticStatus.OK


def test_inference_error_fails_only_one_frame(ros_client, seabed_image):
    ros_arguments = ros_client.build_ros_arguments({"image": ros_client.image_topic}, {"device": "cpu"})
    ros_client.start_process(sys.executable, "-c", FAILING_DETECTOR_SCRIPT, *ros_arguments)
    camera = StaticCamera(ros_client, seabed_image)
    key_values = {entry.key: entry.value for entry in camera.wait_for_diagnostic("out of memory").values}
    assert key_values["failed_frames"] == "1"
    assert key_values["device"].startswith("cpu")
    camera.wait_until(lambda: len(camera.detections) > 10)


@pytest.fixture(scope="class")
def launch(shared_client):
    return shared_client.start_launch()


@pytest.fixture(scope="class")
def camera(shared_client, seabed_image):
    return StaticCamera(shared_client, seabed_image)


@pytest.mark.usefixtures("launch")
class TestModelSwap:
    """The tests share one launch. Those that change its model come last."""

    def test_missing_model_is_rejected(self, shared_client):
        assert "neither a file nor" in shared_client.set_parameter("detector", "model", "other").reason

    def test_truncated_model_is_rejected(self, shared_client, tmp_path):
        model_path = write_file(tmp_path / "truncated.safetensors", find_model("tinier-fast").read_bytes()[:9000])
        assert "corrupt" in shared_client.set_parameter("detector", "model", str(model_path)).reason

    def test_failed_load_keeps_the_previous_model(self, shared_client, camera, tmp_path):
        info, weights = read_model(find_model("tinier-fast"))
        model_path = tmp_path / "incomplete.safetensors"
        write_model(model_path, info, dict(list(weights.items())[:3]))
        result = shared_client.set_parameter("detector", "model", str(model_path))
        if result.successful:  # the response may precede the failure
            camera.wait_for_diagnostic("keeping the model 'tinier-fast'")
        camera.detections.clear()
        camera.wait_until(lambda: "echinus" in get_latest_class_names(camera))
        assert shared_client.get_parameter("detector", "model") == "tinier-fast"

    def test_input_follows_the_images_that_the_model_was_trained_on(self, shared_client, launch, camera, tmp_path):
        info, weights = read_model(find_model("tinier-fast"))
        model_path = tmp_path / "raw.safetensors"
        write_model(model_path, info.model_copy(update={"training": {"detect_on": "raw"}}), weights)
        assert shared_client.set_parameter("detector", "model", str(model_path)).successful
        camera.wait_until(lambda: f"reading {shared_client.image_topic}" in launch.output)
        assert shared_client.change_state("restoration", label="deactivate")
        camera.wait_for_total(frame_count=10)
        assert shared_client.change_state("restoration", label="activate")

    def test_new_model_takes_effect_and_persists_across_a_crash(self, shared_client, launch, camera, tmp_path):
        info, weights = read_model(find_model("tinier-fast"))
        model_path = tmp_path / "relabelled.safetensors"
        thresholds = {"confidence": 0.5, "image_thresholds": {}, "video_thresholds": {}}
        write_model(model_path, info.model_copy(update={"classes": ("a", "b", "c", "d"), **thresholds}), weights)
        labels = shared_client.collect_messages("label_info", LabelInfo, TRANSIENT_LOCAL_QOS)
        assert shared_client.set_parameter("detector", "model", str(model_path)).successful
        camera.wait_until(lambda: "b" in get_latest_class_names(camera))
        camera.wait_until(lambda: labels and labels[-1].class_map[0].class_name == "a")
        assert labels[-1].threshold == 0.5
        assert shared_client.get_parameter("detector", "confidence") == "auto"  # as a parameter dump must store it
        launch.find_child("pipeline").kill()
        camera.wait_until(lambda: launch.output.count("relabelled on cpu") == 2)
