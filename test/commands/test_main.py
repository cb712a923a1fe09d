import pytest

from helpers.fixtures import run_aqua


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*.*")}


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (("restore", ".", ".", "--overwrite"), "originals are never replaced"),
        (("restore", "a.png", "nested/b.JPG"), "--overwrite"),
        (("restore", "a.png", "b.mp4"), "must end in"),
        (("restore", "a.png", "b.png", "--set", "strength=2"), "'strength' cannot be '2'"),
        (("detect", "a.png", "--output", "labels.json"), "--overwrite"),
        (("detect", "a.png", "--output", "a.png", "--overwrite"), "originals are never replaced"),
        (("detect", "missing", "--output", "result.json"), "'missing' does not exist"),
        (("detect", "labels.json", "--output", "result.json"), "as a video"),
        (("detect", "a.png", "--output", "result.json", "--confidence", "35"), "'confidence' cannot be '35'"),
        (("detect", "a.png", "--output", "result.json", "--model", "missing"), "model 'missing'"),
    ],
)
def test_main_reports_invalid_input_in_one_line_and_changes_no_file(
    image_directory, monkeypatch, arguments, expected_message
):
    monkeypatch.chdir(image_directory)
    (image_directory / "labels.json").write_text('{"annotations": []}')
    original_files = read_files(image_directory)
    result = run_aqua(*arguments)
    assert result.returncode == 1
    assert expected_message in result.stderr.splitlines()[-1]
    assert read_files(image_directory) == original_files


def test_main_escapes_control_characters_in_logs_and_errors(tmp_path):
    for name in ("1\x1b[2J\n.nef", "2\x1b]0;title\x07\r.nef"):
        (tmp_path / name).touch()
    result = run_aqua("detect", tmp_path, "--output", tmp_path / "result.json")
    log_line, error_line = result.stderr.splitlines()
    assert r"2\x1b]0;title\x07\r.nef" in log_line
    assert r"1\x1b[2J\n.nef" in error_line
