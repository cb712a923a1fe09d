"""`underwater.launch.py`, run with `ros2 launch` and observed over DDS."""

import csv
import itertools
import json
import re
import signal
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import yaml
from aqua_perception_msgs.msg import Alert, Counts
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection2DArray, LabelInfo

from aqua_perception.restoration.restorer import Restorer
from aqua_perception.ros.conversions.detections import parse_detections_message
from aqua_perception.ros.conversions.images import build_compressed_image_message, build_image_message
from aqua_perception.utils.files import get_share_directory
from helpers.fixtures import CLASSES, compute_recall
from helpers.ros_client import (
    TRANSIENT_LOCAL_QOS,
    StaticCamera,
    decode_pixels,
    find_by_header,
    make_header,
    sum_totals,
)


@pytest.fixture(scope="class", params=["true", "false"], ids=["composed", "separate"])
def demo(request, create_ros_client):
    with create_ros_client() as client:
        demo = SimpleNamespace(
            client=client,
            launch=client.start_launch(source="demo", composed=request.param),
            counts=client.collect_messages("counts", Counts),
            tracks=client.collect_messages("tracks", Detection2DArray),
            restored_images=client.collect_messages("image_restored", Image, 5),
            overlay_images=client.collect_messages("image_overlay", Image, 5),
            diagnostics=client.collect_messages("/diagnostics", DiagnosticArray),
        )
        client.wait_until(lambda: demo.counts and sum(entry.total > 0 for entry in demo.counts[-1].classes) == 4)
        yield demo


def list_saved_paths(launch, content):
    return [Path(text) for text in re.findall(f"saved the {content} in '(.*)'", launch.output)]


def read_total(path):
    return sum(int(row["total"]) for row in csv.DictReader(path.read_text().splitlines()))


class TestDemo:
    """The tests share one launch in each mode. The one that stops it comes last."""

    def test_counts_cover_the_model_classes(self, demo):
        assert {entry.class_id for entry in demo.counts[-1].classes} == set(CLASSES)

    def test_every_track_has_an_id(self, demo):
        track_ids = [element.id for message in demo.tracks for element in message.detections]
        assert track_ids
        assert all(track_ids)

    def test_overlay_draws_tracks_on_the_restored_image_with_the_same_stamp(self, demo):
        def find_matching_messages():
            for overlay in reversed(demo.overlay_images):
                restored = find_by_header(demo.restored_images, overlay.header)
                tracks = find_by_header(demo.tracks, overlay.header)
                if restored and tracks and tracks.detections:
                    return overlay, restored, tracks
            return None

        overlay, restored, tracks = demo.client.wait_until(find_matching_messages)
        is_changed = (decode_pixels(overlay)[: restored.height] != decode_pixels(restored)).any(2)
        assert 0 < is_changed.mean() < 0.3
        for left, top, _, bottom in parse_detections_message(tracks).boxes.round().astype(int):
            if 0 <= left < overlay.width - 2 and 0 <= top < bottom < restored.height:
                assert is_changed[top:bottom, left].all()

    def test_compressed_overlay_matches_the_raw_one(self, demo):
        jpeg_messages = demo.client.collect_messages("image_overlay/compressed", CompressedImage, 5)
        demo.client.wait_until(lambda: jpeg_messages and find_by_header(demo.overlay_images, jpeg_messages[-1].header))
        raw_message = find_by_header(demo.overlay_images, jpeg_messages[-1].header)
        assert cv2.absdiff(decode_pixels(jpeg_messages[-1]), decode_pixels(raw_message)).mean() < 5

    def test_viewer_layouts_show_only_published_topics(self, demo):
        config_directory = get_share_directory("config")
        rviz_config = yaml.safe_load((config_directory / "aqua.rviz").read_text())["Visualization Manager"]
        assert {"Class": "rviz_default_plugins/MoveCamera"} in rviz_config["Tools"]
        rviz_topics = [display["Topic"]["Value"] for display in rviz_config["Displays"] if "Topic" in display]
        foxglove_panels = json.loads((config_directory / "aqua.foxglove.json").read_text())["configById"]
        foxglove_topics = re.findall(r'"/aqua/([\w/]+)', json.dumps(foxglove_panels))
        assert foxglove_topics
        topics = [f"{demo.client.namespace}/{topic}" for topic in rviz_topics + foxglove_topics]
        demo.client.wait_until(lambda: all(demo.client.node.count_publishers(topic) for topic in topics))

    def test_late_subscriber_receives_label_info(self, demo):
        labels = demo.client.collect_messages("label_info", LabelInfo, TRANSIENT_LOCAL_QOS)
        demo.client.wait_until(lambda: labels)
        assert tuple(entry.class_name for entry in labels[0].class_map) == CLASSES

    def test_late_subscriber_receives_the_sea_cucumber_alert(self, demo):
        alerts = demo.client.collect_messages("alerts", Alert, TRANSIENT_LOCAL_QOS)
        assert demo.client.wait_until(lambda: any(alert.rule == "sea_cucumber" and alert.active for alert in alerts))

    def test_status_is_logged_and_published(self, demo):
        demo.client.wait_until(lambda: "frames/s" in demo.launch.output and "in view/total" in demo.launch.output)
        statuses = [status for message in demo.diagnostics for status in message.status]
        healthy_names = {status.name for status in statuses if status.level == status.OK}
        assert f"{demo.client.name}/front/detector: pipeline" in healthy_names

    def test_unknown_target_class_is_rejected(self, demo):
        assert "classes are holothurian" in demo.client.set_parameter("counter", "wanted", "sea cucumber").reason

    def test_reset_exports_the_results(self, demo):
        total = sum_totals(demo.counts[-1])
        assert Path(demo.client.call_service(Trigger, "reset").message).is_file()
        totals_paths = demo.client.wait_until(lambda: list_saved_paths(demo.launch, "totals"))
        assert read_total(totals_paths[0]) >= total

    def test_sigint_exports_the_results_and_stops_the_launch_cleanly(self, demo):
        start_index = len(demo.counts)
        demo.client.wait_until(lambda: len(demo.counts) > start_index + 30 and sum_totals(demo.counts[-1]))
        earlier_export_count = len(list_saved_paths(demo.launch, "totals"))
        demo.launch.popen.send_signal(signal.SIGINT)
        demo.client.wait_until(lambda: demo.launch.has_exited)
        assert demo.launch.popen.returncode == 0
        assert "Traceback" not in demo.launch.output
        assert read_total(list_saved_paths(demo.launch, "totals")[earlier_export_count]) >= sum_totals(demo.counts[-1])


