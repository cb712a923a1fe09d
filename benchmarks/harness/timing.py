"""Timing that stays comparable on a machine whose speed varies."""

import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import numpy as np
import typer

RoundCountOption = Annotated[int, typer.Option("--rounds", min=1, help="How often each contender is measured.")]
SPEEDUP_COLUMN = "Speed-up over the fastest peer"

_Measurement = TypeVar("_Measurement")


def measure_interleaved(
    contenders: Mapping[str, Callable[[], _Measurement]], round_count: int
) -> dict[str, list[_Measurement]]:
    """Measure every contender once per round, so that a slow period of the machine affects all of them.

    The order rotates between rounds, so that no contender is always first.

    Returns:
        The measurements of each contender, indexed by round.
    """
    measurements: dict[str, list[_Measurement]] = {name: [] for name in contenders}
    order = deque(contenders)
    for _ in range(round_count):
        for name in order:
            measurements[name].append(contenders[name]())
        order.rotate()
    return measurements


def format_median(values: Sequence[float], decimals: int = 1) -> str:
    """Format the median of `values`."""
    return f"{np.median(values):.{decimals}f}"


def format_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> str:
    """Format the median and the range of the ratios between measurements of the same round."""
    ratios = np.divide(numerators, denominators)
    return f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"


def select_fastest(times: Mapping[str, Sequence[float]], names: Iterable[str]) -> str:
    """Return the one of `names` with the lowest median in `times`."""
    return min(names, key=lambda name: float(np.median(times[name])))


def format_comparison(
    times: Mapping[str, Sequence[float]], peer_names: Iterable[str], decimals: int = 1
) -> list[list[str]]:
    """Return a row for each contender: its name, its median time and the cell of `SPEEDUP_COLUMN`."""
    peer_names = list(peer_names)
    fastest_peer_times = times[select_fastest(times, peer_names)]
    return [
        [name, format_median(values, decimals), "" if name in peer_names else format_ratio(fastest_peer_times, values)]
        for name, values in times.items()
    ]


def describe_rounds(round_count: int) -> str:
    """Return the paragraph that explains the figures of `format_median` and `format_ratio`."""
    return (
        f"Rounds: {round_count}. Each round measures every contender, and times are medians over the rounds. "
        "A ratio is computed within each round, and given as the median with its range."
    )


def measure_seconds(function: Callable[..., object], *arguments: object) -> float:
    """Return the duration of one call to `function` with `arguments`."""
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def measure_aqua_seconds(*arguments: str | Path) -> float:
    """Return the duration of an `aqua` command, including its start-up."""
    return measure_seconds(lambda: subprocess.run(("aqua", *arguments), check=True, capture_output=True))
