import os

import pytest

from aqua_perception.errors import AquaError
from aqua_perception.media.listing import list_files, list_images, list_media
from helpers.fixtures import write_file


def create_files(directory, *names):
    return [write_file(directory / name, b"") for name in names]


def test_list_images_returns_images_in_natural_order(tmp_path):
    create_files(tmp_path, "f10.bmp", "f1.png", "f3.HEIC", "F2.PNG", "f4.jfif", "f5.avif", "notes.txt")
    expected_names = ["f1.png", "F2.PNG", "f3.HEIC", "f4.jfif", "f5.avif", "f10.bmp"]
    assert [path.name for path in list_images(tmp_path)] == expected_names


def test_list_images_names_the_unsupported_format_if_there_is_no_image(tmp_path):
    create_files(tmp_path, "1.CR3")
    with pytest.raises(AquaError, match=r"contains no images.*CR3 format is not supported"):
        list_images(tmp_path)


def test_list_files_skips_system_entries(tmp_path):
    create_files(
        tmp_path,
        *("._1.jpg", ".Trash-1000/files/1.jpg", "1.jpg~", "lost+found/1.jpg", "__MACOSX/1.jpg"),
        *("$Recycle.Bin/S-1-5/$R1.jpg", "RECYCLER/1.jpg", "System Volume Information/1.jpg", "Thumbs.db"),
        *("dive/@eaDir/1.jpg/SYNOPHOTO_THUMB_M.jpg", "#recycle/1.jpg", "#snapshot/1.jpg"),
        *("@Recycle/1.jpg", "@Recently-Snapshot/1.jpg", ".@__thumb/default1.jpg"),
        *("GX010001.THM", "GL010001.LRV", "DJI_0001.LRF", "M4ROOT/THMBNL/C0001T01.JPG", "IMG_1.AAE"),
    )
    assert list_files(tmp_path) == []


def test_list_files_keeps_names_that_only_resemble_system_entries(tmp_path):
    paths = create_files(tmp_path, "#1/1.jpg", "@reef/1.jpg", "recycled/1.jpg", "snapshots/1.jpg", "thumb.jpg")
    assert list_files(tmp_path) == paths


def test_list_files_lists_a_hidden_root(tmp_path):
    paths = create_files(tmp_path, ".photos/1.jpg")
    assert list_files(tmp_path / ".photos") == paths


def test_list_files_follows_links_and_lists_each_directory_once(tmp_path):
    root = tmp_path / "root"
    create_files(tmp_path, "root/b/1.jpg", "external/2.jpg")
    for name, target in (("a", "b"), ("c", "b"), ("d", "../external"), ("b/cycle", "..")):
        (root / name).symlink_to(target)
    assert list_files(root) == [root / "b/1.jpg", root / "d/2.jpg"]


def test_list_files_skips_an_excluded_directory(tmp_path):
    input_path, _ = create_files(tmp_path, "1.jpg", "output/1.jpg")
    assert list_files(tmp_path, is_excluded_directory=lambda path: path.name == "output") == [input_path]


def test_list_files_rejects_more_files_than_the_limit(tmp_path):
    paths = create_files(tmp_path, "1.jpg", "2.jpg", "a/3.jpg")
    assert list_files(tmp_path, max_file_count=3) == paths
    with pytest.raises(AquaError, match="limit of 2 files"):
        list_files(tmp_path, max_file_count=2)


def test_list_media_reports_unsupported_media_unless_it_is_the_raw_file_of_an_image(tmp_path):
    create_files(tmp_path, "1.JPG", "1.NEF", "2.NEF", "3.insv", "4.MTS", "notes.txt")
    listing = list_media(tmp_path)
    assert listing.images == [tmp_path / "1.JPG"]
    assert listing.videos == [tmp_path / "4.MTS"]
    assert list(listing.errors) == [tmp_path / "2.NEF", tmp_path / "3.insv"]


def test_list_media_reports_an_unreadable_directory(tmp_path, monkeypatch):
    image_path, _ = create_files(tmp_path, "1.jpg", "private/2.jpg")
    original_scandir = os.scandir

    def scan_public_directory(path):  # file permissions do not bind a test that runs as root
        if path == tmp_path / "private":
            raise PermissionError(13, "Permission denied")
        return original_scandir(path)

    monkeypatch.setattr(os, "scandir", scan_public_directory)
    listing = list_media(tmp_path)
    assert listing.images == [image_path]
    assert "Permission denied" in listing.errors[tmp_path / "private"]
