"""Arguments and options that several commands share."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from aqua_perception.detection.settings import DetectorSettings


class DetectOn(str, Enum):
    """The values of `--detect-on`."""

    restored = "restored"
    raw = "raw"


DatasetArgument = Annotated[
    Path, typer.Argument(metavar="DATA", help="A directory of COCO, YOLO or VOC labels, or a label file.")
]
InputArgument = Annotated[Path, typer.Argument(metavar="INPUT", help="An image, a directory of images or a video.")]
ModelOption = Annotated[str, typer.Option(help=DetectorSettings.model_fields["model"].description)]
DeviceOption = Annotated[str, typer.Option(help=DetectorSettings.model_fields["device"].description)]
ConfidenceOption = Annotated[str, typer.Option(help="The score threshold, from 0 to 1; auto uses the model's default.")]
DetectOnOption = Annotated[
    DetectOn | None, typer.Option(help="The detector's input. Default: the input that the model was trained on.")
]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace existing files.")]
