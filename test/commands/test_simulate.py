import json

import cv2
import pytest
from rosbags.highlevel import AnyReader

from helpers.fixtures import run_aqua


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("simulate") / "Ø 海"
    assert run_aqua("simulate", directory, "--pattern", "hover", "--rate", "1", "--dropped", "0.3").returncode == 0
    return directory


def test_simulate_writes_a_bag_and_its_ground_truth(output_directory):
    truth = json.loads((output_directory / "truth.json").read_text())
    assert sum(truth["counts"].values()) == len(truth["animals"]) > 0
    with AnyReader([output_directory]) as bag:
        latest = {connection.topic: bag.deserialize(data, connection.msgtype) for connection, _, data in bag.messages()}
        assert {topic.msgcount for topic in bag.topics.values()} == {1, truth["frames"]}
    assert cv2.imdecode(latest["/camera/image_raw/compressed"].data, cv2.IMREAD_COLOR).shape == (540, 960, 3)
    assert latest["/camera/camera_info"].k[0] == pytest.approx(816)
    assert latest["/altitude"].range == pytest.approx(latest["/tf"].transforms[0].transform.translation.z, abs=0.05)


def test_simulate_rejects_a_non_empty_directory(output_directory):
    result = run_aqua("simulate", output_directory)
    assert result.returncode == 1
    assert "new or empty" in result.stderr
