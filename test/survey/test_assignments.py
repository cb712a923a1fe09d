"""The values of `--set`."""

import pytest

from aqua_perception.counting.settings import CounterSettings
from aqua_perception.errors import AquaError
from aqua_perception.survey.assignments import parse_assignments

TRIANGLE = [0, 0, 90, 0, 90, 90]


@pytest.mark.parametrize(
    ("assignments", "expected_values"),
    [
        (["masks.aerator=0,0,90,0,90,90"], {"masks": {"aerator": TRIANGLE}}),
        (["ponds.No. 1 = [[0, 0], [90, 0], [90, 90]]"], {"ponds": {"No. 1": TRIANGLE}}),
        (["ponds={no: [[0,0],[90,0],[90,90]]}", "ponds.2=0 0 90 0 90 90"], {"ponds": {"no": TRIANGLE, "2": TRIANGLE}}),
        (['masks={"a":[0,0,90,0,90,90]}'], {"masks": {"a": TRIANGLE}}),
        (["fixed_frame:=map", "dwell=5"], {"fixed_frame": "map", "dwell": 5}),
    ],
)
def test_assignments_give_the_counter_settings(assignments, expected_values):
    settings = CounterSettings.validate_values(**parse_assignments(assignments))
    assert settings.model_dump(include=set(expected_values)) == expected_values


@pytest.mark.parametrize(
    ("assignment", "expected_error"),
    [("dwell", "expected NAME=VALUE"), ("masks=0,0,9,0,9,9", "needs a name"), ("masks={a: [", "not valid YAML")],
)
def test_invalid_assignment_is_rejected(assignment, expected_error):
    with pytest.raises(AquaError, match=expected_error):
        parse_assignments([assignment])
