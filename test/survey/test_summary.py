"""The summary over several recordings."""

import pytest

from aqua_perception.errors import AquaError
from aqua_perception.survey.recording import RecordingType
from aqua_perception.survey.results import RecordingResult
from aqua_perception.survey.summary import require_complete_survey, summarize_recording, summarize_survey


def make_summary(errors_by_name):
    results = [
        RecordingResult(name=name, recording_type=RecordingType.VIDEO, errors=errors)
        for name, errors in errors_by_name.items()
    ]
    return summarize_survey([summarize_recording(result) for result in results], "model", 0.5, [])


def test_require_complete_survey_accepts_recordings_without_errors():
    require_complete_survey(make_summary({"a.mp4": []}))


@pytest.mark.parametrize(
    ("errors_by_name", "expected_error"),
    [
        ({"a.mp4": [], "b.mp4": ["first", "second"]}, r"b\.mp4: first$"),
        ({"a.mp4": ["first"], "b.mp4": ["second"], "c.mp4": ["third"]}, r"a\.mp4: first \(and 2 more recordings\)$"),
    ],
)
def test_require_complete_survey_quotes_the_first_error(errors_by_name, expected_error):
    with pytest.raises(AquaError, match=expected_error):
        require_complete_survey(make_summary(errors_by_name))
