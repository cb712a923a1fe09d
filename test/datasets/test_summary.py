from aqua_perception.datasets.loader import read_dataset
from aqua_perception.datasets.summary import ClassStatistics, summarize_dataset
from helpers.label_files import NOISE_IMAGE, YOLO_CLASSES, write_files


def test_summarize_dataset_counts_images_and_boxes_by_split(tmp_path):
    files = {
        "train/a.jpg": NOISE_IMAGE,
        "train/a.txt": "1 0.5 0.5 0.125 0.125\n1 0.5 0.5 0.25 0.125",
        "train/background.jpg": NOISE_IMAGE,
        "val/b.jpg": NOISE_IMAGE,
        "val/b.txt": "1 0.5 0.5 0.5 0.125",
        "classes.txt": YOLO_CLASSES,
    }
    summary = summarize_dataset(read_dataset(write_files(tmp_path, files)))
    assert summary.image_counts == {"train": 2, "val": 1}
    assert summary.box_count == 3
    assert summary.used_classes == [ClassStatistics("urchin", {"train": 2, "val": 1}, 25, 50, 100)]
    assert summary.unused_classes == ["fish"]
    assert summary.image_size_counts == {(200, 100): 3}
    assert summary.background_image_count == 1
    assert summary.near_duplicates == {("val", "train"): {}}
