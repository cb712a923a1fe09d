"""The fingerprint of a recording."""

import pytest

from aqua_perception.survey.recording import Recording, RecordingType, compute_fingerprint

SIZE = 1 << 26  # more than is sampled


def compute_video_fingerprint(path, size=SIZE, nonzero_offset=None):
    with path.open("wb") as file:
        file.truncate(size)
        if nonzero_offset is not None:
            file.seek(nonzero_offset)
            file.write(b"x")
    fingerprint = compute_fingerprint(Recording(RecordingType.VIDEO, path, (path,)))
    path.unlink()
    return fingerprint


def test_fingerprint_does_not_depend_on_the_path(tmp_path):
    assert compute_video_fingerprint(tmp_path / "a.mp4") == compute_video_fingerprint(tmp_path / "b.mp4")


@pytest.mark.parametrize("change", [{"size": SIZE + 1}, {"nonzero_offset": 0}, {"nonzero_offset": SIZE - 1}])
def test_fingerprint_depends_on_the_size_and_both_ends(tmp_path, change):
    assert compute_video_fingerprint(tmp_path / "a.mp4") != compute_video_fingerprint(tmp_path / "a.mp4", **change)
