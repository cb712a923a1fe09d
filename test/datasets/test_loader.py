import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from aqua_perception.datasets import limits
from aqua_perception.datasets.loader import read_dataset
from aqua_perception.errors import AquaError
from aqua_perception.media.image_io import read_image
from helpers.label_files import (
    BOX,
    NOISE_IMAGE,
    YOLO_CLASSES,
    YOLO_LINE,
    list_boxes,
    make_coco_json,
    make_voc_xml,
    write_files,
)

COCO_JSON = make_coco_json()
VOC_XML = make_voc_xml()
POLYGON_ANNOTATION = {"image_id": "0", "category_id": 17, "segmentation": [[30, 20, 70, 25, 40, 60]]}

# The path to read, relative to the data set's directory, and the files in that directory.
LAYOUTS = {
    "coco beside its images": ("", {"a.jpg": NOISE_IMAGE, "labels.json": COCO_JSON}),
    "coco from cvat": ("annotations/x.json", {"images/default/a.jpg": NOISE_IMAGE, "annotations/x.json": COCO_JSON}),
    "coco from windows": (
        "",
        {"photos/A.JPG": NOISE_IMAGE, "x.json": make_coco_json(["C:\\Users\\me\\a.jpg"]).encode("utf-16")},
    ),
    "coco polygons": ("", {"a.jpg": NOISE_IMAGE, "x.json": make_coco_json(annotations=[POLYGON_ANNOTATION])}),
    "voc": ("", {"JPEGImages/a.jpg": NOISE_IMAGE, "Annotations/a.xml": VOC_XML, "notes.xml": "<notes/>"}),
    "voc by its label directory": ("box", {"image/a.b.png": NOISE_IMAGE, "box/a.b.xml": VOC_XML}),
    "voc renamed": ("", {"a.jpg": NOISE_IMAGE, "b.jpg": NOISE_IMAGE, "a.xml": make_voc_xml(file_name="b.jpg")}),
    "voc beside masks": (
        "",
        {"img/a.jpg": NOISE_IMAGE, "mask/a.png": NOISE_IMAGE, "xml/a.xml": make_voc_xml(file_name="a.jpg")},
    ),
    "yolo from labelimg": (
        "",
        {"a.jpg": NOISE_IMAGE, "a.txt": YOLO_LINE, "classes.txt": YOLO_CLASSES, "__MACOSX/._a.txt": "invalid"},
    ),
    "yolo from darknet": ("obj.names", {"data/a.png": NOISE_IMAGE, "data/a.txt": YOLO_LINE, "obj.names": YOLO_CLASSES}),
    "yolo with numbered names": (
        "d.yaml",
        {"images/a.jpg": NOISE_IMAGE, "labels/a.txt": YOLO_LINE, "d.yaml": "names: {1: urchin, 0: no}"},
    ),
    "voc selected beside yolo": (
        "a.xml",
        {"a.jpg": NOISE_IMAGE, "a.txt": "0 .5 .5 .1 .1", "classes.txt": YOLO_CLASSES, "a.xml": VOC_XML},
    ),
}


def write_oriented_image(path, orientation):
    """Write a black image of 200x100 pixels in which `BOX` is white, with an EXIF orientation."""
    pixels = np.zeros((100, 200, 3), np.uint8)
    left, top, right, bottom = BOX
    pixels[top:bottom, left:right] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(pixels).save(path, exif=exif)


