"""Reading and writing of COCO JSON."""

import json
import math
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from aqua_perception.core.box_ops import xyxy_to_xywh
from aqua_perception.datasets.annotations import ImageAnnotations, ParseResult, RawBox
from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.datasets.file_index import DatasetFileIndex, infer_split
from aqua_perception.datasets.geometry import (
    compute_polygon_bounds,
    convert_center_to_xyxy,
    detect_normalized_boxes,
    reject_nonstandard_angle,
)
from aqua_perception.datasets.limits import validate_class_count, validate_image_count
from aqua_perception.datasets.parsing import parse_class_name, parse_number, parse_numbers, read_label_bytes
from aqua_perception.errors import AquaError

# An `images` entry, the class index of each box and the `annotations` entry of each box, all without ids.
CocoImageRecord = tuple[dict[str, Any], list[int], list[dict[str, Any]]]

_INTEGRAL_FLOAT_PATTERN = re.compile(r"(-?\d+)\.0+")
# Detectron2's `bbox_mode` values. The relative modes, 2 and 3, are recognised by their coordinates.
_XYXY_MODES = ("0", "2")
_XYWH_MODES = ("1", "3")
_ROTATED_MODE = "4"  # centre, size and degrees


def read_coco(file_index: DatasetFileIndex, selected_file: Path | None) -> ParseResult:
    """Parse `selected_file` or, if it is `None`, every COCO file in `file_index`."""
    result = ParseResult("COCO")
    paths = [selected_file] if selected_file else file_index.find_files(".json")
    image_count = 0
    for path in paths:
        with result.catch_errors(path):
            content = read_label_bytes(path)
            document = json.loads(content)
            has_images = isinstance(document, dict) and "images" in document
            if has_images and (selected_file or "categories" in document or "annotations" in document):
                image_count += len(document["images"])
                validate_image_count(image_count, selected_file or file_index.directory)
                _parse_document(path, document, content, file_index, result)
                result.example_path = path
                result.label_paths.append(path)
            elif selected_file:
                raise AquaError("the file is not a COCO data set; expected 'images', 'categories' and 'annotations'")
    return result


def build_coco_document(classes: Sequence[str], images: Sequence[LabelledImage], root: Path) -> dict[str, Any]:
    """Return the COCO document of labelled images, with file names relative to the directory `root`."""
    return build_coco_tables(classes, (_build_image_record(image, root) for image in images))


