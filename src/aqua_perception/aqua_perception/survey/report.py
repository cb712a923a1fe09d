"""Renders a survey as a self-contained HTML page without scripts."""

import itertools
import math
from collections.abc import Iterable
from pathlib import Path

import jinja2

from aqua_perception.survey.formatting import format_duration, format_intervals
from aqua_perception.survey.results import RecordingResult
from aqua_perception.survey.summary import SurveySummary

_CLASS_COLORS = ("#d55e00", "#7b3294", "#0072b2", "#009e73", "#b8860b", "#cc79a7", "#444444", "#56b4e9")
_TARGET_TICK_COUNT = 5
_TICK_FACTORS = (1, 2, 5, 10)


def write_report(path: Path, summary: SurveySummary, results: Iterable[RecordingResult]) -> None:
    """Write the report. `results` is streamed, so only one recording's crops are in memory at a time."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    stream = environment.get_template("report.jinja").stream(
        summary=summary,
        results=results,
        class_colors=dict(zip(summary["counts"], itertools.cycle(_CLASS_COLORS))),
        format_duration=format_duration,
        format_intervals=format_intervals,
        choose_tick_step=_choose_tick_step,
    )
    stream.dump(str(path), "utf-8")


def _choose_tick_step(span: float, min_step: float = 1e-3) -> float:
    """Return a step of 1, 2 or 5 times a power of ten that divides `span` into about `_TARGET_TICK_COUNT` parts."""
    exact_step = max(span / _TARGET_TICK_COUNT, min_step)
    power_of_ten = 10 ** math.floor(math.log10(exact_step))
    return next(factor * power_of_ten for factor in _TICK_FACTORS if factor * power_of_ten >= exact_step)