@pytest.mark.parametrize(
    ("composed", "qos"),
    [("true", qos_profile_sensor_data), ("true", 5), ("false", 5)],
    ids=["best effort", "reliable", "separate"],
)
def test_outputs_have_the_header_and_size_of_their_frame(ros_client, detector, seabed_image, composed, qos):
    launch = ros_client.start_launch(composed=composed, device="cpu")
    camera = ros_client.create_publisher(ros_client.image_topic, Image, qos)
    detections_messages = ros_client.collect_messages("detections", Detection2DArray)
    restored_images = ros_client.collect_messages("image_restored", Image, 5)

    def detect_over_ros(stamp, image):
        header = make_header(stamp)
        ros_client.wait_until(
            lambda: find_by_header(detections_messages, header) and find_by_header(restored_images, header),
            lambda: camera.publish(build_image_message(header, image)),
        )
        assert decode_pixels(find_by_header(restored_images, header)).shape == image.shape
        message = find_by_header(detections_messages, header)
        assert all(element.header == header for element in message.detections)
        return parse_detections_message(message)

    for stamp, size in ((123.000000456, (640, 360)), (124, (1920, 1080)), (100, (640, 360))):
        image = cv2.resize(seabed_image, size)
        expected = detector(Restorer()(image))
        assert compute_recall(expected[expected.scores > 0.5], detect_over_ros(stamp, image), 0.8) == 1

    # An invalid frame does not affect the next one.
    ros_client.wait_until(lambda: "skipped a frame" in launch.output, lambda: camera.publish(Image(encoding="bgr8")))
    assert len(detect_over_ros(101, np.zeros((48, 64, 3), np.uint8))) == 0


def test_compressed_images_without_stamps_are_counted_and_drawn(ros_client, seabed_image):
    image_topic = f"{ros_client.image_topic}/compressed"
    ros_client.start_launch(image_topic=image_topic, detect_on="raw")
    camera = ros_client.create_publisher(image_topic, CompressedImage)
    counts = ros_client.collect_messages("counts", Counts)
    overlay_images = ros_client.collect_messages("image_overlay", Image, 5)
    message = build_compressed_image_message(make_header(0), seabed_image)
    ros_client.wait_until(
        lambda: overlay_images and counts and sum_totals(counts[-1]) > 0, lambda: camera.publish(message)
    )
    overlay = decode_pixels(overlay_images[-1])[: len(seabed_image)]  # without the counts panel
    assert (overlay[-20:] == decode_pixels(message)[-20:]).mean() > 0.9


