"""Validation of a survey's options."""

import pytest

from aqua_perception.errors import AquaError
from aqua_perception.survey.run import survey


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        ({"counter": {"webhook": "x"}}, "'webhook' applies only to the counter node"),
        ({"pictures": "slides"}, "'pictures' .*'slides'"),
        ({"rate": 0}, "'rate' .*0"),
    ],
)
def test_survey_rejects_an_invalid_option_by_its_public_name(tmp_path, options, expected_error):
    with pytest.raises(AquaError, match=expected_error):
        survey(tmp_path / "a.mp4", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
