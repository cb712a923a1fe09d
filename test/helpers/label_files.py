"""Builders of small COCO, YOLO and Pascal VOC data sets."""

import json

from helpers.fixtures import make_noise_image, write_file

# One urchin in an image of 200x100 pixels, as an xyxy box and as a YOLO line.
BOX = [30, 20, 70, 60]
YOLO_LINE = "1 0.25 0.4 0.2 0.4"
YOLO_CLASSES = "fish\nurchin\n"
NOISE_IMAGE = object()  # as a file's content, selects a generated image of 200x100 pixels


def make_coco_json(file_names=("a.jpg",), size=(200, 100), **overrides):
    """Return a COCO document with `BOX` in every image. `overrides` replace its top-level tables."""
    width, height = size
    images = [
        {"id": image_id, "file_name": file_name, "width": width, "height": height}
        for image_id, file_name in enumerate(file_names)
    ]
    categories = [{"id": 0, "name": "fish"}, {"id": 3, "name": "crab"}, {"id": 17, "name": "urchin"}]
    annotations = [
        {"id": image["id"], "image_id": image["id"], "category_id": 17, "bbox": [30, 20, 40, 40]} for image in images
    ]
    return json.dumps({"images": images, "categories": categories, "annotations": annotations, **overrides}, indent=1)


def make_voc_xml(objects=(("urchin", BOX),), file_name=None):
    """Return a VOC document with one line per (class name, xyxy) pair, starting at line 2."""
    file_name_element = f"<filename>{file_name}</filename>" if file_name else ""
    lines = [f"<annotation>{file_name_element}"]
    for name, (left, top, right, bottom) in objects:
        coordinates = f"<xmin>{left}</xmin><ymin>{top}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax>"
        lines.append(f"<object><name>{name}</name><bndbox>{coordinates}</bndbox></object>")
    lines.append("</annotation>")
    return "\n".join(lines)


def write_files(directory, contents_by_name):
    """Write files below `directory`, and return `directory`."""
    for seed, (name, content) in enumerate(contents_by_name.items()):
        write_file(directory / name, make_noise_image(seed) if content is NOISE_IMAGE else content)
    return directory


def list_boxes(dataset):
    """Return the relative image path, split, class name and rounded xyxy of every box."""
    return [
        (image.path.relative_to(dataset.root).as_posix(), image.split, dataset.classes[class_id], box)
        for image in dataset.images
        for class_id, box in zip(image.class_ids, image.boxes.round().tolist(), strict=True)
    ]
