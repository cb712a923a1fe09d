import pytest

from aqua_perception.errors import AquaError
from aqua_perception.ros.launching.wiring import build_image_remaps, list_node_names, parse_cameras

CAMERAS = {"front": "/f/image", "down": "image/compressed"}


@pytest.mark.parametrize("text", ["front=/f/image,down=image/compressed", " front = /f/image; down=image/compressed,"])
def test_parse_cameras_returns_topics_by_name(text):
    assert parse_cameras(text, "/unused") == CAMERAS


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("/a,/b", "name=topic pairs"),
        ("a=/x,a=/y", "duplicate"),
        ("a=/x,b=/x", "duplicate"),
        ("1=/x", "'1' is not a valid ROS name"),
        (",".join(f"c{index}=/t{index}" for index in range(17)), "up to 16"),
    ],
)
def test_parse_cameras_rejects_invalid_text(text, expected_error):
    with pytest.raises(AquaError, match=expected_error):
        parse_cameras(text, "/unused")


def test_cameras_share_one_detector():
    assert [name for name in list_node_names(CAMERAS) if "detector" in name] == ["detector"]


def test_camera_node_is_remapped_into_its_namespace():
    rules = build_image_remaps("down/counter", CAMERAS, "/rov", "restored")
    assert rules == ["__ns:=/rov/down", "image:=/rov/image/compressed"]


def test_detector_is_remapped_to_every_camera():
    rules = build_image_remaps("detector", CAMERAS, "", "raw")
    assert rules == ["front/image:=/f/image", "down/image:=/image/compressed"]


def test_detector_is_remapped_to_both_inputs_if_its_model_decides():
    rules = build_image_remaps("detector", {"": "/camera"}, "/rov", "auto")
    assert rules == ["image:=/rov/image_restored", "unrestored_image:=/camera"]


@pytest.mark.parametrize("cameras_argument", ["", "front={}", "{}", "a={0},b={0}", "front={}?channel=1"])
def test_url_in_place_of_a_topic_is_reported_without_its_password(cameras_argument):
    url = "rtsp://admin:s3cret@camera/live"
    with pytest.raises(AquaError) as error:
        parse_cameras(cameras_argument.format(url), url)
    assert "s3cret" not in str(error.value)
