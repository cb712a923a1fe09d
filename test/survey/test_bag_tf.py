"""Separating the TF and the sensors of several vehicles."""

from contextlib import closing

import numpy as np
import pytest

from aqua_perception.simulation.seabed import sensors
from aqua_perception.survey.bag_file import BagFile, deserialize_message
from aqua_perception.survey.bag_tf import TfFilter, get_tf_channels, select_tf_topics
from aqua_perception.survey.bag_topics import select_topics
from aqua_perception.survey.settings import SurveySettings
from helpers.bag_files import START_TIME_NS, BagEntry, make_image_entry, make_tf_entry, write_bag_entries


@pytest.mark.parametrize(
    ("camera_topic", "own_topics", "other_topics"),
    [
        ("/rov1/camera/image", ["/rov1/tf", "/rov1/tf_static", "/tf"], ["/rov2/tf", "/rov2/tf_static", "/rov10/tf"]),
        ("/camera/image", ["/tf", "/tf_static"], ["/rov2/tf", "/tf_old"]),
        ("/rov1/image", ["/rov1/tf_static"], ["/rov2/tf"]),
        ("/zed/image", ["/tf_static", "/robot/tf"], []),
        ("/zed/image", [], ["/rov1/tf", "/rov2/tf"]),
        ("rov1/image", ["rov1/tf", "tf"], ["rov2/tf"]),
    ],
)
def test_camera_takes_the_tf_of_its_namespaces(camera_topic, own_topics, other_topics):
    assert select_tf_topics(own_topics + other_topics, camera_topic) == set(own_topics)


def test_frame_is_taken_from_the_innermost_namespace(tmp_path):
    entries = [
        make_tf_entry("/tf", START_TIME_NS, 1.0),  # of a vehicle without a namespace
        make_tf_entry("/tf", START_TIME_NS + 1, 2.0, "map", "odom"),
        make_tf_entry("/rov/tf", START_TIME_NS + 2, 3.0),
    ]
    with closing(BagFile([write_bag_entries(tmp_path / "a.bag", entries)])) as bag:
        tf_filter = TfFilter(bag, ["/tf", "/rov/tf"])
        translations = [
            stamped.transform.translation.x
            for message in bag.read_messages(get_tf_channels(bag))
            for stamped in tf_filter.filter_transforms(message.channel.topic, deserialize_message(message).transforms)
        ]
    assert translations == [2, 3]


@pytest.mark.parametrize(
    ("namespaces_with_sensors", "namespaces_with_tf", "expected_topics"),
    [(["/rov2", "/rov1"], [""], ("/rov1/ping", "/rov1/fix")), (["/rov2"], ["/rov1", "/rov2"], (None, None))],
)
def test_camera_takes_the_sensors_of_its_vehicle(
    tmp_path, namespaces_with_sensors, namespaces_with_tf, expected_topics
):
    header = sensors.build_header(START_TIME_NS, "")
    gps_fix = {"header": header, "position_covariance": np.zeros(9)}
    entries = [make_image_entry("/rov1/camera/image", START_TIME_NS)]
    entries += [make_tf_entry(f"{namespace}/tf", START_TIME_NS, 1.0) for namespace in namespaces_with_tf]
    for namespace in namespaces_with_sensors:
        entries.append(BagEntry(f"{namespace}/ping", "sensor_msgs/msg/Range", START_TIME_NS, {"header": header}))
        entries.append(BagEntry(f"{namespace}/fix", "sensor_msgs/msg/NavSatFix", START_TIME_NS, gps_fix))

    with closing(BagFile([write_bag_entries(tmp_path / "a.bag", entries)])) as bag:
        topics = select_topics(bag, SurveySettings())

    assert (topics.altitude, topics.gps) == expected_topics
