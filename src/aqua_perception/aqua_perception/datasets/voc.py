"""Reader for Pascal VOC, which has one XML file per image."""

import codecs
import math
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element, XMLPullParser

from aqua_perception.datasets.annotations import ImageAnnotations, ParseResult, RawBox
from aqua_perception.datasets.file_index import DatasetFileIndex
from aqua_perception.datasets.geometry import convert_center_to_xyxy, detect_normalized_boxes, reject_nonstandard_angle
from aqua_perception.datasets.limits import validate_image_count
from aqua_perception.datasets.parsing import parse_class_name, parse_number, parse_numbers, read_label_bytes
from aqua_perception.errors import AquaError

_XYXY_PATHS = ("bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax")
_ROTATED_BOX_PATHS = ("robndbox/cx", "robndbox/cy", "robndbox/w", "robndbox/h", "robndbox/angle")  # roLabelImg's
_SIZE_PATHS = ("size/width", "size/height")
_DECLARED_CODE_PAGE_PATTERN = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["'](?!utf)([\w.-]+)""", re.IGNORECASE)


def read_voc(file_index: DatasetFileIndex, selected_file: Path | None) -> ParseResult:
    """Parse every VOC file in `file_index`. `selected_file` only selects the format, and is unused."""
    result = ParseResult("Pascal VOC")
    label_paths = file_index.find_files(".xml")
    validate_image_count(len(label_paths), file_index.directory)
    for path in label_paths:
        with result.catch_errors(path):
            _parse_label_file(path, file_index, result)
    if not result.images:
        return result

    detect_normalized_boxes(result.images, result)
    listed_splits = file_index.read_split_lists(result)
    for image in result.images:
        image.split = listed_splits.get(image.image_path, image.split)
    result.classes = _unify_class_names(result.images)
    unlabelled_paths = file_index.find_unlabelled_images(result)
    if unlabelled_paths:
        result.warnings.append(
            f"{len(unlabelled_paths)} images have no label file and are skipped, such as '{unlabelled_paths[0]}'"
        )
    return result


def _unify_class_names(images: list[ImageAnnotations]) -> list[str]:
    """Replace names that differ only in case with the most common one, and return the sorted class names.

    VOC has no class list, so a name may have been typed separately for every box.
    """
    name_counts = Counter(box.class_name for image in images for box in image.boxes)
    canonical_names: dict[str, str] = {}
    for name, _ in name_counts.most_common():
        canonical_names.setdefault(name.casefold(), name)
    for image in images:
        image.boxes = [replace(box, class_name=canonical_names[box.class_name.casefold()]) for box in image.boxes]
    return sorted(canonical_names.values())


def _parse_label_file(path: Path, file_index: DatasetFileIndex, result: ParseResult) -> None:
    line_numbers = _parse_xml(path)
    root = next(iter(line_numbers))
    if root.tag != "annotation":
        return
    result.example_path = path
    result.label_paths.append(path)

    # Images and label files are renamed in pairs, so the file's own name takes precedence over `filename`.
    declared_path = PureWindowsPath(_get_text(root, "filename") or path.stem)
    is_renamed = file_index.has_image(path.stem) and declared_path.stem != path.stem
    image_path = file_index.resolve_image(path.stem if is_renamed else declared_path.name, path)
    image = ImageAnnotations(
        str(path),
        image_path,
        split=file_index.get_directory_split(path) or file_index.get_directory_split(image_path),
        declared_size=parse_numbers(_get_text(root, size_path) or 0 for size_path in _SIZE_PATHS),
    )
    result.images.append(image)

    for element in root.iter("object"):
        location = f"{path}:{line_numbers[element]}"
        with result.catch_errors(location, image):
            xyxy, angle_radians = _parse_box(element)
            name = _require_text(element, "name")
            if "\N{REPLACEMENT CHARACTER}" in name:
                raise AquaError("the encoding of the class name is unknown; save the file as UTF-8")
            image.boxes.append(RawBox(location, parse_class_name(name), xyxy, angle_radians=angle_radians))


def _parse_box(element: Element) -> tuple[tuple[float, ...], float]:
    """Return the xyxy box of an `object` element, and its rotation about its centre in radians."""
    if element.find(_ROTATED_BOX_PATHS[0]) is not None:
        *center_and_size, angle_radians = parse_numbers(_require_text(element, path) for path in _ROTATED_BOX_PATHS)
        return convert_center_to_xyxy(*center_and_size), angle_radians

    xyxy = parse_numbers(_require_text(element, path) for path in _XYXY_PATHS)
    reject_nonstandard_angle(lambda name: _get_text(element, name) or _get_text(element, f"bndbox/{name}"))
    for attribute in element.iterfind("attributes/attribute"):  # CVAT stores the unrotated box, and degrees here
        if _get_text(attribute, "name") == "rotation":
            return xyxy, math.radians(parse_number(_get_text(attribute, "value") or 0))
    return xyxy, 0


def _parse_xml(path: Path) -> dict[Element, int]:
    """Return the line number of every element, in document order. Tags are lower-cased and lose their namespace."""
    parser: XMLPullParser[Element] = XMLPullParser(["start"])
    line_numbers: dict[Element, int] = {}
    for line_number, line in enumerate(_decode_xml(read_label_bytes(path)).splitlines(keepends=True), 1):
        # The parser rejects whitespace before the XML declaration.
        parser.feed(line if line_numbers else line.lstrip())
        for event in parser.read_events():
            element = event[-1]
            assert isinstance(element, Element)
            element.tag = element.tag.rpartition("}")[2].lower()
            line_numbers[element] = line_number
    parser.close()
    return line_numbers


def _decode_xml(content: bytes) -> str:
    """Decode by the byte-order mark or the declaration; the XML parser itself lacks the multi-byte code pages.

    Undecodable bytes are replaced, because they are mostly in unused elements such as `path`.
    """
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16")
    declaration = _DECLARED_CODE_PAGE_PATTERN.match(content)
    if declaration:
        with suppress(LookupError):  # "ANSI" stands for the unknown code page of the author's computer
            return content.decode(declaration[1].decode(), "replace")
    return content.decode("utf-8-sig", "replace")


def _get_text(element: Element, child_path: str) -> str:
    return element.findtext(child_path, default="").strip()


def _require_text(element: Element, child_path: str) -> str:
    text = _get_text(element, child_path)
    if not text:
        raise AquaError(f"the object has no {child_path}")
    return text