@pytest.mark.parametrize(("relative_path", "files"), LAYOUTS.values(), ids=LAYOUTS)
def test_read_dataset_returns_same_box_for_every_layout(relative_path, files, tmp_path):
    directory = write_files(tmp_path / "Tauchgang Ø 海 1", files)
    dataset = read_dataset(directory / relative_path)
    assert [(class_name, box) for _, _, class_name, box in list_boxes(dataset)] == [("urchin", BOX)]
    assert dataset.images[0].path.stem.lower().startswith("a")
    assert not dataset.errors


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff1 0.25 0.4 0.2 0.4\r\n\r\n",
        "class x y w h\n# a comment\n1\t0.25\t0.4\t0.2\t0.4",
        "1,0.25,0.4,0.2,0.4\n,,,,",
        "1, 0.25, 0.4, 0.2, 0.4",
        "1;0,25;0,4;0,2;0,4",
        "1.0 2.5e-1 .4 0.2 0.4 0.93",
        "urchin 0.25 0.4 0.2 0.4",
        "1 0.15 0.2 0.35 0.3 0.2 0.6",
    ],
)
def test_yolo_reader_accepts_line_variants(text, tmp_path):
    write_files(tmp_path, {"a.jpg": NOISE_IMAGE, "a.txt": text, "classes.txt": "\ufefffish \r\n\r\nurchin"})
    dataset = read_dataset(tmp_path)
    assert list_boxes(dataset) == [("a.jpg", "", "urchin", BOX)]
    assert not dataset.errors


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("2 0.5 0.5 0.1 0.1", "not one of the 2 classes"),
        ("0 50 50 10 10", "fractions"),
        ("0 0.5 0.5 0.1", "has 3"),
        ("0 0.5 nan 0.1 0.1", "'nan' is not a number"),
        ("0 0.5 0.5 0 0.1", "no area"),
    ],
)
def test_yolo_reader_reports_invalid_line_and_marks_image_not_exhaustive(line, expected_message, tmp_path):
    write_files(tmp_path, {"a.jpg": NOISE_IMAGE, "a.txt": f"{YOLO_LINE}\n\n{line}", "classes.txt": YOLO_CLASSES})
    dataset = read_dataset(tmp_path)
    (error,) = dataset.errors
    assert error.startswith(f"{tmp_path / 'a.txt'}:3: ")
    assert expected_message in error
    assert len(dataset.images[0].boxes) == 1
    assert dataset.images[0].non_exhaustive_class_ids == (0, 1)


def test_voc_reader_merges_class_names_that_differ_in_case(tmp_path):
    objects = [("Urchin", BOX), ("urchin ", BOX), ("urchin", BOX)]
    dataset = read_dataset(write_files(tmp_path, {"a.jpg": NOISE_IMAGE, "a.xml": make_voc_xml(objects)}))
    assert [class_name for _, _, class_name, _ in list_boxes(dataset)] == ["urchin"] * 3


def test_voc_reader_reports_each_error_once_with_its_location(tmp_path):
    files = {
        "a.jpg": NOISE_IMAGE,
        "a.xml": make_voc_xml([("urchin", BOX), ("crab", (9, 9, 5, "x")), ("fish", (300, 9, 320, 20))]),
        "b.xml": VOC_XML,
        "c.xml": VOC_XML[:-5],
        "d.jpg": "not an image",
        "d.xml": VOC_XML,
    }
    expected_messages = [
        "a.xml:3: 'x' is not a number",
        "a.xml:4: the box lies outside",
        "b.xml: image 'b' is missing",
        "line 3",
        "d.xml: cannot read",
    ]
    dataset = read_dataset(write_files(tmp_path, files))
    assert list_boxes(dataset) == [("a.jpg", "", "urchin", BOX)]
    assert len(dataset.errors) == len(expected_messages)
    for message in expected_messages:
        assert sum(message in error for error in dataset.errors) == 1, message


def test_coco_reader_reports_unknown_ids_with_line_number(tmp_path):
    annotations = [{"image_id": 0, "category_id": 5, "bbox": BOX}, {"image_id": 9, "category_id": 0}]
    text = make_coco_json(annotations=annotations)
    line_number = text[: text.index("image_id")].count("\n") + 1
    category_error, image_error = read_dataset(write_files(tmp_path, {"a.jpg": NOISE_IMAGE, "x.json": text})).errors
    assert category_error.endswith(f"x.json:{line_number}: annotation 1: no category has the id 5")
    assert image_error.endswith("annotation 2: no image has the id 9")


def test_coco_reader_accepts_arbitrary_category_ids(tmp_path):
    dataset = read_dataset(write_files(tmp_path, {"a.jpg": NOISE_IMAGE, "x.json": COCO_JSON}))
    assert dataset.classes == ("fish", "crab", "urchin")


