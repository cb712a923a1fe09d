"""An index of a data set's files, which resolves the image names that label files contain."""

import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePath, PureWindowsPath

from aqua_perception.datasets.annotations import ParseResult
from aqua_perception.datasets.parsing import read_label_lines
from aqua_perception.errors import AquaError
from aqua_perception.media.listing import IMAGE_SUFFIXES, MAX_FILE_COUNT, is_image_file, is_system_entry, list_files

RUN_DIRECTORY_SUFFIX = ".training"  # of the directories that `aqua train` writes, which are never input data
VAL_LABELS_FILE_NAME = "val.json"  # in such a directory
REPORT_DIRECTORY_SUFFIX = ".evaluation"  # of the default output of `aqua evaluate`
SCORES_FILE_NAME = "scores.json"
PLOT_FILE_NAMES = ("precision-recall.png", "misses.jpg")  # beside a scores file, these are a report and not data
# The formats that labelling tools commonly open.
COMMON_IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_LABEL_DIRECTORY_NAMES = ("labels", "annotations")
_SPLIT_PATTERN = re.compile(r"(?<![a-z])(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)(?:set)?(?![a-z])")


def infer_split(*names: str) -> str:
    """Return `train`, `val` or `test` from the last file or directory name that mentions a split, or else ""."""
    for name in reversed(names):
        match = _SPLIT_PATTERN.search(name.lower())
        if match:
            return next(group for group in match.groups() if group)
    return ""


def count_labelled_images(directory: Path) -> int:
    """Return a lower bound on the images with a YOLO or VOC label file, several times faster than indexing them."""
    image_stems = set()
    label_stems: dict[str, list[str]] = {".txt": [], ".xml": []}
    file_count = 0
    for _, subdirectory_names, file_names in os.walk(directory):
        subdirectory_names[:] = [
            name for name in subdirectory_names if not is_system_entry(name) and not _is_run_directory(Path(name))
        ]
        for name in file_names:
            stem, suffix = os.path.splitext(name.lower())  # noqa: PTH122 (several times faster than `Path`)
            if suffix in IMAGE_SUFFIXES:
                image_stems.add(stem)
            elif suffix in label_stems and not is_system_entry(name):
                label_stems[suffix].append(stem)
        file_count += len(file_names)
        if file_count > MAX_FILE_COUNT:
            break
    return max(sum(stem in image_stems for stem in stems) for stems in label_stems.values())


