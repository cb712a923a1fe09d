"""Reading the files of a bag, intact or as a power loss leaves them."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from aqua_perception.errors import AquaError
from aqua_perception.survey.bag_file import BagFile, deserialize_message
from aqua_perception.survey.bag_names import get_storage_format
from aqua_perception.survey.discovery import find_recordings
from helpers.bag_files import make_noise_entries, write_bag_entries

IMAGE_COUNT = 100
IMAGE_BYTES = 6000
FORMATS = [  # the bag's name, its compression, and the bytes before a cut that may be lost
    ("a.bag", None, 0),
    ("a.bag", "BZ2", 60_000),
    ("a.bag", "LZ4", 60_000),
    ("mcap", None, 0),
    ("mcap", "STORAGE", 131_072),
    ("mcap", "FILE", 131_072),
    ("sqlite", None, 16_384),
    ("sqlite", "FILE", 150_000),
    ("sqlite", "MESSAGE", 16_384),
]


@pytest.fixture
def entries(rng):
    return make_noise_entries(rng, IMAGE_COUNT, IMAGE_BYTES)


def get_images(entries):
    return [entry.fields["data"].tobytes() for entry in entries]


def write_storage_file(path, entries, compression=None):
    """Write a bag without a metadata file, and return the path of its storage file."""
    write_bag_entries(path, entries, compression)
    if path.is_file():
        return path
    (path / "metadata.yaml").unlink()
    return next(filter(get_storage_format, path.iterdir()))


def read_bag(path):
    """Return the images and the errors of the only recording at or below `path`."""
    (recording,), _ = find_recordings([path])
    with closing(BagFile(recording.files)) as bag:
        messages = bag.read_messages(bag.get_channels("/image", "Image"))
        images = [deserialize_message(message).data.tobytes() for message in messages]
        assert len(images) == bag.message_counts.total()
        return images, bag.errors


@pytest.mark.parametrize(("name", "compression", "_"), FORMATS)
def test_intact_bag_is_read_without_metadata_under_any_path(entries, tmp_path, name, compression, _):
    (tmp_path / "in").mkdir()
    write_storage_file(tmp_path / "in" / name, entries, compression)
    directory = (tmp_path / "in").rename(tmp_path / "dive #1? 100%20")
    assert read_bag(directory) == (get_images(entries), [])


@pytest.mark.parametrize(("name", "compression", "max_lost_bytes"), FORMATS)
def test_truncated_bag_is_read_as_far_as_it_is_intact(entries, rng, tmp_path, name, compression, max_lost_bytes):
    path = write_storage_file(tmp_path / name, entries, compression)
    content = path.read_bytes()
    for size in [len(content) - 1, *rng.integers(len(content) // 2, len(content), 5)]:
        path.write_bytes(content[:size])

        images, errors = read_bag(path)

        min_count = (size - max_lost_bytes) * IMAGE_COUNT // len(content) - 1
        assert len(images) >= min_count
        assert images[:min_count] == get_images(entries)[:min_count]
        assert set(images) <= set(get_images(entries))
        assert len(errors) == 1
        assert "is corrupt or truncated" in errors[0]


@pytest.mark.parametrize("name", ["a.bag", "mcap", "sqlite"])
def test_bag_that_ends_in_zeros_is_read_up_to_them(entries, tmp_path, name):
    path = write_storage_file(tmp_path / name, entries)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))

    images, errors = read_bag(path)

    assert images[:45] == get_images(entries)[:45]
    assert errors


@pytest.mark.parametrize("compression", [None, "LZ4"])
def test_active_bag_is_read_into_its_open_chunk(entries, tmp_path, compression):
    content = write_bag_entries(tmp_path / "a.bag", entries[:12], compression).read_bytes()
    (tmp_path / "a.bag").unlink()
    # A recorder writes the index position and a chunk's two sizes last.
    content = re.sub(rb"(?s)index_pos=.{8}", b"index_pos=" + bytes(8), content, count=1)
    sizes_offset = content.rindex(b"size=") + len(b"size=")
    data_offset = sizes_offset + 8
    data_size = int.from_bytes(content[sizes_offset + 4 : data_offset], "little")
    active_content = content[:sizes_offset] + bytes(8) + content[data_offset : data_offset + data_size]
    (tmp_path / "a.bag.active").write_bytes(active_content)

    images, errors = read_bag(tmp_path)

    assert images == get_images(entries[:12])
    assert errors


def test_sqlite_bag_is_read_without_the_interior_pages_of_its_table(rng, tmp_path):
    entries = make_noise_entries(rng, 600, size=3000)  # more leaves than one interior page holds
    path = write_storage_file(tmp_path / "sqlite", entries)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    images, _ = read_bag(path)

    assert images[:290] == get_images(entries)[:290]


def test_sqlite_bag_is_read_beyond_a_stale_header(entries, tmp_path):
    early_content = write_storage_file(tmp_path / "early", entries[:10]).read_bytes()
    path = write_storage_file(tmp_path / "sqlite", entries)
    header_size = 100
    path.write_bytes(early_content[:header_size] + path.read_bytes()[header_size:])

    images, errors = read_bag(path)

    assert images == get_images(entries)
    assert errors


def test_sqlite_bag_is_read_with_its_write_ahead_log(entries, tmp_path):
    path = write_storage_file(tmp_path / "sqlite", entries[:2])
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL;"
            "INSERT INTO messages (topic_id, timestamp, data) SELECT topic_id, timestamp + 1e9, data FROM messages"
        )
        directory = shutil.copytree(path.parent, tmp_path / "copy", ignore=shutil.ignore_patterns("*-shm"))
    expected_files = {path: path.read_bytes() for path in directory.iterdir()}

    images, errors = read_bag(directory)

    assert images == get_images(entries[:2]) * 2
    assert "did not close it" in errors[0]
    assert {path: path.read_bytes() for path in directory.iterdir()} == expected_files


def test_bag_with_an_empty_metadata_file_is_read(entries, tmp_path):
    directory = write_bag_entries(tmp_path / "mcap", entries[:3])
    (directory / "metadata.yaml").write_bytes(b"")
    assert read_bag(directory) == (get_images(entries[:3]), [])


def test_bag_reports_a_missing_storage_file(entries, tmp_path):
    directory = write_bag_entries(tmp_path / "mcap", entries[:3])
    (directory / "mcap.mcap").unlink()
    with pytest.raises(AquaError, match=r"mcap.mcap', which metadata.yaml lists, is missing"):
        read_bag(tmp_path)


def test_bag_ignores_an_unfinished_compressed_copy(entries, tmp_path):
    path = write_storage_file(tmp_path / "sqlite", entries[:3])
    path.with_name("sqlite.db3.zstd").write_bytes(b"")
    assert read_bag(tmp_path) == (get_images(entries[:3]), [])


@pytest.mark.parametrize("name", ["a.bag", "mcap", "sqlite"])
def test_randomly_corrupted_bag_raises_only_user_errors(entries, rng, tmp_path, name):
    path = write_storage_file(tmp_path / name, entries[:5])
    content = path.read_bytes()
    for _ in range(30):
        corrupt_content = bytearray(content[: rng.integers(len(content))])
        for offset in rng.integers(len(corrupt_content), size=5):
            corrupt_content[offset] = rng.integers(256)
        path.write_bytes(corrupt_content)
        try:
            bag = BagFile([path])
        except AquaError:
            continue
        with closing(bag):
            assert len(list(bag.read_messages(bag.message_counts))) <= 5
            assert bag.errors
