"""Rotated and normalised boxes in COCO and Pascal VOC."""

import math

import cv2
import numpy as np
import pytest

from aqua_perception.datasets.geometry import compute_rotated_bounds
from aqua_perception.datasets.loader import read_dataset
from helpers.label_files import BOX, NOISE_IMAGE, list_boxes, make_coco_json, make_voc_xml, write_files

UNROTATED_BBOX = [70, 40, 60, 20]
ROTATED_XYXY = [90, 20, 110, 80]  # after a quarter turn
ROTATED_POLYGON = [90, 20, 110, 20, 110, 80, 90, 80]
VOC_BNDBOX = "<bndbox><xmin>70</xmin><ymin>40</ymin><xmax>130</xmax><ymax>60</ymax></bndbox>"


def read_coco_boxes(directory, *box_fields):
    annotations = [{"image_id": 0, "category_id": 17, **fields} for fields in box_fields]
    return read_dataset(
        write_files(directory, {"a.jpg": NOISE_IMAGE, "x.json": make_coco_json(annotations=annotations)})
    )


def read_voc_box(directory, box_elements):
    text = f"<annotation><object><name>urchin</name>{box_elements}</object></annotation>"
    return read_dataset(write_files(directory, {"a.jpg": NOISE_IMAGE, "a.xml": text}))


def test_compute_rotated_bounds_encloses_the_corners(rng):
    for x, y, width, height, angle_degrees in rng.uniform(1, 360, (50, 5)).tolist():
        corners = cv2.boxPoints(((x, y), (width, height), angle_degrees))
        box = np.array([[x - width / 2, y - height / 2, x + width / 2, y + height / 2]])
        (bounds,) = compute_rotated_bounds(box, np.radians([angle_degrees]))
        assert bounds == pytest.approx([*corners.min(axis=0), *corners.max(axis=0)], abs=0.01)


@pytest.mark.parametrize(
    "fields",
    [
        {"bbox": UNROTATED_BBOX, "segmentation": [], "attributes": {"occluded": False, "rotation": 90.0}},
        {"bbox": [0.35, 0.4, 0.3, 0.2], "attributes": {"rotation": "270"}},
        {"bbox": [90, 20, 20, 60], "attributes": {"rotation": 0.0, "angle": 45}, "rotation": 0},
        {"bbox": [90, 20, 20, 60], "segmentation": {"counts": [1]}, "attributes": {"rotation": 90}},
        {"bbox": UNROTATED_BBOX, "segmentation": [ROTATED_POLYGON], "rotation": 90},
        {"bbox": [100, 50, 60, 20, 1.57], "segmentation": [ROTATED_POLYGON]},
        {"bbox": [100, 50, 60, 20, 90], "bbox_mode": 4},
        {"bbox": ROTATED_XYXY, "bbox_mode": 0},
        {"bbox": [0.45, 0.2, 0.1, 0.6]},
    ],
)
def test_coco_reader_returns_the_bounds_in_pixels(fields, tmp_path):
    dataset = read_coco_boxes(tmp_path, fields)
    assert list_boxes(dataset) == [("a.jpg", "", "urchin", ROTATED_XYXY)]
    assert not dataset.errors


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"bbox": UNROTATED_BBOX, "rotation": 30}, "rotation 30, whose unit and pivot are unknown"),
        ({"bbox": UNROTATED_BBOX, "angle": 0.5}, "angle 0.5"),
        ({"bbox": [*UNROTATED_BBOX, 0.5]}, "bbox must be four numbers"),
        ({"bbox": UNROTATED_BBOX, "bbox_mode": 7}, "bbox_mode"),
        ({"bbox": [0.45, 0.2, 0.1, 0.6]}, "fractions of the image size"),
        ({"bbox": [70, 40, -6, 20], "attributes": {"rotation": 45}}, "no area"),
    ],
)
def test_coco_reader_reports_a_box_of_unknown_geometry(fields, expected_message, tmp_path):
    dataset = read_coco_boxes(tmp_path, {"bbox": [30, 20, 40, 40]}, fields)
    (error,) = dataset.errors
    assert expected_message in error
    assert list_boxes(dataset) == [("a.jpg", "", "urchin", BOX)]
    assert not dataset.images[0].is_scored.any()


@pytest.mark.parametrize(
    "box_elements",
    [
        f"{VOC_BNDBOX}<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>",
        f"<robndbox><cx>100</cx><cy>50</cy><w>60</w><h>20</h><angle>{math.pi / 2}</angle></robndbox>",
        "<bndbox><xmin>0.45</xmin><ymin>0.2</ymin><xmax>0.55</xmax><ymax>0.8</ymax></bndbox>",
    ],
)
def test_voc_reader_returns_the_bounds_in_pixels(box_elements, tmp_path):
    assert list_boxes(read_voc_box(tmp_path, box_elements)) == [("a.jpg", "", "urchin", ROTATED_XYXY)]


def test_voc_reader_reports_an_angle_of_unknown_unit(tmp_path):
    dataset = read_voc_box(tmp_path, f"{VOC_BNDBOX}<rotation>30</rotation>")
    assert "rotation 30" in dataset.errors[0]
    assert not list_boxes(dataset)


def test_voc_reader_reports_a_different_size_if_only_one_length_is_declared(tmp_path):
    resized_xml = make_voc_xml().replace("<object>", "<size><width>400</width></size><object>")
    files = {"a.jpg": NOISE_IMAGE, "a.xml": make_voc_xml(), "b.jpg": NOISE_IMAGE, "b.xml": resized_xml}
    dataset = read_dataset(write_files(tmp_path, files))
    assert "labelled at 400x0" in dataset.errors[0]
    assert len(dataset.images) == 1
