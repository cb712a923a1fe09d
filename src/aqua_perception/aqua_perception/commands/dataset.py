"""`aqua dataset`: validates and summarises a labelled data set."""

import itertools
import json
from typing import TYPE_CHECKING, Annotated

import typer

from aqua_perception.commands.console import print_line, print_table
from aqua_perception.commands.options import DatasetArgument
from aqua_perception.commands.reporting import load_and_report_dataset
from aqua_perception.datasets.coco import build_coco_document
from aqua_perception.errors import AquaError

if TYPE_CHECKING:
    from aqua_perception.datasets.summary import DatasetSummary

_MAX_PRINTED_SIZE_COUNT = 5
_MAX_PRINTED_DUPLICATE_COUNT = 10


def dataset(
    data: DatasetArgument,
    should_print_json: Annotated[bool, typer.Option("--json", help="Print the labels as COCO JSON instead.")] = False,
) -> None:
    """Validate and summarise a labelled data set."""
    from aqua_perception.datasets.summary import summarize_dataset  # SciPy would slow the start of every command

    labels = load_and_report_dataset(data, None)
    if should_print_json:
        print(json.dumps(build_coco_document(labels.classes, labels.images, labels.root)))
    else:
        summary = summarize_dataset(labels)
        image_count = len(labels.images)
        print(f"{labels.format}: {image_count} images, {summary.box_count} boxes, {len(labels.classes)} classes")
        _print_classes(summary)
        _print_image_statistics(summary)
        _print_near_duplicates(summary)
    if labels.errors:
        raise AquaError(f"{len(labels.errors)} labels are invalid; they are listed above")


def _print_classes(summary: "DatasetSummary") -> None:
    split_names = [split or "no split" for split in summary.image_counts]
    rows: list[list[object]] = [["(images)", *summary.image_counts.values(), ""]]
    for statistics in summary.used_classes:
        lengths = f"{statistics.min_length:.0f}, {statistics.median_length:.0f}, {statistics.max_length:.0f}"
        rows.append([statistics.name, *statistics.box_counts.values(), lengths])
    print_table(["class", *split_names, "min, median, max length (px)"], rows)
    if summary.unused_classes:
        print_line("Classes with no boxes:", ", ".join(summary.unused_classes))


def _print_image_statistics(summary: "DatasetSummary") -> None:
    common_sizes = summary.image_size_counts.most_common(_MAX_PRINTED_SIZE_COUNT)
    sizes_text = ", ".join(f"{width}x{height} ({count})" for (width, height), count in common_sizes)
    omitted_size_count = len(summary.image_size_counts) - len(common_sizes)
    if omitted_size_count:
        sizes_text += f" and {omitted_size_count} more"
    print("Image sizes:", sizes_text)
    print("Images with no boxes:", summary.background_image_count)


def _print_near_duplicates(summary: "DatasetSummary") -> None:
    for (split, reference_split), duplicates in summary.near_duplicates.items():
        print(f"Images in {split} with a near-duplicate in {reference_split}: {len(duplicates)}")
        for image, duplicate in itertools.islice(duplicates.items(), _MAX_PRINTED_DUPLICATE_COUNT):
            print_line(f"  '{image.path}' and '{duplicate.path}'")
