import pytest

from aqua_perception.errors import AquaError
from aqua_perception.utils.files import (
    commit_directory,
    lock_directory,
    require_distinct_outputs,
    require_empty_directory,
    require_writable_output,
    write_atomically,
)
from helpers.fixtures import write_file


def read_directory(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def write_and_fail(context_manager, relative_path=""):
    with context_manager as temporary_path:
        write_file(temporary_path / relative_path, "incomplete")
        raise KeyboardInterrupt


def test_write_atomically_replaces_file_at_end_of_block(tmp_path):
    path = write_file(tmp_path / "output.txt", "old")
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        assert path.read_text() == "old"
    assert read_directory(tmp_path) == {"output.txt": "new"}


def test_write_atomically_leaves_directory_unchanged_on_error(tmp_path):
    path = write_file(tmp_path / "output.txt", "old")
    with pytest.raises(KeyboardInterrupt):
        write_and_fail(write_atomically(path))
    assert read_directory(tmp_path) == {"output.txt": "old"}


def test_commit_directory_moves_entries_at_end_of_block(tmp_path):
    with commit_directory(tmp_path) as staging_directory:
        write_file(staging_directory / "output.txt", "new")
        assert not (tmp_path / "output.txt").exists()
    assert read_directory(tmp_path) == {"output.txt": "new"}


def test_commit_directory_leaves_directory_empty_on_error(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        write_and_fail(commit_directory(tmp_path), "output.txt")
    assert read_directory(tmp_path) == {}


def test_lock_directory_is_exclusive_until_closed(tmp_path):
    with lock_directory(tmp_path, "in use"), pytest.raises(AquaError, match="in use"):
        lock_directory(tmp_path, "in use")
    lock_directory(tmp_path, "in use").close()


@pytest.mark.parametrize("relative_path", [".", "missing"])
def test_require_empty_directory_accepts_empty_or_missing_directory(tmp_path, relative_path):
    require_empty_directory(tmp_path / relative_path)


@pytest.mark.parametrize("relative_path", [".", "file.txt"])
def test_require_empty_directory_rejects_file_or_non_empty_directory(tmp_path, relative_path):
    write_file(tmp_path / "file.txt", "")
    with pytest.raises(AquaError, match="new or empty directory"):
        require_empty_directory(tmp_path / relative_path)


@pytest.mark.parametrize(("name", "overwrite"), [("missing.txt", False), ("empty.txt", False), ("existing.txt", True)])
def test_require_writable_output_accepts_new_empty_or_overwritable_file(tmp_path, name, overwrite):
    write_file(tmp_path / "empty.txt", "")
    write_file(tmp_path / "existing.txt", "content")
    require_writable_output(tmp_path / name, overwrite)


def test_require_writable_output_rejects_existing_content(tmp_path):
    with pytest.raises(AquaError, match="--overwrite"):
        require_writable_output(write_file(tmp_path / "existing.txt", "content"), False)


@pytest.mark.parametrize("output_name", ["input.jpg", "missing/../input.jpg", "symbolic.json", "hard.json"])
def test_require_distinct_outputs_rejects_any_path_to_an_input(tmp_path, output_name):
    input_path = write_file(tmp_path / "input.jpg", "content")
    (tmp_path / "symbolic.json").symlink_to(input_path)
    (tmp_path / "hard.json").hardlink_to(input_path)
    with pytest.raises(AquaError, match="is an input"):
        require_distinct_outputs([tmp_path / output_name], [tmp_path / "missing.jpg", input_path])


def test_require_distinct_outputs_accepts_copies_and_new_files(tmp_path):
    input_paths = [write_file(tmp_path / "input.jpg", "content"), tmp_path / "missing.jpg"]
    require_distinct_outputs([write_file(tmp_path / "copy.jpg", "content"), tmp_path / "new.jpg"], input_paths)
