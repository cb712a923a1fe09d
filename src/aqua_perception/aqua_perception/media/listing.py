"""The rule for all directory listings: which files are inputs, of which type, and in which order."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from aqua_perception.errors import AquaError

MAX_FILE_COUNT = 1_000_000

IMAGE_SUFFIXES = (
    ".avif", ".bmp", ".heic", ".heif", ".hif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".mpo", ".pbm",
    ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp",
)  # fmt: skip
VIDEO_SUFFIXES = (
    ".264", ".265", ".3g2", ".3gp", ".asf", ".avi", ".dav", ".divx", ".dv", ".f4v", ".flv", ".gif", ".h264", ".h265",
    ".hevc", ".m2t", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mod", ".mov", ".mp4", ".mpeg", ".mpg",
    ".mts", ".mxf", ".ogv", ".qt", ".tod", ".ts", ".vob", ".webm", ".wmv", ".y4m",
)  # fmt: skip
_CAMERA_RAW_SUFFIXES = (
    ".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".gpr", ".iiq", ".mrw", ".nef", ".nrw", ".orf", ".pef",
    ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f",
)  # fmt: skip
_OTHER_UNSUPPORTED_SUFFIXES = (
    ".360", ".avifs", ".braw", ".crm", ".dpx", ".exr", ".heics", ".insp", ".insv", ".j2k", ".jxl", ".jxr", ".osv",
    ".pcx", ".psd", ".r3d", ".svo", ".svo2", ".tga",
)  # fmt: skip

_SYSTEM_ENTRY_PATTERNS = (
    r"\..*",  # hidden, which includes ._photo.jpg, .Trash-1000, .thumbnails and .@__thumb
    r".*~|lost\+found|LOST\.DIR",  # Linux and Android
    r"\$RECYCLE\.BIN|(?-i:RECYCLE[DR])|System Volume Information|FOUND\.\d{3}",  # Windows directories
    r"(eh)?thumbs(_vista)?\.db|desktop\.ini|Folder\.jpg|AlbumArt(Small|_\{.*)\.jpg|.*Zone\.Identifier",  # Windows files
    r"__MACOSX|Icon\r|Network Trash Folder|Temporary Items",  # macOS
    r"@eaDir|@tmp|@sharebin|@Syno.*|#recycle|[#~]snapshot|SYNO(PHOTO|FILE)_(THUMB|FILM).*",  # Synology and NetApp
    r"@Recycle|@Recently-Snapshot|@Transcode|@__thumb|Network Recycle Bin( \d+)?",  # QNAP
    r"THMBNL|AVCHDTN|.*\.(aae|lrdata|lrf|lrv|thm|xmp)",  # thumbnails, proxies and sidecars of cameras and photo editors
)
_SYSTEM_ENTRY_NAME = re.compile("|".join(_SYSTEM_ENTRY_PATTERNS), re.IGNORECASE | re.DOTALL)
_NUMBER = re.compile(r"\d+")
_SORT_KEY_DIGIT_COUNT = 24


class FileType(Enum):
    """What a file holds, according to its suffix."""

    IMAGE = auto()
    VIDEO = auto()
    UNSUPPORTED_MEDIA = auto()  # an image or video that cannot be decoded, so a result without it is incomplete
    OTHER = auto()


_FILE_TYPE_BY_SUFFIX = {
    **dict.fromkeys(IMAGE_SUFFIXES, FileType.IMAGE),
    **dict.fromkeys(VIDEO_SUFFIXES, FileType.VIDEO),
    **dict.fromkeys(_CAMERA_RAW_SUFFIXES + _OTHER_UNSUPPORTED_SUFFIXES, FileType.UNSUPPORTED_MEDIA),
}


@dataclass
class MediaListing:
    """The inputs below a directory, each list in natural order.

    Attributes:
        images: The image files.
        videos: The video files.
        errors: One message for each unsupported media file and unreadable subdirectory, keyed by its path.
    """

    images: list[Path] = field(default_factory=list)
    videos: list[Path] = field(default_factory=list)
    errors: dict[Path, str] = field(default_factory=dict)


def classify_file(path: Path) -> FileType:
    """Return the type of `path` from its suffix, in any case. The file is not opened."""
    return _FILE_TYPE_BY_SUFFIX.get(path.suffix.lower(), FileType.OTHER)


def is_image_file(path: Path) -> bool:
    """Return whether `path` has the suffix of a supported image format."""
    return classify_file(path) is FileType.IMAGE


def is_system_entry(name: str) -> bool:
    """Return whether a file or directory `name` is hidden, or is a thumbnail, sidecar or recycle bin.

    Example:
        >>> [is_system_entry(name) for name in ("@eaDir", "._1.jpg", "GL010001.LRV", "1.jpg")]
        [True, True, True, False]
    """
    return _SYSTEM_ENTRY_NAME.fullmatch(name) is not None


def get_natural_sort_key(path: Path) -> tuple[str, Path]:
    """Return a case-insensitive sort key that orders numbers by value: `2` before `10`."""
    padded_path = _NUMBER.sub(lambda match: match[0].zfill(_SORT_KEY_DIGIT_COUNT), str(path).lower())
    return padded_path, path


def list_files(
    root: Path,
    max_file_count: int = MAX_FILE_COUNT,
    is_excluded_directory: Callable[[Path], bool] | None = None,
    on_error: Callable[[Path, str], None] | None = None,
) -> list[Path]:
    """Return all files below `root` in natural order, except system entries (see `is_system_entry`).

    Symbolic links are followed. A directory is listed once, by a path without links if it has one.

    Args:
        root: The directory to list recursively.
        max_file_count: The limit on the number of files. The search stops as soon as it is exceeded.
        is_excluded_directory: Returns true for a subdirectory to skip, such as the output directory.
        on_error: Receives the path of each unreadable subdirectory and a message. If `None`, the error is raised.

    Raises:
        AquaError: If a directory is unreadable, or there are more than `max_file_count` files.
    """
    file_paths: list[str] = []
    visited_directories = set()
    pending_directories = deque([root])
    while pending_directories:
        directory = pending_directories.pop()
        resolved_directory = directory.resolve()
        if resolved_directory in visited_directories:
            continue
        visited_directories.add(resolved_directory)
        try:
            entries = _scan_directory(directory)
        except AquaError as error:
            if on_error is None or directory == root:
                raise
            on_error(directory, str(error))
            continue
        for entry in entries:
            if not _is_directory(entry):
                file_paths.append(entry.path)
            elif is_excluded_directory and is_excluded_directory(Path(entry.path)):
                continue
            elif entry.is_symlink():
                pending_directories.appendleft(Path(entry.path))
            else:
                pending_directories.append(Path(entry.path))
        if len(file_paths) > max_file_count:
            raise AquaError(f"'{root}' contains more than the limit of {max_file_count:,} files")
    return sorted(map(Path, file_paths), key=get_natural_sort_key)


def find_unsupported_media(paths: Iterable[Path]) -> dict[Path, str]:
    """Return an error message for each of `paths` that is an image or video in an unsupported format.

    A camera raw file is omitted if `paths` has an image of the same name, which is the same exposure.
    """
    image_paths = []
    unsupported_paths = []
    for path in paths:
        file_type = classify_file(path)
        if file_type is FileType.IMAGE:
            image_paths.append(path)
        elif file_type is FileType.UNSUPPORTED_MEDIA:
            unsupported_paths.append(path)
    if not unsupported_paths:
        return {}
    image_stems = {path.with_suffix("") for path in image_paths}
    return {
        path: f"cannot read '{path}': the {path.suffix} format is not supported; export it as JPEG, TIFF or MP4"
        for path in unsupported_paths
        if path.suffix.lower() not in _CAMERA_RAW_SUFFIXES or path.with_suffix("") not in image_stems
    }


def list_media(directory: Path, is_excluded_directory: Callable[[Path], bool] | None = None) -> MediaListing:
    """Return the images and videos below `directory`, and what cannot be read. See `list_files`."""
    listing = MediaListing()
    paths = list_files(directory, is_excluded_directory=is_excluded_directory, on_error=listing.errors.__setitem__)
    for path in paths:
        file_type = classify_file(path)
        if file_type is FileType.IMAGE:
            listing.images.append(path)
        elif file_type is FileType.VIDEO:
            listing.videos.append(path)
    listing.errors.update(find_unsupported_media(paths))
    return listing


def list_images(directory: Path) -> list[Path]:
    """Return the images below `directory`, for a caller that need not account for other files. See `list_files`.

    Raises:
        AquaError: If there are none.
    """
    listing = list_media(directory)
    if not listing.images:
        default_reason = f"expected files that end in {', '.join(IMAGE_SUFFIXES)}"
        reason = next(iter(listing.errors.values()), default_reason)
        raise AquaError(f"directory '{directory}' contains no images: {reason}")
    return listing.images


def _scan_directory(directory: Path) -> list[os.DirEntry[str]]:
    """Return the entries of `directory` that are not system entries, sorted by name."""
    try:
        with os.scandir(directory) as entries:
            return sorted((entry for entry in entries if not is_system_entry(entry.name)), key=lambda entry: entry.name)
    except OSError as error:
        raise AquaError(f"cannot read directory '{directory}': {error.strerror}") from error


def _is_directory(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a symbolic link that loops, or whose target is inaccessible
        return False