def build_coco_tables(classes: Sequence[str], records: Iterable[CocoImageRecord]) -> dict[str, Any]:
    """Return the `images`, `categories` and `annotations` tables of `records`, with ids that start at 1."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, (image_entry, class_ids, box_entries) in enumerate(records, 1):
        images.append({"id": image_id, **image_entry})
        for class_id, box_entry in zip(class_ids, box_entries, strict=True):
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": class_id + 1}
            annotations.append(ids | box_entry)
    categories = [{"id": category_id, "name": name} for category_id, name in enumerate(classes, 1)]
    return {"images": images, "categories": categories, "annotations": annotations}


def _build_image_record(image: LabelledImage, root: Path) -> CocoImageRecord:
    width, height = image.size
    image_entry = {"file_name": os.path.relpath(image.path, root), "width": width, "height": height}
    optional_fields = {
        "split": image.split,
        "group": image.group,
        "not_exhaustive_category_ids": [class_id + 1 for class_id in image.non_exhaustive_class_ids],
    }
    image_entry |= {key: value for key, value in optional_fields.items() if value}
    box_entries = [
        {"bbox": xywh, "area": xywh[2] * xywh[3], "iscrowd": int(box_index in image.crowd_indices)}
        for box_index, xywh in enumerate(xyxy_to_xywh(image.boxes).round(3).tolist())
    ]
    return image_entry, image.class_ids.tolist(), box_entries


def _parse_document(
    path: Path, document: dict[str, Any], content: bytes, file_index: DatasetFileIndex, result: ParseResult
) -> None:
    categories = document["categories"]
    class_names = {_parse_id(category["id"]): parse_class_name(category["name"]) for category in categories}
    if len(class_names) < len(categories):
        raise AquaError("two categories have the same id")
    supercategories = {
        category.get("supercategory") for category in categories if category["name"] != category.get("supercategory")
    }
    validate_class_count(len(set(class_names.values()) - supercategories), path)
    for key in document:
        if "annotations" not in document and key.strip().lower().startswith("annotation"):
            raise AquaError(f"the table of boxes must be named 'annotations', not {key!r:.40}")
    annotations = list(document.get("annotations") or ())
    images_by_id = _parse_images(path, document["images"], class_names, file_index, result)

    used_category_ids = set()
    locations = _locate_annotations(path, content, len(annotations))
    for location, annotation in zip(locations, annotations, strict=True):
        with result.catch_errors(location):
            image_id = _parse_id(annotation["image_id"])
            if image_id not in images_by_id:
                raise AquaError(f"no image has the id {image_id:.40}")
            image = images_by_id[image_id]
            if image is None:
                continue
            with result.catch_errors(location, image):
                category_id = _parse_id(annotation["category_id"])
                if category_id not in class_names:
                    raise AquaError(f"no category has the id {category_id:.40}")
                is_crowd = _parse_id(annotation.get("iscrowd")).lower() in ("1", "true")
                xyxy, angle_degrees = _parse_box(annotation)
                box = RawBox(location, class_names[category_id], xyxy, is_crowd, math.radians(angle_degrees))
                image.boxes.append(box)
                used_category_ids.add(category_id)

    # Roboflow lists the supercategory of the classes as a category without boxes.
    for category_id, name in class_names.items():
        if category_id in used_category_ids or name not in supercategories:
            result.classes.append(name)
    images = [image for image in images_by_id.values() if image is not None]
    detect_normalized_boxes(images, result)
    result.images += images


def _parse_images(
    path: Path,
    entries: Iterable[dict[str, Any]],
    class_names: dict[str, str],
    file_index: DatasetFileIndex,
    result: ParseResult,
) -> dict[str, ImageAnnotations | None]:
    """Return the `images` table by id. An invalid entry maps to `None`, so that its annotations add no more errors."""
    images_by_id: dict[str, ImageAnnotations | None] = {}
    for entry_number, entry in enumerate(entries, 1):
        location = f"{path}: image {entry_number}"
        with result.catch_errors(location):
            image_id = _parse_id(entry["id"])
            is_duplicate = image_id in images_by_id
            images_by_id[image_id] = None
            if is_duplicate:
                raise AquaError(f"another image also has the id {image_id}, so neither is used")
            image_path = file_index.resolve_image(entry["file_name"], path)
            split = infer_split(path.stem, str(entry.get("split")))
            non_exhaustive_ids = entry.get("not_exhaustive_category_ids", ())
            images_by_id[image_id] = ImageAnnotations(
                location,
                image_path,
                split=split or file_index.get_directory_split(path) or file_index.get_directory_split(image_path),
                declared_size=parse_numbers(entry.get(key) or 0 for key in ("width", "height")),
                group=str(entry.get("group") or ""),
                non_exhaustive_classes=tuple(class_names[_parse_id(class_id)] for class_id in non_exhaustive_ids),
            )
    return images_by_id


def _locate_annotations(path: Path, content: bytes, annotation_count: int) -> list[str]:
    """Return the location of each annotation, with a line number if `"image_id"` occurs once per annotation."""
    line_numbers = []
    for line_number, line in enumerate(content.splitlines(), 1):
        line_numbers += [line_number] * line.count(b'"image_id"')
    if len(line_numbers) != annotation_count:
        return [f"{path}: annotation {index + 1}" for index in range(annotation_count)]
    return [f"{path}:{line_number}: annotation {index + 1}" for index, line_number in enumerate(line_numbers)]


def _parse_id(value: Any) -> str:
    """Return an id as text. Data frames and spreadsheets write the id 1 as 1.0."""
    text = str(value).strip()
    match = _INTEGRAL_FLOAT_PATTERN.fullmatch(text)
    return match[1] if match else text


def _parse_box(annotation: dict[str, Any]) -> tuple[tuple[float, ...], float]:
    """Return the xyxy box of an annotation, and its rotation about its centre in degrees."""
    segmentation = annotation.get("segmentation")
    try:
        xyxy, angle_degrees = _parse_bbox(annotation)
    except AquaError:
        if not _is_polygon_list(segmentation):
            raise
        return _compute_segmentation_bounds(segmentation), 0
    if not angle_degrees or not segmentation:
        return xyxy, angle_degrees
    # A segmentation is already rotated, and the bbox of a mask is computed from the mask.
    return _compute_segmentation_bounds(segmentation) if _is_polygon_list(segmentation) else xyxy, 0


def _parse_bbox(annotation: dict[str, Any]) -> tuple[tuple[float, ...], float]:
    reject_nonstandard_angle(annotation.get)
    bbox = annotation.get("bbox")
    mode = _parse_id(annotation.get("bbox_mode", _XYWH_MODES[0]))
    if mode == _ROTATED_MODE and isinstance(bbox, list) and len(bbox) == 5:
        *center_and_size, angle_degrees = parse_numbers(bbox)
        return convert_center_to_xyxy(*center_and_size), angle_degrees
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise AquaError(f"bbox must be four numbers (left, top, width, height), not {bbox!r:.80}")

    attributes = annotation.get("attributes")  # CVAT stores the unrotated box, and its rotation as an attribute
    angle_degrees = parse_number(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0
    if mode in _XYXY_MODES:
        return parse_numbers(bbox), angle_degrees
    if mode not in _XYWH_MODES:
        raise AquaError(f"bbox_mode must be one of Detectron2's, from 0 to 4, and match the bbox; it is {mode:.40}")
    left, top, width, height = parse_numbers(bbox)
    return (left, top, left + width, top + height), angle_degrees


def _is_polygon_list(segmentation: Any) -> bool:
    return isinstance(segmentation, list) and any(segmentation)


def _compute_segmentation_bounds(polygons: Any) -> tuple[float, ...]:
    return compute_polygon_bounds(parse_numbers(value for polygon in polygons for value in polygon))
