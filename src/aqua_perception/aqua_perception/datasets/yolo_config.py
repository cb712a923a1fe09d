"""The files that define a YOLO data set's class names and splits: `data.yaml`, `classes.txt` and `.names`."""

import os
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from aqua_perception.datasets.annotations import ParseResult
from aqua_perception.datasets.file_index import DatasetFileIndex, infer_split
from aqua_perception.datasets.limits import validate_class_count
from aqua_perception.datasets.parsing import parse_class_name, read_label_bytes, read_label_lines
from aqua_perception.errors import AquaError

YAML_SUFFIXES = (".yaml", ".yml")
_CLASS_LIST_FILE_NAMES = ("classes.txt", "labels.txt", "_darknet.labels")
_SPLIT_KEYS = ("test", "valid", "val", "train")  # `train` is last, so that an image in two splits belongs to it
_MAX_YAML_BYTES = 1 << 20
_COMMENT_PATTERN = re.compile(r"#+(\s|$)")  # without the space, `#1` is a class name


@dataclass(frozen=True)
class YoloConfig:
    """A file that defines class names."""

    path: Path
    class_names: list[str]
    fields: dict[str, Any] = field(default_factory=dict)  # the top level of a YAML file; empty for a plain list
    line_count: int = 0  # of a plain list, with its comments and the blank lines between its names

    @property
    def has_keypoints(self) -> bool | None:
        """Whether long rows are boxes with keypoints instead of polygons, or `None` if the file does not declare it."""
        task = self.fields.get("task")
        if "kpt_shape" in self.fields or task == "pose":
            return True
        return False if task in ("segment", "obb") else None


def find_data_root(yaml_path: Path) -> Path:
    """Return the directory that contains the images and labels that a `data.yaml` refers to."""
    paths_by_split = _resolve_split_paths(yaml_path, _read_yaml(yaml_path))
    data_paths = [path.resolve() for paths in paths_by_split.values() for path in paths]
    yaml_directory = yaml_path.parent.resolve()
    if all(path.is_relative_to(yaml_directory) for path in data_paths):
        return yaml_path.parent
    common_directory = Path(os.path.commonpath([path.parent for path in data_paths]))
    return common_directory.parent if common_directory.name == "images" else common_directory


def read_configs(file_index: DatasetFileIndex, selected_file: Path | None, result: ParseResult) -> list[YoloConfig]:
    """Read the YAML files that define class names or, if there are none, the plain class lists.

    Args:
        file_index: The files to search.
        selected_file: The file that the user passed. Unless it is an image's label file, only this file is read.
        result: Receives the errors.
    """
    paths = file_index.find_files(*YAML_SUFFIXES, ".txt", ".names", ".labels")
    if selected_file:
        is_label_file = selected_file.suffix.lower() == ".txt" and file_index.has_image(selected_file.stem)
        if not is_label_file:
            paths = [selected_file]

    configs = []
    for path in paths:
        if path.suffix.lower() in YAML_SUFFIXES:
            with result.catch_errors(path):
                fields = _read_yaml(path)
                if fields.get("names"):
                    configs.append(YoloConfig(path, _parse_yaml_names(fields["names"]), fields))
    if configs:
        return configs

    for path in paths:
        is_selected_text_file = path == selected_file and path.suffix == ".txt"
        if path.name.lower() in _CLASS_LIST_FILE_NAMES or path.suffix == ".names" or is_selected_text_file:
            with result.catch_errors(path):
                lines = read_label_lines(path)
                class_names = [parse_class_name(line) for _, line in lines if not _COMMENT_PATTERN.match(line)]
                if class_names:
                    last_line_number, _ = lines[-1]
                    configs.append(YoloConfig(path, class_names, line_count=last_line_number))
    return configs


def find_nearest_config(configs: list[YoloConfig], directory: Path) -> YoloConfig:
    """Return the config that has the longest common path with `directory`.

    Raises:
        AquaError: If two equally near configs define different class names, or the nearest has too many.
    """
    common_lengths = [len(os.path.commonpath((directory.absolute(), config.path.absolute()))) for config in configs]
    max_length = max(common_lengths)
    nearest, *others = [config for config, length in zip(configs, common_lengths, strict=True) if length == max_length]
    for other in others:
        if other.class_names != nearest.class_names:
            raise AquaError(
                f"'{nearest.path}' and '{other.path}' define different classes; pass the path of the one to use"
            )
    validate_class_count(len(set(nearest.class_names)), nearest.path)
    return nearest


def read_config_splits(configs: list[YoloConfig], file_index: DatasetFileIndex, result: ParseResult) -> dict[Path, str]:
    """Return the split of every image that a YAML config assigns to one. Errors are recorded in `result`."""
    resolve_path = cache(Path.resolve)

    def list_images(split_path: Path) -> list[Path]:
        if split_path.is_file():
            return file_index.read_image_list(split_path, result)
        directory = resolve_path(split_path)
        return [path for path in file_index.image_paths if resolve_path(path.parent).is_relative_to(directory)]

    splits: dict[Path, str] = {}
    for config in configs:
        for split, split_paths in _resolve_split_paths(config.path, config.fields).items():
            for split_path in split_paths:
                splits |= dict.fromkeys(list_images(split_path), split)
    return splits


def _read_yaml(path: Path) -> dict[str, Any]:
    content = read_label_bytes(path, _MAX_YAML_BYTES)
    try:
        document = yaml.load(content, yaml.BaseLoader)  # loads only strings, so a class named `no` is not a boolean
    except yaml.YAMLError as error:
        raise AquaError(" ".join(str(error).split())) from error
    if not isinstance(document, dict):
        return {}
    return {key.strip().lower(): value for key, value in document.items()}


def _parse_yaml_names(names: Any) -> list[str]:
    if isinstance(names, dict):
        expected_keys = [str(class_index) for class_index in range(len(names))]
        if set(names) != set(expected_keys):
            raise AquaError(f"the keys of 'names' must be the integers from 0 to {len(names) - 1}")
        names = [names[key] for key in expected_keys]
    if not isinstance(names, list):
        raise AquaError(f"'names' must be a list of class names, not {names!r:.40}")
    return [parse_class_name(name) for name in names]


def _resolve_split_paths(yaml_path: Path, fields: dict[str, Any]) -> dict[str, list[Path]]:
    """Return the existing image directories and list files of each split."""
    base_directories = [yaml_path.parent]
    if isinstance(fields.get("path"), str):
        base_directories.insert(0, yaml_path.parent / fields["path"])

    paths_by_split: dict[str, list[Path]] = {}
    for key in _SPLIT_KEYS:
        value = fields.get(key) or []
        entries = value if isinstance(value, list) else [value]
        for entry in entries:
            path = _find_existing_path(entry, base_directories) if isinstance(entry, str) else None
            if path is not None:
                paths_by_split.setdefault(infer_split(key), []).append(path)
    return paths_by_split


def _find_existing_path(entry: str, base_directories: list[Path]) -> Path | None:
    """Resolve a path that may be from another machine, by dropping leading components until it exists."""
    parts = PureWindowsPath(entry).as_posix().split("/")
    relative_paths = ["/".join(parts[first_part:]) for first_part in range(len(parts))]
    relative_paths.sort(key=lambda path: path.startswith(".."))  # Roboflow writes `../train` for `train`
    for relative_path in relative_paths:
        for base_directory in base_directories:
            candidate = Path(os.path.normpath(base_directory / relative_path))
            if candidate.exists():
                return candidate
    return None