@pytest.mark.parametrize(
    ("label_files", "expected_message"),
    [
        ({}, "contains no COCO, YOLO or Pascal VOC labels"),
        ({"a.txt": YOLO_LINE}, "need their class names"),
        ({"a.txt": YOLO_LINE, "classes.txt": YOLO_CLASSES, "a.xml": VOC_XML}, "several formats"),
        ({"a.txt": YOLO_LINE, "x.yaml": "names: [a, b]", "y.yaml": "names: [b, a]"}, "different classes"),
        ({"a.txt": YOLO_LINE, "classes.txt": YOLO_CLASSES.encode("utf-16")}, "save it as UTF-8"),
        ({"x.json": COCO_JSON[:-9]}, r"x.json: .*line \d+"),
        ({"x.json": make_coco_json(categories=[{"id": 17, "name": None}])}, "a class name must be"),
        ({"x.json": "[" * 100_000}, "nested too deeply"),
        ({"x.json": make_coco_json(size=(400, 200))}, "labelled at 400x200"),
    ],
)
def test_read_dataset_rejects_unusable_labels(label_files, expected_message, tmp_path):
    write_files(tmp_path, {"a.jpg": NOISE_IMAGE} | label_files)
    with pytest.raises(AquaError, match=expected_message):
        read_dataset(tmp_path)


def test_read_dataset_rejects_ambiguous_image_name(tmp_path):
    write_files(tmp_path, {"one/a.jpg": NOISE_IMAGE, "two/a.jpg": NOISE_IMAGE, "x.json": COCO_JSON})
    with pytest.raises(AquaError, match="is ambiguous"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    "label_files",
    [
        {"labels/train/a.txt": YOLO_LINE, "labels/valid/a.txt": YOLO_LINE, "classes.txt": YOLO_CLASSES},
        {"annotations/instances_train2017.json": COCO_JSON, "annotations/instances_val2017.json": COCO_JSON},
    ],
    ids=["yolo", "coco"],
)
def test_repeated_image_name_resolves_within_its_split(label_files, tmp_path):
    write_files(tmp_path, {"images/train/a.jpg": NOISE_IMAGE, "images/valid/a.jpg": NOISE_IMAGE} | label_files)
    splits = [(path, split) for path, split, _, _ in list_boxes(read_dataset(tmp_path))]
    assert splits == [("images/train/a.jpg", "train"), ("images/valid/a.jpg", "val")]


@pytest.mark.parametrize(
    "label_files",
    [
        {"one/a.txt": YOLO_LINE, "two/a.txt": YOLO_LINE, "classes.txt": YOLO_CLASSES},
        {"two/x.json": COCO_JSON, "one/x.json": COCO_JSON},
    ],
    ids=["yolo", "coco"],
)
def test_label_never_resolves_to_image_of_sibling_directory(label_files, tmp_path):
    dataset = read_dataset(write_files(tmp_path, {"one/b.jpg": NOISE_IMAGE, "two/a.jpg": NOISE_IMAGE} | label_files))
    assert [path for path, *_ in list_boxes(dataset)] == ["two/a.jpg"]
    assert dataset.images[-1].non_exhaustive_class_ids == ()
    assert "is missing" in dataset.errors[0]


@pytest.mark.parametrize(
    "split_files",
    [
        {"data.yaml": "path: /elsewhere\ntrain: /content/set/x/images\nval: [../y/images]\nnames: [fish, urchin]"},
        {"classes.txt": YOLO_CLASSES, "train.txt": "data/x/images/a.jpg", "val.txt": "b"},
    ],
    ids=["yaml", "lists"],
)
def test_yolo_reader_assigns_declared_splits(split_files, tmp_path):
    files = {
        "x/images/a.jpg": NOISE_IMAGE,
        "x/labels/a.txt": YOLO_LINE,
        "y/images/b.jpg": NOISE_IMAGE,
        "y/labels/b.txt": YOLO_LINE,
    }
    dataset = read_dataset(write_files(tmp_path, files | split_files))
    assert [image.split for image in dataset.images] == ["train", "val"]


