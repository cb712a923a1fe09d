"""The counter with detections from a third-party detector."""

import itertools

from aqua_perception_msgs.msg import Alert, Counts
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray, LabelInfo, VisionClass

from aqua_perception.ros.conversions.detections import build_detections_message
from aqua_perception.sensors.headers import get_stamp_seconds
from helpers.fixtures import make_detections
from helpers.ros_client import TRANSIENT_LOCAL_QOS, StaticCamera, make_header


def make_irregular_message():
    """Return an array with a numeric class id, invalid scores, a very long id and extreme geometry."""
    detections = make_detections([(50, 50), (300, 200), (-9e5, 9e5), (9, 9)], score=87.0)
    message = build_detections_message(make_header(0), detections)
    message.detections[0].results[0].hypothesis.class_id = "7"
    message.detections[1].results[0].hypothesis.score = float("nan")
    message.detections[1].id = "海" * 5000
    message.detections[3].bbox.size_x = 1e-300
    message.detections[3].bbox.center.theta = float("inf")
    return message


def test_counter_counts_every_array_of_a_looping_bag(ros_client):
    parameters = {"alerts.pair.threshold": 2, "alerts.pair.hold": 0, "stale_after": 600}
    ros_client.start_node("counter", parameters=parameters)
    publisher = ros_client.create_publisher("detections", Detection2DArray, 100)
    counts = ros_client.collect_messages("counts", Counts)
    empty_message = Detection2DArray(header=make_header(99))
    ros_client.wait_until(
        lambda: any(not message.stale for message in counts), lambda: publisher.publish(empty_message)
    )

    headers = [make_header(start_stamp + index / 10) for start_stamp in (110, 100) for index in range(10)]
    for header in headers:
        publisher.publish(build_detections_message(header, make_detections([(50, 50), (200, 90)])))
    ros_client.wait_until(lambda: counts[-1].header == headers[-1])
    assert [message.header for message in counts[-20:]] == headers
    assert [(entry.class_id, entry.visible, entry.total) for entry in counts[-1].classes] == [("holothurian", 2, 4)]

    alerts = ros_client.collect_messages("alerts", Alert, TRANSIENT_LOCAL_QOS)
    ros_client.wait_until(lambda: alerts and alerts[-1].active)
    assert (alerts[-1].rule, alerts[-1].count, alerts[-1].severity) == ("pair", 2, Alert.WARNING)


def test_counter_and_overlay_tolerate_oversized_and_irregular_arrays(ros_client, seabed_image):
    counter = ros_client.start_node("counter")
    overlay = ros_client.start_node("overlay", remaps={"tracks": "detections", "image": ros_client.image_topic})
    publisher = ros_client.create_publisher("detections", Detection2DArray, 100)
    camera = StaticCamera(ros_client, seabed_image)
    overlay_images = ros_client.collect_messages("image_overlay", Image, 5)
    labels = LabelInfo(class_map=[VisionClass(class_id=7, class_name="crab Ø")])
    ros_client.create_publisher("label_info", LabelInfo, TRANSIENT_LOCAL_QOS).publish(labels)
    ros_client.wait_until(lambda: camera.counts and camera.counts[-1].classes)

    irregular_message = make_irregular_message()
    oversized_message = Detection2DArray(detections=[irregular_message.detections[0]] * 12_000)
    ros_client.wait_until(
        lambda: "in 4 MiB" in counter.output and "in 4 MiB" in overlay.output,
        lambda: publisher.publish(oversized_message),
    )

    stamps = itertools.count(100, 0.1)  # the same as the camera's

    def publish_inputs():
        irregular_message.header = make_header(next(stamps))
        publisher.publish(irregular_message)
        camera.publish_frames()

    ros_client.wait_until(lambda: overlay_images and get_stamp_seconds(overlay_images[-1].header) > 101, publish_inputs)
    ros_client.wait_until(lambda: camera.counts[-1].classes[0].total == 1, publish_inputs)
    assert [entry.class_id for entry in camera.counts[-1].classes] == ["crab Ø", "holothurian"]
    assert "Traceback" not in counter.output + overlay.output
