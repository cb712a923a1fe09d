"""How recorders name the files of a bag."""

import re
from pathlib import Path
from typing import NamedTuple

import yaml

METADATA_FILE = "metadata.yaml"
ZSTD_SUFFIX = ".zstd"
_MAX_METADATA_BYTES = 1 << 24

# `rosbag record` appends .active until a file is closed, and rosbag2 appends .zstd when it compresses one.
_STORAGE_SUFFIX = re.compile(r"\.(?:(?P<ros1>bag)(?:\.active)?|(?P<ros2>db3|mcap)(?:\.zstd)?)$", re.IGNORECASE)
# `rosbag record` can put the time at which each part starts before its number.
_PART_STEM = re.compile(r"(?P<prefix>.*?)(?:_?\d{4}(?:-\d\d){5})?_(?P<number>\d{1,9})")


class PartName(NamedTuple):
    """The name of a file that may be a part of a split bag."""

    series: tuple[Path, str, str]  # the directory, the prefix and the storage format, which all parts share
    number: int


class BagMetadata(NamedTuple):
    """What the metadata file of a ROS 2 bag lists."""

    file_names: list[str]  # without `ZSTD_SUFFIX`
    message_counts: dict[str, int]  # by topic


def get_storage_format(path: Path) -> str | None:
    """Return `bag`, `db3` or `mcap` according to the file's name, or `None` if it is not that of a bag."""
    match = _STORAGE_SUFFIX.search(path.name)
    return (match["ros1"] or match["ros2"]).lower() if match else None


def parse_part_name(path: Path) -> PartName | None:
    """Return the series and number of a bag file whose name ends in a number."""
    match = _PART_STEM.fullmatch(_STORAGE_SUFFIX.sub("", path.name))
    storage_format = get_storage_format(path)
    if match is None or storage_format is None:
        return None
    return PartName((path.parent, match["prefix"], storage_format), int(match["number"]))


def read_bag_metadata(path: Path) -> BagMetadata | None:
    """Read a metadata file. Returns `None` if it is missing, corrupt or not that of a bag."""
    try:
        if not path.is_file() or path.stat().st_size > _MAX_METADATA_BYTES:
            return None
        information = yaml.safe_load(path.read_bytes())["rosbag2_bagfile_information"]
        file_names = [Path(name).name.removesuffix(ZSTD_SUFFIX) for name in information["relative_file_paths"]]
        topics = information["topics_with_message_count"]
        return BagMetadata(
            file_names, {topic["topic_metadata"]["name"]: int(topic["message_count"]) for topic in topics}
        )
    except (OSError, yaml.YAMLError, RecursionError, KeyError, TypeError, ValueError):
        return None
