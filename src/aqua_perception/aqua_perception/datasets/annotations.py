"""Annotations as parsed from label files, before they are validated against their images."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from aqua_perception.datasets.limits import UnusableDatasetError
from aqua_perception.errors import AquaError, get_first_line


@dataclass(frozen=True)
class RawBox:
    """One box in the coordinates of its label file."""

    location: str  # the file and line, for error messages
    class_name: str
    xyxy: tuple[float, ...]
    is_crowd: bool = False
    angle_radians: float = 0  # the rotation of `xyxy` about its centre


@dataclass
class ImageAnnotations:
    """The parsed labels of one image."""

    location: str  # the file and record, for error messages
    image_path: Path
    split: str = ""
    declared_size: tuple[float, ...] = ()  # the width and height in the label file; empty or 0 if unknown
    is_normalized: bool = False  # coordinates are fractions of the image size instead of pixels
    group: str = ""
    non_exhaustive_classes: tuple[str, ...] = ()
    boxes: list[RawBox] = field(default_factory=list)
    has_errors: bool = False  # a label was dropped, so the image may contain objects without a box


@dataclass
class ParseResult:
    """The output of one format's reader."""

    format: str
    example_path: Path | None = None  # a label file whose path selects this format
    label_paths: list[Path] = field(default_factory=list)  # the label files that were read
    classes: list[str] = field(default_factory=list)
    images: list[ImageAnnotations] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def catch_errors(self, location: str | Path, image: ImageAnnotations | None = None) -> Iterator[None]:
        """Append a parse error in the block to `errors` instead of raising it, unless it rejects the data set.

        Args:
            location: The prefix of the error message.
            image: The annotations whose `has_errors` flag an error sets.
        """
        try:
            yield
            return
        except UnusableDatasetError:
            raise
        except KeyError as error:
            cause = f"{error} is missing"
        except UnicodeError:
            cause = "the file is not UTF-8 text; save it as UTF-8"
        except RecursionError:
            cause = "the file is nested too deeply"
        except (AquaError, OSError, ValueError, TypeError, LookupError, AttributeError, SyntaxError) as error:
            cause = get_first_line(error)
        self.errors.append(f"{location}: {cause}")
        if image is not None:
            image.has_errors = True
