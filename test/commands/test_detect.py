import json

import cv2
import numpy as np
import pytest

from aqua_perception.commands.detect import detect
from aqua_perception.core.box_ops import xyxy_to_xywh
from aqua_perception.errors import AquaError
from aqua_perception.media.image_io import read_image
from aqua_perception.models.model_file import read_model, write_model
from aqua_perception.restoration.restorer import Restorer
from helpers.fixtures import CLASSES, run_aqua, write_clip, write_file


@pytest.fixture(autouse=True)
def _restore_opencv_thread_count():
    thread_count = cv2.getNumThreads()
    yield
    cv2.setNumThreads(thread_count)


def run_detect(input_path, output_path, **options):
    detect(input_path, output_path, device="cpu", **options)
    return json.loads(output_path.read_text())


def assert_first_image_has_detections(coco, expected):
    annotations = [record for record in coco["annotations"] if record["image_id"] == coco["images"][0]["id"]]
    assert [CLASSES[record["category_id"] - 1] for record in annotations] == expected.names
    assert np.allclose([record["bbox"] for record in annotations], xyxy_to_xywh(expected.boxes), atol=0.02)


def test_detect_writes_the_detections_of_restored_images_as_coco(image_directory, tmp_path, detector):
    coco = run_detect(image_directory, tmp_path / "new" / "detections.json")
    assert [image["file_name"] for image in coco["images"]] == ["a.png", "nested/b.JPG"]
    assert [image["width"] for image in coco["images"]] == [960, 960]
    assert [category["name"] for category in coco["categories"]] == list(CLASSES)
    assert_first_image_has_detections(coco, detector(Restorer()(read_image(image_directory / "a.png"))))


def test_detect_does_not_restore_images_for_a_model_trained_on_raw_ones(image_directory, tmp_path, detector):
    model_path = tmp_path / "raw.safetensors"
    info, weights = read_model(detector.path)
    write_model(model_path, info.model_copy(update={"training": {"detect_on": "raw"}}), weights)
    coco = run_detect(image_directory, tmp_path / "detections.json", model=str(model_path))
    assert coco["info"]["detect_on"] == "raw"
    assert_first_image_has_detections(coco, detector(read_image(image_directory / "a.png")))


def test_detect_replaces_its_own_earlier_result_using_the_new_options(image_directory, tmp_path):
    output_path = tmp_path / "detections.json"
    assert run_detect(image_directory, output_path)["annotations"]
    coco = run_detect(image_directory, output_path, confidence="1", detect_on="raw")
    assert coco["annotations"] == []
    assert coco["info"]["detect_on"] == "raw"


def test_detect_records_the_time_of_each_video_frame(tmp_path, seabed_image):
    times = [0, 0.1, 0.7]
    coco = run_detect(write_clip(tmp_path / "clip.mp4", [seabed_image] * 3, times), tmp_path / "detections.json")
    assert [image["time"] for image in coco["images"]] == pytest.approx(times, abs=1e-3)
    assert {record["image_id"] for record in coco["annotations"]} == {1, 2, 3}


def test_detect_fails_on_a_corrupt_file_but_processes_the_others(image_directory, tmp_path):
    write_file(image_directory / "0.jpg", "not an image")
    output_path = tmp_path / "detections.json"
    result = run_aqua("detect", image_directory, "--output", output_path)
    assert result.returncode == 1
    assert result.stderr.count("0.jpg") == 1
    coco = json.loads(output_path.read_text())
    assert len(coco["images"]) == 2
    assert coco["info"]["complete"] is False


def test_detect_reads_the_videos_of_a_directory_as_it_reads_them_alone(image_directory, tmp_path, seabed_image):
    video_path = write_clip(image_directory / "nested" / "clip.mp4", [seabed_image] * 2, [0, 0.1])
    write_file(image_directory / "@eaDir" / "a.png" / "thumbnail.jpg", "not an image")
    coco = run_detect(image_directory, tmp_path / "directory.json")
    assert coco["info"]["complete"] is True
    assert [(image["file_name"], image.get("video")) for image in coco["images"][1:]] == [
        ("nested/b.JPG", None),
        ("nested/clip.mp4/frame_000000.png", "nested/clip.mp4"),
        ("nested/clip.mp4/frame_000001.png", "nested/clip.mp4"),
    ]
    expected_count = len(run_detect(video_path, tmp_path / "video.json")["annotations"])
    assert sum(record["image_id"] > 2 for record in coco["annotations"]) == expected_count


@pytest.mark.parametrize("name", ["photo.NEF", "corrupt.mp4"])
def test_detect_names_unreadable_media_and_is_incomplete(image_directory, tmp_path, name):
    write_file(image_directory / name, "content")
    with pytest.raises(AquaError, match=name):
        run_detect(image_directory, tmp_path / "detections.json")
    coco = json.loads((tmp_path / "detections.json").read_text())
    assert len(coco["images"]) == 2
    assert coco["info"]["complete"] is False


def test_detect_replaces_an_edited_result_only_with_overwrite(image_directory, tmp_path):
    output_path = tmp_path / "detections.json"
    coco = run_detect(image_directory, output_path)
    edited_text = output_path.read_text().replace('"width": 960', '"width": 961')
    output_path.write_text(edited_text)
    with pytest.raises(AquaError, match=r"edited.*--overwrite"):
        run_detect(image_directory, output_path)
    assert output_path.read_text() == edited_text
    assert run_detect(image_directory, output_path, overwrite=True) == coco


@pytest.mark.parametrize("input_name", [".", "a.png"])
def test_detect_never_replaces_an_image(image_directory, input_name):
    output_path = image_directory / "nested" / "b.JPG"
    content = output_path.read_bytes()
    with pytest.raises(AquaError, match=r"output '.*b\.JPG'"):
        run_detect(image_directory / input_name, output_path, overwrite=True)
    assert output_path.read_bytes() == content
