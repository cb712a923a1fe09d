"""`aqua survey`."""

import logging
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import cv2
import typer

from aqua_perception.commands.console import print_table, show_progress
from aqua_perception.commands.options import ConfidenceOption, DetectOnOption, DeviceOption, ModelOption
from aqua_perception.counting.settings import CounterSettings
from aqua_perception.survey.layout import REPORT_FILE
from aqua_perception.survey.settings import SurveySettings

_logger = logging.getLogger(__name__)
_DEFAULTS = SurveySettings()
_SET_HELP = "Set a parameter of the counter, such as fixed_frame=map or masks.aerator=400,300,520,300,520,380."


class ImageMode(str, Enum):
    """The values of `--pictures`."""

    auto = "auto"
    photos = "photos"
    frames = "frames"


_DEFAULT_CONFIDENCE = str(_DEFAULTS.confidence)
_DEFAULT_IMAGE_MODE = ImageMode(_DEFAULTS.image_mode)


def _create_option(field_name: str, flag: str) -> Any:
    """Return the option for a field of `SurveySettings`, whose description is the help text."""
    return typer.Option(flag, help=SurveySettings.model_fields[field_name].description)


def _create_counter_option(field_name: str, flag: str, metavar: str) -> Any:
    """Return the option for a field of `CounterSettings`, whose description is the help text."""
    return typer.Option(flag, metavar=metavar, help=CounterSettings.model_fields[field_name].description)


def survey(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Videos, bags or directories.")],
    output_directory: Annotated[
        Path, typer.Option("--output", "-o", help="A new or empty directory, or that of a survey to resume.")
    ],
    should_write_video: Annotated[bool, _create_option("should_write_video", "--video")] = _DEFAULTS.should_write_video,
    model: ModelOption = _DEFAULTS.model,
    confidence: ConfidenceOption = _DEFAULT_CONFIDENCE,
    detect_on: DetectOnOption = None,
    device: DeviceOption = _DEFAULTS.device,
    camera_topic: Annotated[str, _create_option("camera_topic", "--topic")] = _DEFAULTS.camera_topic,
    camera_info_topic: Annotated[
        str, _create_option("camera_info_topic", "--camera-info-topic")
    ] = _DEFAULTS.camera_info_topic,
    calibration_path: Annotated[str | None, _create_counter_option("camera_info_url", "--calibration", "FILE")] = None,
    field_of_view: Annotated[
        float | None, _create_counter_option("field_of_view", "--field-of-view", "DEGREES")
    ] = None,
    camera_mount: Annotated[
        str | None, _create_counter_option("camera_mount", "--camera-mount", "X,Y,Z,ROLL,PITCH,YAW")
    ] = None,
    odometry_topic: Annotated[str, _create_option("odometry_topic", "--odometry-topic")] = _DEFAULTS.odometry_topic,
    altitude_topic: Annotated[str, _create_option("altitude_topic", "--altitude-topic")] = _DEFAULTS.altitude_topic,
    depth_topic: Annotated[str, _create_option("depth_topic", "--depth-topic")] = _DEFAULTS.depth_topic,
    image_mode: Annotated[ImageMode, _create_option("image_mode", "--pictures")] = _DEFAULT_IMAGE_MODE,
    frame_rate: Annotated[float, _create_option("frame_rate", "--rate")] = _DEFAULTS.frame_rate,
    counter_assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help=_SET_HELP)
    ] = None,
    ray_address: Annotated[
        str, typer.Option("--ray", metavar="ADDRESS", help="Run on a Ray cluster: auto, or host:port.")
    ] = "",
) -> None:
    """Count the animals in recordings, and write a report with an image of each."""
    from aqua_perception.survey import run  # its libraries would slow the start of every other command
    from aqua_perception.survey.assignments import parse_assignments
    from aqua_perception.survey.summary import require_complete_survey

    cv2.setNumThreads(1)  # the survey's stages keep the cores busy, so OpenCV's own threads would only spin
    geometry = {"camera_info_url": calibration_path, "field_of_view": field_of_view, "camera_mount": camera_mount}
    counter_options = {name: value for name, value in geometry.items() if value is not None}
    summary = run.survey(
        inputs,
        output_directory,
        ray=ray_address,
        progress_callback=show_progress,
        model=model,
        confidence=confidence,
        detect_on=detect_on.value if detect_on else _DEFAULTS.detect_on,
        device=device,
        video=should_write_video,
        topic=camera_topic,
        camera_info_topic=camera_info_topic,
        odometry_topic=odometry_topic,
        altitude_topic=altitude_topic,
        depth_topic=depth_topic,
        pictures=image_mode.value,
        rate=frame_rate,
        counter=parse_assignments(counter_assignments or []) | counter_options,
    )
    if summary["frames"]:
        print_table(("Class", "Animals"), summary["counts"].items())
    _logger.info("the report is '%s'", output_directory / REPORT_FILE)
    require_complete_survey(summary)
