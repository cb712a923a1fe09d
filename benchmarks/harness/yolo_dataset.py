"""Writes a data set in the YOLO format, which the peer's trainer requires."""

import json
from pathlib import Path

import numpy as np

from aqua_perception.core.box_ops import get_box_centers, get_box_sizes
from aqua_perception.datasets.dataset import Dataset


def write_yolo_dataset(dataset: Dataset, directory: Path) -> Path:
    """Write label files and links to the images in `directory`, and return the absolute path of `data.yaml`."""
    directory = directory.resolve()
    for image in dataset.images:
        link_path = directory / "images" / image.split / image.path.name
        link_path.parent.mkdir(parents=True, exist_ok=True)
        link_path.unlink(missing_ok=True)
        link_path.symlink_to(image.path.resolve())

        label_path = directory / "labels" / image.split / f"{image.path.stem}.txt"
        label_path.parent.mkdir(parents=True, exist_ok=True)
        normalized_boxes = np.hstack((get_box_centers(image.boxes), get_box_sizes(image.boxes))) / np.tile(
            image.size, 2
        )
        np.savetxt(label_path, np.column_stack((image.class_ids, normalized_boxes)), "%g")
    config_path = directory / "data.yaml"
    config = {"path": str(directory), "train": "images/train", "val": "images/val", "names": dataset.classes}
    config_path.write_text(json.dumps(config))
    return config_path
