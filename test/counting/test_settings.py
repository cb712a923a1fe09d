import pytest

from aqua_perception.counting.settings import CounterSettings
from aqua_perception.errors import AquaError
from helpers.fixed_camera import make_settings


@pytest.mark.parametrize(
    ("rule", "expected_message"),
    [
        ({"threshold": 1.5}, "must be an integer"),
        ({"threshold": 2, "margin": 2}, r"threshold \(2\) must be greater than margin \(2\)"),
        ({"count": "density", "threshold": 0}, "greater than margin"),
        ({"count": "distance", "threshold": 50}, "at most 10 m"),
    ],
)
def test_rule_that_cannot_change_state_is_rejected(rule, expected_message):
    with pytest.raises(AquaError, match=expected_message):
        CounterSettings.validate_values(alerts={"rule": rule})


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({"ponds": {"a": [0, 0, 9, 9]}}, "'ponds.a' .* three vertices"),
        ({"ponds": {"a": [0, 0, 1, 0, 0.5, 0.9]}}, "in pixels"),
        ({"masks": {"a": [0, 0, 9, 9, 9, 0, 0, 9]}}, "in order along the boundary"),
        ({"alerts": {"a": {"count": "each", "threshold": 3}}}, "takes no threshold"),
        ({"alerts": {"a": {"count": "each", "hold": 60}}}, "takes no hold"),
        ({"alerts": {"a": {"count": "each", "cool_down": 60}}}, "takes no cool_down"),
        ({"alerts": {"a": {"count": "each", "margin": 0.5}}}, "takes no margin"),
        ({"alerts": {"camera_dark": {"threshold": 1}}}, "reserved"),
        ({"fixed_camera": False, "webhook": "http://secret"}, "^'alerts.fish.count' can be 'each' only with [^/]*$"),
    ],
)
def test_invalid_fixed_camera_settings_are_rejected(values, expected_message):
    with pytest.raises(AquaError, match=expected_message):
        make_settings(**values)


def test_dump_of_a_per_object_rule_is_accepted():
    settings = make_settings()
    assert make_settings(alerts=settings.model_dump()["alerts"]).alerts["fish"].count == "each"