class DatasetFileIndex:
    """The label and image files of a data set. They are listed on first use, so that a limit can be checked before.

    Args:
        directory: The directory to index. If it contains no image, images are searched for below its parent.

    Attributes:
        errors: One message for each subdirectory of `directory` that could not be listed.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.errors: list[str] = []
        self._tags_by_directory: dict[Path, list[str]] = {}

    @cached_property
    def root(self) -> Path:
        """The directory that is searched for images."""
        has_labels_only = self._files and not any(map(_is_dataset_image, self._files))
        return Path(os.path.normpath(self.directory / "..")) if has_labels_only else self.directory

    @cached_property
    def image_paths(self) -> list[Path]:
        """All images below `root`."""
        paths = self._files
        if self.root != self.directory:
            # The parent may have unrelated directories that are not readable.
            paths = list_files(self.root, is_excluded_directory=_is_run_directory, on_error=lambda *_: None)
        return list(filter(_is_dataset_image, paths))

    def find_files(self, *suffixes: str) -> list[Path]:
        """Return the files below `directory` whose suffix, in lower case, is one of `suffixes`."""
        return [path for paths in self.group_files(*suffixes).values() for path in paths]

    def group_files(self, *suffixes: str) -> dict[Path, list[Path]]:
        """Like `find_files`, but grouped by directory.

        The order is lexicographic, not natural. It sets the order of the classes, and so the data set's fingerprint.
        """
        paths_by_directory = defaultdict(list)
        for path in self._files:
            if path.name.lower().endswith(suffixes):
                paths_by_directory[path.parts[:-1]].append(path)
        return {
            Path(*directory_parts): sorted(paths, key=lambda path: path.name)
            for directory_parts, paths in sorted(paths_by_directory.items())
        }

    def has_image(self, stem: str) -> bool:
        """Return whether any image has the file name `stem`, ignoring case and suffix."""
        return _normalize_name(stem) in self._images_by_stem

    def get_directory_split(self, path: Path) -> str:
        """Return the split that the directory names of `path` indicate, or else ""."""
        return infer_split(*self._get_directory_names(path))

    def resolve_image(self, name: str, label_path: Path) -> Path:
        """Return the path of the image that a label file refers to.

        Args:
            name: A stem, a file name, or a POSIX or Windows path that may be from another machine.
            label_path: The label file that contains or implies `name`.

        Raises:
            AquaError: If no image or more than one image matches.
        """
        declared_path = PureWindowsPath(name.strip())  # accepts both separators
        exact_path = label_path.parent / declared_path.as_posix()
        if is_image_file(exact_path) and exact_path.is_file():
            return Path(os.path.normpath(exact_path))

        stem = declared_path.stem if is_image_file(Path(declared_path.name)) else declared_path.name
        candidates = self._images_by_stem.get(_normalize_name(stem), set())
        # File names repeat, and a label of one dive or split must never resolve to an image of another.
        for tag in self._get_directory_tags(label_path):
            if tag not in _LABEL_DIRECTORY_NAMES and tag in self._images_by_tag:
                candidates = candidates & self._images_by_tag[tag]
        # The remaining tags only break ties.
        preferred_tags = [_normalize_name(part) for part in reversed(declared_path.parts[:-1])]
        preferred_tags += [_format_split_tag(infer_split(label_path.stem)), declared_path.suffix.lower()]
        for tag in preferred_tags:
            tagged_candidates = candidates & self._images_by_tag.get(tag, set())
            candidates = tagged_candidates or candidates
        candidates = {path for path in candidates if path.suffix.lower() in COMMON_IMAGE_SUFFIXES} or candidates

        if not candidates:
            raise AquaError(f"image '{name:.200}' is missing")
        if len(candidates) > 1:
            first, second = sorted(candidates)[:2]
            raise AquaError(f"image '{name:.200}' is ambiguous: it could be '{first}' or '{second}'")
        return next(iter(candidates))

    def find_unlabelled_images(self, result: ParseResult) -> list[Path]:
        """Return the images that are not in `result` but have a sibling that is."""
        labelled_paths = {image.image_path for image in result.images}
        directories = {path.parent for path in labelled_paths}
        return [path for path in self.image_paths if path.parent in directories and path not in labelled_paths]

    def read_image_list(self, list_path: Path, result: ParseResult) -> list[Path]:
        """Return the images that a text file names, one per line. Errors are recorded in `result`."""
        image_paths = []
        with result.catch_errors(list_path):
            for line_number, line in read_label_lines(list_path):
                if self._is_comment(line):
                    continue
                with result.catch_errors(f"{list_path}:{line_number}"):
                    image_paths.append(self.resolve_image(line, list_path))
        return image_paths

    def read_split_lists(self, result: ParseResult) -> dict[Path, str]:
        """Return the split of every image in a `train.txt`, `val.txt` or `test.txt`. Errors go to `result`."""
        list_paths = [
            path
            for path in self.find_files(".txt")
            if _SPLIT_PATTERN.fullmatch(path.stem.lower()) and not self.has_image(path.stem)
        ]
        # Pascal VOC keeps the detection task's lists in `Main`, and other tasks' lists beside it.
        list_paths = [path for path in list_paths if path.parent.name == "Main"] or list_paths
        # Training lists are read last, so that an image in two lists belongs to `train`.
        list_paths.sort(key=lambda path: infer_split(path.stem) == "train")
        splits: dict[Path, str] = {}
        for path in list_paths:
            splits |= dict.fromkeys(self.read_image_list(path, result), infer_split(path.stem))
        return splits

    @cached_property
    def _files(self) -> list[Path]:
        return list_files(
            self.directory,
            is_excluded_directory=_is_run_directory,
            on_error=lambda _, message: self.errors.append(message),
        )

    @cached_property
    def _images_by_stem(self) -> dict[str, set[Path]]:
        images_by_stem = defaultdict(set)
        for path in self.image_paths:
            images_by_stem[_normalize_name(path.stem)].add(path)
        return images_by_stem

    @cached_property
    def _images_by_tag(self) -> dict[str, set[Path]]:
        """An image's tags are its directory names, its split and its suffix. They disambiguate equal stems."""
        images_by_tag = defaultdict(set)
        for path in self.image_paths:
            for tag in (*self._get_directory_tags(path), path.suffix.lower()):
                images_by_tag[tag].add(path)
        return images_by_tag

    def _is_comment(self, line: str) -> bool:
        """Return whether a line of an image list starts with `#`, and no image or directory has that name."""
        if not line.startswith("#"):
            return False
        first_part = PureWindowsPath(line).parts[0]
        names_image = self.has_image(first_part) or self.has_image(PurePath(first_part).stem)
        return not names_image and _normalize_name(first_part) not in self._images_by_tag

    def _get_directory_names(self, path: Path) -> tuple[str, ...]:
        if path.is_relative_to(self.root):
            return path.relative_to(self.root).parts[:-1]
        return PurePath(os.path.relpath(path, self.root)).parts[:-1]

    def _get_directory_tags(self, path: Path) -> list[str]:
        """Return the directory names of `path`, innermost first, followed by the tag of their split."""
        directory = path.parent
        if directory not in self._tags_by_directory:
            directory_names = self._get_directory_names(path)
            tags = [_normalize_name(name) for name in reversed(directory_names)]
            split = infer_split(*directory_names)
            if split:
                tags.append(_format_split_tag(split))
            self._tags_by_directory[directory] = tags
        return self._tags_by_directory[directory]


def _is_run_directory(path: Path) -> bool:
    return path.name.endswith(RUN_DIRECTORY_SUFFIX)


def _is_dataset_image(path: Path) -> bool:
    is_report_plot = path.name in PLOT_FILE_NAMES and path.with_name(SCORES_FILE_NAME).exists()
    return is_image_file(path) and not is_report_plot


def _format_split_tag(split: str) -> str:
    return f"/{split}"  # the slash distinguishes it from every directory name


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