def test_missing_input_is_diagnosed_and_makes_counts_stale(ros_client, seabed_image):
    launch = ros_client.start_launch()
    counts = ros_client.collect_messages("counts", Counts)
    alerts = ros_client.collect_messages("alerts", Alert, TRANSIENT_LOCAL_QOS)

    def list_stale_transitions():
        return [alert.active for alert in alerts if alert.rule == "stale"]

    def has_visible_animals():
        return any(entry.visible for entry in counts[-1].classes)

    ros_client.wait_until(lambda: counts and alerts and f"no publisher on {ros_client.image_topic}" in launch.output)
    assert all(message.stale for message in counts)

    StaticCamera(ros_client, seabed_image).wait_until(has_visible_animals)
    ros_client.wait_until(lambda: counts[-1].stale and len(list_stale_transitions()) >= 3)
    assert has_visible_animals()  # stale counts keep their last values
    assert list_stale_transitions()[:3] == [True, False, True]


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ({"source": "\x1b[2J.mp4"}, r"source '\x1b[2J.mp4' does not exist"),
        ({"params_file": "classes.yaml", "composed": "false"}, "'wanted' names 'sea cucumber'"),
        ({"confidence": "0.9"}, "'confidence' is not a launch argument"),
        ({"source": "none.mp4", "composed": "false"}, "source 'none.mp4' does not exist"),
        ({"model": "none.safetensors"}, "model 'none.safetensors' is neither"),
        ({"model": "params.yaml"}, "model 'params.yaml' is corrupt"),
        ({"device": "tpu"}, "'device' cannot be 'tpu'"),
        ({"params_file": "params.yaml"}, "'confidance' is not a known setting"),
        ({"params_file": "none.yaml"}, "cannot read params_file 'none.yaml'"),
        ({"image_topic": "my camera"}, "'my camera' is not a valid ROS name"),
    ],
    ids=str,
)
def test_invalid_argument_ends_the_launch_with_one_error(ros_client, tmp_path, monkeypatch, arguments, expected_error):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "params.yaml").write_text("/**: {ros__parameters: {confidance: 0.5}}")
    (tmp_path / "classes.yaml").write_text("counter: {ros__parameters: {wanted: sea cucumber}}")
    launch = ros_client.start_launch(**arguments)
    ros_client.wait_until(lambda: launch.has_exited)
    assert launch.popen.returncode == 1
    assert launch.output.count(expected_error) == 1
    assert "Traceback" not in launch.output


@pytest.mark.parametrize("composed", ["true", "false"])
def test_cameras_share_one_detector_and_keep_separate_results(ros_client, composed, dive, seabed_image):
    blank_topic = f"{ros_client.image_topic}/blank"
    seabed_topic = f"{ros_client.image_topic}/seabed/compressed"
    launch = ros_client.start_launch(cameras=f"blank={blank_topic},seabed={seabed_topic}", composed=composed)
    blank_camera = ros_client.create_publisher(blank_topic, Image)
    seabed_camera = ros_client.create_publisher(seabed_topic, CompressedImage)
    blank_detections = ros_client.collect_messages("blank/detections", Detection2DArray)
    seabed_detections = ros_client.collect_messages("seabed/detections", Detection2DArray)
    blank_counts = ros_client.collect_messages("blank/counts", Counts)
    seabed_counts = ros_client.collect_messages("seabed/counts", Counts)
    blank_image = np.full_like(seabed_image, 90)
    upscaled_image = cv2.resize(seabed_image, None, fx=2, fy=2)
    stamps = itertools.count(100, 0.1)

    def publish_frames(is_seabed_camera_enabled=True):
        stamp = next(stamps)
        blank_camera.publish(build_image_message(make_header(stamp, "blank"), blank_image))
        if is_seabed_camera_enabled:
            seabed_camera.publish(build_compressed_image_message(make_header(stamp, "seabed"), upscaled_image))

    outputs = (blank_detections, seabed_detections, blank_counts, seabed_counts)
    ros_client.wait_until(lambda: all(outputs) and sum_totals(seabed_counts[-1]) > 0, publish_frames)
    assert {message.header.frame_id for message in blank_detections} == {"blank"}
    assert {message.header.frame_id for message in seabed_detections} == {"seabed"}
    assert not any(message.detections for message in blank_detections)
    detections = parse_detections_message(seabed_detections[-1])
    assert compute_recall(replace(detections, boxes=detections.boxes / 2), dive.get_ground_truth(1.0), 0.2) > 0.8

    ros_client.wait_until(
        lambda: seabed_counts[-1].stale and not blank_counts[-1].stale,
        lambda: publish_frames(is_seabed_camera_enabled=False),
    )
    assert launch.output.count(", reading") == 1  # logged once per detector
