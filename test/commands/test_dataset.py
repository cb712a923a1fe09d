import pytest

from aqua_perception.datasets.loader import read_dataset
from helpers.fixtures import make_noise_image, run_aqua, write_file
from helpers.label_files import YOLO_LINE, list_boxes, write_files


@pytest.fixture
def dataset_directory(tmp_path):
    """A data set with an invalid line, a near-duplicate across splits and a class name that resembles markup."""
    files = {
        "train/a.jpg": make_noise_image(0),
        "train/a.txt": YOLO_LINE,
        "val/b.png": make_noise_image(0, (400, 200)) + 30,
        "val/b.txt": YOLO_LINE,
        "val/c.jpg": make_noise_image(1),
        "val/c.txt": f"{YOLO_LINE}\nx",
        "classes.txt": "fish\n[bold]urchin",
    }
    return write_files(tmp_path, files)


def test_dataset_reports_invalid_labels_and_near_duplicates(dataset_directory):
    result = run_aqua("dataset", dataset_directory)
    assert result.returncode == 1
    assert "c.txt:2: " in result.stderr
    assert "[bold]urchin" in result.stdout
    assert "Image sizes: 200x100 (2), 400x200 (1)\n" in result.stdout
    assert "Images in val with a near-duplicate in train: 1" in result.stdout
    assert "b.png" in result.stdout


def test_dataset_json_round_trips(dataset_directory):
    expected_boxes = list_boxes(read_dataset(dataset_directory))
    coco_path = write_file(dataset_directory / "all.json", run_aqua("dataset", dataset_directory, "--json").stdout)
    assert list_boxes(read_dataset(coco_path)) == expected_boxes
