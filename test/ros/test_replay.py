"""A bag replayed to the nodes, compared with an offline survey of it."""

import time

from aqua_perception_msgs.msg import Counts
from rclpy.serialization import deserialize_message
from rosbags.rosbag2 import Reader
from rosidl_runtime_py.utilities import get_message
from sensor_msgs.msg import CompressedImage

from aqua_perception.survey.run import survey
from helpers.ros_client import TRANSIENT_LOCAL_QOS

SENSOR_DELIVERY_SECONDS = 0.05  # lets a frame's sensor readings arrive before its image


def read_bag(bag_directory, remaps):
    """Return the message type of each topic, and each serialised message as (topic, content)."""
    with Reader(bag_directory) as reader:
        topics = {connection.topic: remaps.get(connection.topic, connection.topic) for connection in reader.connections}
        message_types = {topics[connection.topic]: get_message(connection.msgtype) for connection in reader.connections}
        messages = [(topics[connection.topic], bytes(content)) for connection, _, content in reader.messages()]
    return message_types, messages


def test_nodes_and_survey_give_the_same_totals_for_a_bag(ros_client, bag, tmp_path):
    image_topic = f"{ros_client.image_topic}/image/compressed"
    camera_info_topic = f"{ros_client.image_topic}/camera_info"
    altitude_topic = f"{ros_client.image_topic}/altitude"
    ros_client.start_launch(image_topic=image_topic, altitude_topic=altitude_topic, device="cpu")
    remaps = {
        "/camera/image_raw/compressed": image_topic,
        "/camera/camera_info": camera_info_topic,
        "/altitude": altitude_topic,
    }
    message_types, messages = read_bag(bag, remaps)
    publishers = {
        topic: ros_client.create_publisher(topic, message_type, TRANSIENT_LOCAL_QOS)
        for topic, message_type in message_types.items()
    }
    counts = ros_client.collect_messages("counts", Counts)

    def wait_for_counts(stamp):
        ros_client.wait_until(lambda: any(message.header.stamp == stamp for message in counts))

    # The counter subscribes to TF only after it has received a camera_info.
    camera_info = dict(messages)[camera_info_topic]
    ros_client.wait_until(
        lambda: counts and all(publisher.get_subscription_count() for publisher in publishers.values()),
        lambda: publishers[camera_info_topic].publish(camera_info),
    )
    for topic, content in messages:
        if topic == image_topic:
            time.sleep(SENSOR_DELIVERY_SECONDS)
            publishers[topic].publish(content)
            wait_for_counts(deserialize_message(content, CompressedImage).header.stamp)
        else:
            publishers[topic].publish(content)
    expected_totals = survey(bag, tmp_path / "survey")["counts"]
    assert {entry.class_id: entry.total for entry in counts[-1].classes} == expected_totals
