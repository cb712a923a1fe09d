"""Reader for YOLO, which has one text file of normalised boxes or polygons per image."""

import re
from array import array
from pathlib import Path
from typing import NamedTuple

from aqua_perception.datasets.annotations import ImageAnnotations, ParseResult, RawBox
from aqua_perception.datasets.file_index import COMMON_IMAGE_SUFFIXES, DatasetFileIndex
from aqua_perception.datasets.limits import UnusableDatasetError, validate_image_count
from aqua_perception.datasets.parsing import parse_number, parse_numbers, read_label_lines
from aqua_perception.datasets.yolo_config import YoloConfig, find_nearest_config, read_config_splits, read_configs
from aqua_perception.datasets.yolo_rows import BOX_VALUE_COUNT, Row, convert_row_to_xyxy, infer_row_layout
from aqua_perception.errors import AquaError

_NON_LABEL_STEM_PATTERN = re.compile(
    r"classes|labels|readme.*|licen[cs]e|notes|train|val|valid|test|trainval", re.IGNORECASE
)


class _LabelLine(NamedTuple):
    """A line of a label file, before its values are interpreted."""

    location: str
    image: ImageAnnotations
    class_name: str
    values: Row


def read_yolo(file_index: DatasetFileIndex, selected_file: Path | None) -> ParseResult:
    """Parse every label file in `file_index`, with the class names of `selected_file` or of the nearest config.

    Raises:
        AquaError: If the class names or the layout of the rows are ambiguous, or a size limit is exceeded.
    """
    result = ParseResult("YOLO")
    label_paths = _find_label_files(file_index)
    if not label_paths:
        return result
    validate_image_count(len(label_paths), file_index.directory)
    configs = read_configs(file_index, selected_file, result)
    if not configs:
        result.errors.append(f"{label_paths[0]}: YOLO labels need their class names, in a data.yaml or a classes.txt")
        return result

    configs_by_directory = {}
    for directory in dict.fromkeys(path.parent for path in label_paths):
        config = find_nearest_config(configs, directory)
        configs_by_directory[directory] = config
        result.example_path = config.path
        result.classes += config.class_names

    images_by_label_path = {}
    for path in label_paths:
        with result.catch_errors(path):
            image_path = file_index.resolve_image(path.stem, path)
            images_by_label_path[path] = ImageAnnotations(str(path), image_path, is_normalized=True)
    result.images += images_by_label_path.values()
    result.label_paths += images_by_label_path
    _add_background_images(file_index, result)
    validate_image_count(len(result.images), file_index.directory)

    lines_by_config_path: dict[Path, list[_LabelLine]] = {config.path: [] for config in configs}
    for path, image in images_by_label_path.items():
        config = configs_by_directory[path.parent]
        with result.catch_errors(path, image):
            lines_by_config_path[config.path] += _parse_label_file(path, config, image, result)
    declarations = {config.has_keypoints for config in configs} - {None}
    shared_declaration = declarations.pop() if len(declarations) == 1 else None
    for config in configs:
        has_keypoints = shared_declaration if config.has_keypoints is None else config.has_keypoints
        _add_boxes(lines_by_config_path[config.path], has_keypoints, config.path, result)

    splits = file_index.read_split_lists(result) | read_config_splits(configs, file_index, result)
    for image in result.images:
        image.split = splits.get(image.image_path) or file_index.get_directory_split(image.image_path)
    return result


def _find_label_files(file_index: DatasetFileIndex) -> list[Path]:
    """Return the text files that are named after an image or lie in a label directory."""
    label_paths = []
    for directory, paths in file_index.group_files(".txt").items():
        has_images = [file_index.has_image(path.stem) for path in paths]
        if any(has_images) or "labels" in (directory.name, directory.parent.name):
            label_paths += [
                path
                for path, has_image in zip(paths, has_images, strict=True)
                if has_image or not _NON_LABEL_STEM_PATTERN.fullmatch(path.stem)
            ]
    return label_paths


def _parse_label_file(path: Path, config: YoloConfig, image: ImageAnnotations, result: ParseResult) -> list[_LabelLine]:
    lines: list[_LabelLine] = []
    for line_number, line in read_label_lines(path):
        class_field, *value_fields = _split_fields(line)
        is_comment = line.startswith("#") and class_field not in config.class_names
        is_header = not lines and not re.search(r"\d", line)
        if is_comment or is_header:
            continue
        if config.has_keypoints:
            value_fields = value_fields[:BOX_VALUE_COUNT]
        location = f"{path}:{line_number}"
        with result.catch_errors(location, image):
            values = array("d", parse_numbers(value_fields))  # a quarter of the memory of a tuple
            lines.append(_LabelLine(location, image, _resolve_class_name(class_field, config, location), values))
    return lines


def _add_boxes(lines: list[_LabelLine], has_keypoints: bool | None, config_path: Path, result: ParseResult) -> None:
    try:
        layout = infer_row_layout([line.values for line in lines], has_keypoints)
    except AquaError as error:
        raise UnusableDatasetError(f"the labels of '{config_path}' are ambiguous: {error}") from error
    for line in lines:
        with result.catch_errors(line.location, line.image):
            line.image.boxes.append(RawBox(line.location, line.class_name, convert_row_to_xyxy(line.values, layout)))


def _split_fields(line: str) -> list[str]:
    """Split at whitespace and semicolons. Commas are separators only if that yields too few fields."""
    stripped_tokens = [token.strip(",\"'") for token in re.split(r"[\s;]+", line)]
    fields = [token for token in stripped_tokens if token]
    if len(fields) > BOX_VALUE_COUNT:
        return fields  # any remaining comma is a decimal comma
    return re.findall(r"[^\s,;\"']+", line) or [line]


def _resolve_class_name(class_field: str, config: YoloConfig, location: str) -> str:
    """Return the class name for a line's first field, which is a class index or a name."""
    class_names = config.class_names
    if not class_field[0].isdigit() and class_field in class_names:
        return class_field
    class_index = parse_number(class_field)
    if class_index.is_integer() and len(class_names) <= class_index < config.line_count:
        raise UnusableDatasetError(
            f"{location} has class {class_index:g}, which exists only if the comments and blank lines in "
            f"'{config.path}' are classes; delete those lines, or list the quoted names in a data.yaml"
        )
    if not class_index.is_integer() or not 0 <= class_index < len(class_names):
        raise AquaError(f"class {class_field:.40} is not one of the {len(class_names)} classes, which start at 0")
    return class_names[int(class_index)]


def _add_background_images(file_index: DatasetFileIndex, result: ParseResult) -> None:
    """Add the images without a label file, which YOLO treats as containing no object."""
    # A label file that could not be resolved is already an error; its image is not a background.
    text_stems = {path.stem for path in file_index.find_files(".txt")}
    unresolved_stems = text_stems - {image.image_path.stem for image in result.images}
    # An image in a format that the labelling tool may not open, such as an HEIC original, was never inspected.
    suffixes = {image.image_path.suffix.lower() for image in result.images}.union(COMMON_IMAGE_SUFFIXES)
    background_paths = [
        path
        for path in file_index.find_unlabelled_images(result)
        if path.stem not in unresolved_stems and path.suffix.lower() in suffixes
    ]
    if background_paths:
        result.images += [ImageAnnotations(str(path), path) for path in background_paths]
        result.warnings.append(
            f"{len(background_paths)} images have no label file and count as background, "
            f"such as '{background_paths[0]}'"
        )