def test_yolo_reader_finds_data_outside_yaml_directory(tmp_path):
    files = {
        "sets/s/images/train/a.jpg": NOISE_IMAGE,
        "sets/s/labels/train/a.txt": YOLO_LINE,
        "sets/s/images/train/empty.jpg": NOISE_IMAGE,
        "work/d.yaml": "path: ../sets/s\ntrain: images/train\nnames: [fish, urchin]",
    }
    dataset = read_dataset(write_files(tmp_path, files) / "work" / "d.yaml")
    assert [len(image.boxes) for image in dataset.images] == [1, 0]


def test_yolo_coordinates_refer_to_upright_image(tmp_path):
    write_files(tmp_path, {"a.txt": "0 0.25 0.1 0.2 0.1", "classes.txt": YOLO_CLASSES})
    write_oriented_image(tmp_path / "a.jpg", orientation=6)
    (image,) = read_dataset(tmp_path).images
    assert image.size == (100, 200)
    assert image.boxes.round().tolist() == [[15, 10, 35, 30]]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_at_stored_size_follow_exif_orientation(orientation, tmp_path):
    write_files(tmp_path, {"x.json": COCO_JSON})
    write_oriented_image(tmp_path / "a.jpg", orientation)
    left, top, right, bottom = read_dataset(tmp_path).images[0].boxes[0].astype(int)
    assert read_image(tmp_path / "a.jpg")[top:bottom, left:right].mean() > 245


def test_read_dataset_returns_expected_counts_for_real_exports(research_data):
    samples_directory = research_data / "label_samples"
    for name, expected_counts in json.loads((samples_directory / "expected.json").read_text()).items():
        dataset = read_dataset(samples_directory / name)
        box_counts = Counter(class_name for _, _, class_name, _ in list_boxes(dataset))
        assert {"images": len(dataset.images), "boxes": box_counts} == expected_counts
        assert not dataset.errors


@pytest.mark.parametrize(
    ("classes", "line", "expected_name"),
    [
        ("#1 fish\nurchin", YOLO_LINE, "urchin"),
        ("fish\n#2\ncrab", YOLO_LINE, "#2"),
        ("fish\n#2", "#2 0.25 0.4 0.2 0.4", "#2"),
        ("# classes of dive 3\nfish\nurchin", YOLO_LINE, "urchin"),
    ],
)
def test_yolo_reader_distinguishes_class_names_from_comments(classes, line, expected_name, tmp_path):
    dataset = read_dataset(write_files(tmp_path, {"a.jpg": NOISE_IMAGE, "a.txt": line, "classes.txt": classes}))
    assert list_boxes(dataset) == [("a.jpg", "", expected_name, BOX)]


@pytest.mark.parametrize("classes", ["# 1\nurchin", "\nurchin"])
def test_yolo_reader_rejects_a_skipped_line_that_the_labels_count_as_a_class(classes, tmp_path):
    write_files(tmp_path, {"a.jpg": NOISE_IMAGE, "a.txt": YOLO_LINE, "classes.txt": classes})
    with pytest.raises(AquaError, match="comments and blank lines"):
        read_dataset(tmp_path)


def test_split_list_names_an_image_that_starts_with_a_number_sign(tmp_path):
    files = {"#1.jpg": NOISE_IMAGE, "#1.xml": VOC_XML, "test.txt": "# held out\n#1.jpg\n#2.jpg"}
    dataset = read_dataset(write_files(tmp_path, files))
    assert list_boxes(dataset) == [("#1.jpg", "test", "urchin", BOX)]
    assert not dataset.errors


@pytest.mark.parametrize(("image_id", "category_id"), [(0.0, 17.0), ("0.0", "17")])
def test_coco_reader_accepts_ids_with_a_decimal_point(image_id, category_id, tmp_path):
    text = make_coco_json(annotations=[{"image_id": image_id, "category_id": category_id, "bbox": [30, 20, 40, 40]}])
    dataset = read_dataset(write_files(tmp_path, {"a.jpg": NOISE_IMAGE, "x.json": text}))
    assert list_boxes(dataset) == [("a.jpg", "", "urchin", BOX)]


