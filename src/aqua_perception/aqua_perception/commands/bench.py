"""`aqua bench`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from aqua_perception.commands.console import print_line, print_table
from aqua_perception.core.image_ops import Size
from aqua_perception.errors import AquaError
from aqua_perception.models.model_file import list_bundled_models

if TYPE_CHECKING:
    from aqua_perception.evaluation.benchmark import ModelTiming, StageTimings


def bench(
    models: Annotated[list[str] | None, typer.Option("--model", help="A model to time. Default: all bundled.")] = None,
    size: Annotated[str, typer.Option(metavar="WIDTHxHEIGHT", help="The camera's image size.")] = "1280x720",
    frame_rate: Annotated[float, typer.Option("--rate", min=0.01, help="The camera's frames per second.")] = 30,
    source: Annotated[str, typer.Option(help="demo, a video or a directory of images.")] = "demo",
    duration_seconds: Annotated[
        float, typer.Option("--seconds", min=0, max=600, help="The duration of each measurement.")
    ] = 0.5,
) -> None:
    """Time each stage, model and back end on this machine, and recommend a model."""
    from aqua_perception.evaluation.benchmark import LatencyBenchmark

    benchmark = LatencyBenchmark(source, _parse_size(size), frame_rate, duration_seconds)
    _print_stage_timings(benchmark.measure_stages(), size)
    timings: list[ModelTiming] = []
    for model in models or list_bundled_models():
        timings.extend(benchmark.measure_model(model))
    _print_model_timings(timings)
    _print_recommendation("Under water", [timing for timing in timings if not timing.is_surface], frame_rate)
    _print_recommendation("Above water", [timing for timing in timings if timing.is_surface], frame_rate)


def _parse_size(text: str) -> Size:
    width, _, height = text.lower().partition("x")
    if not (width.isdecimal() and height.isdecimal()):
        raise AquaError(f"--size '{text}' must be a width and a height, such as 1920x1080")
    return int(width), int(height)


def _print_stage_timings(timings: "StageTimings", size: str) -> None:
    rows = [
        ("decode a JPEG, for detection", f"{timings.decoding_ms:.1f}"),
        ("restore at full size, if image_restored is read", f"{timings.restoration_ms:.1f}"),
        (f"count {timings.detection_count} animals", f"{timings.counting_ms:.1f}"),
    ]
    print_table([f"stage, at {size}", "ms"], rows)


def _print_model_timings(timings: Sequence["ModelTiming"]) -> None:
    rows = [
        (
            timing.settings.model,
            timing.backend_description,
            timing.map50 or "",
            f"{timing.detection_ms:.1f}",
            f"{timing.total_ms:.1f}",
            round(1000 / timing.total_ms),
        )
        for timing in timings
    ]
    print_table(["model", "back end", "mAP50", "detect ms", "total ms", "Hz"], rows)


def _print_recommendation(title: str, timings: Sequence["ModelTiming"], frame_rate: float) -> None:
    from aqua_perception.evaluation.benchmark import is_real_time, recommend_model

    if not timings:
        return
    models = {timing.settings.model for timing in timings}
    if len(models) > 1 and not models <= set(list_bundled_models()):
        print_line(f"{title}: mAP50 values of different data sets are not comparable; use `aqua evaluate` on one.")
        return
    timing = recommend_model(timings, frame_rate)
    launch_arguments = f"model:={timing.settings.model} device:={timing.settings.device}"
    if is_real_time(timing, frame_rate):
        print_line(f"{title}: {launch_arguments} is the most accurate that sustains {frame_rate:g} frames/s.")
    else:
        print_line(
            f"{title}: none sustains {frame_rate:g} frames/s. {launch_arguments} is the fastest, and will drop frames."
        )
