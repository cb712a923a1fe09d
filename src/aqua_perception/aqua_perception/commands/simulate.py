"""`aqua simulate`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from aqua_perception.commands.console import show_progress
from aqua_perception.simulation.seabed.routes import Pattern
from aqua_perception.simulation.seabed.simulation import SimulationSettings

_log = logging.getLogger(__name__)
_DEFAULTS = SimulationSettings()


def simulate(
    output_directory: Annotated[Path, typer.Argument(metavar="OUTPUT", help="A new or empty directory for the bag.")],
    seed: Annotated[int, typer.Option(help="The same seed and options give the same dive.")] = _DEFAULTS.seed,
    pattern: Annotated[Pattern, typer.Option(help="The shape of the vehicle's route.")] = _DEFAULTS.pattern,
    altitude: Annotated[float, typer.Option(help="Metres above the seabed, from 0.8 to 3.")] = _DEFAULTS.altitude,
    turbidity: Annotated[float, typer.Option(help="From 0 (clear water) to 5.")] = _DEFAULTS.turbidity,
    drift: Annotated[
        float, typer.Option(help="The odometry error, as a fraction of the distance travelled.")
    ] = _DEFAULTS.drift,
    dropped: Annotated[float, typer.Option(help="The fraction of frames that are dropped.")] = _DEFAULTS.dropped,
    rate: Annotated[float, typer.Option(help="Frames per second.")] = _DEFAULTS.rate,
    raw: Annotated[bool, typer.Option("--raw", help="Store uncompressed images instead of JPEG.")] = False,
) -> None:
    """Render a dive as a ROS 2 bag, with the ground truth in truth.json."""
    from aqua_perception.simulation.seabed.bag import record_simulation

    settings = SimulationSettings.validate_values(
        seed=seed, pattern=pattern, altitude=altitude, turbidity=turbidity, drift=drift, dropped=dropped, rate=rate
    )
    ground_truth = record_simulation(settings, output_directory, raw, show_progress)
    animal_count = len(ground_truth["animals"])
    _log.info("wrote %d frames with %d animals to '%s'", ground_truth["frames"], animal_count, output_directory)