@pytest.mark.parametrize(
    ("declared_encoding", "encoding", "class_name"),
    [
        ("ANSI", "gbk", "urchin"),
        ("ANSI", "utf-8", "海胆"),
        ("GB2312", "gbk", "海胆"),
        ("utf-8", "gbk", "urchin"),
        ("utf-16", "utf-16", "海胆"),
        ("utf-16", "utf-8", "海胆"),
    ],
)
def test_voc_reader_decodes_the_class_name(declared_encoding, encoding, class_name, tmp_path):
    text = f'<?xml version="1.0" encoding="{declared_encoding}"?>' + make_voc_xml([(class_name, BOX)], "海/a.jpg")
    dataset = read_dataset(write_files(tmp_path, {"a.jpg": NOISE_IMAGE, "a.xml": text.encode(encoding)}))
    assert list_boxes(dataset) == [("a.jpg", "", class_name, BOX)]


def test_voc_reader_reports_a_class_name_in_an_unknown_code_page(tmp_path):
    text = '<?xml version="1.0" encoding="ANSI"?>' + make_voc_xml([("étoile", BOX)])
    dataset = read_dataset(write_files(tmp_path, {"a.jpg": NOISE_IMAGE, "a.xml": text.encode("cp1252")}))
    assert "save the file as UTF-8" in dataset.errors[0]


def test_read_dataset_skips_thumbnails_originals_and_reports(tmp_path):
    files = {"a.jpg": NOISE_IMAGE, "a.txt": YOLO_LINE, "classes.txt": YOLO_CLASSES, "scores.json": "{}"}
    other_names = ("@eaDir/a.jpg", "$RECYCLE.BIN/a.txt", "Folder.jpg", "a.heic", "b.heic", "misses.jpg")
    dataset = read_dataset(write_files(tmp_path, files | dict.fromkeys(other_names, "content")))
    assert [image.path.name for image in dataset.images] == ["a.jpg"]
    assert not dataset.errors


def test_read_dataset_orders_classes_by_the_lexicographic_order_of_label_files(tmp_path):
    files = {"a.jpg": NOISE_IMAGE}
    for name in ("9/x.json", "9.json", "10.json"):
        files[name] = make_coco_json([], categories=[{"id": 1, "name": name}])
    files["z.json"] = make_coco_json(categories=[{"id": 17, "name": "urchin"}])
    assert read_dataset(write_files(tmp_path, files)).classes == ("10.json", "9.json", "urchin", "9/x.json")


@pytest.mark.parametrize(
    "label_files",
    [
        {"x.json": make_coco_json(["a.jpg", "b.jpg"])},
        {"x.json": COCO_JSON, "y.json": make_coco_json(["b.jpg"])},
        {"a.xml": "not parsed", "b.xml": "not parsed"},
        {"a.txt": YOLO_LINE, "b.txt": YOLO_LINE},
        {"a.txt": YOLO_LINE, "classes.txt": YOLO_CLASSES},
    ],
)
def test_read_dataset_rejects_too_many_images_before_decoding(label_files, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_IMAGE_COUNT", 1)
    write_files(tmp_path, {"a.jpg": "not decoded", "b.jpg": "not decoded"} | label_files)
    with pytest.raises(AquaError, match="has 2 images; the limit is 1"):
        read_dataset(tmp_path)


def test_read_dataset_rejects_too_many_classes(tmp_path):
    classes = "\n".join(f"class{index}" for index in range(1001))
    with pytest.raises(AquaError, match="1,001 classes"):
        read_dataset(write_files(tmp_path, {"a.jpg": "not decoded", "a.txt": YOLO_LINE, "classes.txt": classes}))


def test_read_dataset_omits_the_secrets_of_a_url():
    with pytest.raises(AquaError, match=r"^data set 'https://labels\.test' does not exist$"):
        read_dataset(Path("https://user:s3cret@labels.test/export?key=s3cret"))
