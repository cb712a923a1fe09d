"""Selecting a bag's camera topic."""

import pytest

from aqua_perception.survey.run import survey
from helpers.bag_files import START_TIME_NS, make_image_entry, write_bag_entries

IMAGE_TOPICS = [  # topic, encoding, bytes per pixel, message count
    ("/a/depth", "16UC1", 2, 9),
    ("/b", "32FC1", 4, 8),
    ("/aqua/image_overlay", "bgr8", 3, 7),
    ("/left", "bgr8", 3, 5),
    ("/right", "bgr8", 3, 4),
]


@pytest.fixture(scope="module")
def bag_path(tmp_path_factory):
    entries = [
        make_image_entry(topic, START_TIME_NS + index, encoding, bytes_per_pixel)
        for topic, encoding, bytes_per_pixel, message_count in IMAGE_TOPICS
        for index in range(message_count)
    ]
    return write_bag_entries(tmp_path_factory.mktemp("bags") / "a.bag", entries)


def test_default_camera_is_the_camera_topic_with_most_images(bag_path, tmp_path):
    (recording,) = survey(bag_path, tmp_path)["recordings"]
    assert recording["frames"] == 5
    assert recording["notes"][0].startswith("the camera is /left;")
    assert "/right" in recording["notes"][0]


def test_requested_camera_needs_no_leading_slash(bag_path, tmp_path):
    assert survey(bag_path, tmp_path, topic="right")["frames"] == 4


def test_missing_camera_error_lists_the_image_topics(bag_path, tmp_path):
    (recording,) = survey(bag_path, tmp_path, topic="/up")["recordings"]
    assert "/left, /right" in recording["faults"][0]
