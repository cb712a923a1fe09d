import pytest

from aqua_perception.counting.settings import CounterSettings
from aqua_perception.errors import AquaError
from aqua_perception.sensors.calibration import read_calibration_file
from helpers.fixtures import write_file
from helpers.vehicle_stacks import CALIBRATION_YAML


def test_package_url_is_resolved_in_the_sourced_workspaces(tmp_path, monkeypatch):
    write_file(tmp_path / "share" / "rov" / "down.yaml", CALIBRATION_YAML)
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"{tmp_path / 'other'}:{tmp_path}")
    info = read_calibration_file("package://rov/down.yaml")
    assert (info.width, info.height, info.k[0]) == (320, 240, 160)


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("", "it is not a mapping"),
        ("[image]\nwidth\n800", "not a ROS camera calibration YAML"),
        (CALIBRATION_YAML.replace("image_width", "width"), "image_width: Field required"),
        (CALIBRATION_YAML.replace("[160, 0, 159.5, 0, 160,", "[160,"), "camera_matrix.data"),
        (CALIBRATION_YAML.replace("160", "0"), "not calibrated"),
        (CALIBRATION_YAML.replace("plumb_bob", "unknown"), "unknown"),
    ],
)
def test_invalid_file_is_rejected_with_its_cause(tmp_path, text, expected_error):
    text = text.replace("[0, 0, 0, 0, 0]", "[0.1, 0, 0, 0, 0]")
    with pytest.raises(AquaError, match=expected_error):
        read_calibration_file(str(write_file(tmp_path / "camera.yaml", text)))


def test_missing_file_is_rejected(tmp_path):
    with pytest.raises(AquaError, match=r"camera\.yaml' is not a file"):
        read_calibration_file(str(tmp_path / "camera.yaml"))


@pytest.mark.parametrize("value", ["0.2,0,-0.1,0,90,0", "[0.2, 0, -0.1, 0, 90, 0]", [0.2, 0.0, -0.1, 0.0, 90.0, 0.0]])
def test_camera_mount_is_text_or_a_list(value):
    assert CounterSettings(camera_mount=value).camera_mount_values == (0.2, 0, -0.1, 0, 90, 0)


@pytest.mark.parametrize(
    ("values", "expected_error"),
    [
        ({"camera_mount": "0,0,90"}, "six numbers"),
        ({"camera_mount": "0,0,nan,0,90,0"}, "within 100 m"),
        ({"camera_mount": "0,0,0,0,inf,0"}, "within 360 degrees"),
        ({"field_of_view": 1.4}, "not radians"),
        ({"field_of_view": 180}, "'field_of_view' cannot be 180"),
    ],
)
def test_invalid_geometry_is_rejected(values, expected_error):
    with pytest.raises(AquaError, match=expected_error):
        CounterSettings.validate_values(**values)
