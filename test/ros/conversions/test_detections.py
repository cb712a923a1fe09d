from dataclasses import replace

import numpy as np
import pytest
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from aqua_perception.errors import AquaError
from aqua_perception.ros.conversions.detections import (
    MISSING_TRACK_ID,
    build_detections_message,
    create_detections_encoder,
    parse_detections_message,
)
from helpers.fixtures import make_detections
from helpers.ros_client import make_header


def make_message(box_count):
    return build_detections_message(make_header(1), make_detections([(10, 10)] * box_count, score=0.5))


def parse_track_ids(*id_strings):
    message = make_message(len(id_strings))
    for element, id_string in zip(message.detections, id_strings, strict=True):
        element.id = id_string
    return parse_detections_message(message).track_ids


def test_detections_round_trip_preserves_boxes_names_and_scores(rng):
    expected = make_detections(rng.uniform(0, 500, (6, 2)), 30, rng.integers(0, 4, 6), rng.random(6))
    actual = parse_detections_message(build_detections_message(make_header(1), expected))
    assert np.allclose(actual.boxes, expected.boxes)
    assert actual.names == expected.names
    assert actual.scores.tolist() == expected.scores.tolist()
    assert actual.track_ids is None


def test_tracks_round_trip_preserves_integer_ids():
    tracks = replace(make_detections([(50, 50), (90, 90)]), track_ids=np.array((7, 8)))
    message = build_detections_message(make_header(1), tracks)
    assert [element.id for element in message.detections] == ["7", "8"]
    assert parse_detections_message(message).track_ids.tolist() == [7, 8]


def test_non_numeric_ids_are_hashed_to_stable_integers():
    id_strings = ("fish-a", "海" * 5000, "9" * 30, "²")
    track_ids = parse_track_ids(*id_strings)
    assert track_ids.dtype.kind == "i"
    assert len(set(track_ids)) == len(id_strings)
    assert parse_track_ids(*reversed(id_strings)).tolist() == track_ids[::-1].tolist()


def test_empty_id_among_tracks_becomes_the_missing_id():
    assert parse_track_ids("3", "").tolist() == [3, MISSING_TRACK_ID]


def test_invalid_boxes_are_dropped():
    message = make_message(3)
    message.detections[0].bbox.center.position.x = float("nan")
    message.detections[1].bbox.size_y = -3.0
    assert len(parse_detections_message(message)) == 1


def test_rotated_box_becomes_its_axis_aligned_bounding_box():
    message = make_message(1)
    box = message.detections[0].bbox
    box.size_y = 10.0
    box.center.theta = np.pi / 2
    assert np.allclose(parse_detections_message(message).boxes, [(5, -10, 15, 30)])


def test_class_is_the_best_hypothesis_or_unknown():
    message = make_message(2)
    message.detections[0].results.clear()
    better_result = ObjectHypothesisWithPose()
    better_result.hypothesis.class_id = "crab"
    better_result.hypothesis.score = 0.8
    message.detections[1].results.append(better_result)
    assert parse_detections_message(message).names == ["unknown", "crab"]


@pytest.mark.parametrize(("element_count", "expected_error"), [(1, "no finite box"), (1001, "the limit is 1000")])
def test_unusable_array_is_rejected_instead_of_read_as_empty(element_count, expected_error):
    with pytest.raises(AquaError, match=expected_error):
        parse_detections_message(Detection2DArray(detections=[Detection2D()] * element_count))


def test_encoder_retains_nothing_from_the_previous_frame():
    encode = create_detections_encoder()
    tracks = replace(make_detections([(50, 50), (90, 90)], class_id=1), track_ids=np.array((7, 8)))
    encode(make_header(1, "old"), tracks)
    header = make_header(1, "new")
    for detections in (make_detections([(20, 30)], score=0.5), make_detections([])):
        assert encode(header, detections) == build_detections_message(header, detections)
