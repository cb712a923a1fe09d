import pytest

from aqua_perception.ros.topics.stamped_buffer import StampedBuffer
from helpers.ros_client import make_header


@pytest.fixture
def buffer():
    buffer = StampedBuffer(capacity=4)
    for stamp, value in ((1, "a"), (2, "b"), (2, "c"), (3, "d")):
        buffer.append(make_header(stamp), value)
    return buffer


def test_find_match_returns_the_latest_value_with_the_stamp(buffer):
    assert buffer.find_match(make_header(2, "another_frame")) == "c"
    assert len(buffer) == 4


def test_pop_match_drops_the_match_and_older_values(buffer):
    assert buffer.pop_match(make_header(2)) == "c"
    assert len(buffer) == 1
    assert buffer.get_latest() == "d"


def test_pop_match_keeps_all_values_without_a_match(buffer):
    assert buffer.pop_match(make_header(9)) is None
    assert len(buffer) == 4


def test_append_evicts_the_oldest_value_at_capacity(buffer):
    buffer.append(make_header(4), "e")
    assert buffer.find_match(make_header(1)) is None
