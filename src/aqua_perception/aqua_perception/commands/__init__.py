"""The `aqua` command line. It does not need ROS.

Every start imports all command modules, so they import slow libraries inside their functions.
"""

import logging
import signal
import sys

import typer

from aqua_perception.commands.bench import bench
from aqua_perception.commands.calibrate import calibrate
from aqua_perception.commands.compose import compose
from aqua_perception.commands.console import EscapingFormatter
from aqua_perception.commands.dataset import dataset
from aqua_perception.commands.detect import detect
from aqua_perception.commands.doctor import doctor
from aqua_perception.commands.evaluate import evaluate
from aqua_perception.commands.export import export
from aqua_perception.commands.restore import restore
from aqua_perception.commands.simulate import simulate
from aqua_perception.commands.survey import survey
from aqua_perception.commands.train import train
from aqua_perception.errors import AquaError
from aqua_perception.utils.control_characters import escape_control_characters

_EXTRA_BY_MODULE = {"faster_coco_eval": "train", "matplotlib": "train", "ray": "ray"}

app = typer.Typer(
    help="Restore underwater images, detect the animals in them, and train models on your own data.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
# Typer names each subcommand after its function.
for command in (survey, detect, restore, dataset, compose, train, evaluate, calibrate, export, bench, simulate, doctor):
    app.command()(command)


def main() -> None:
    """Run the command in `sys.argv`. An error that the user can fix prints one line and exits with status 1."""
    log_handler = logging.StreamHandler()
    log_handler.setFormatter(EscapingFormatter())
    logging.basicConfig(handlers=[log_handler])
    logging.getLogger("aqua_perception").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwinds the stack, which removes partial files
    try:
        app()
    except (AquaError, OSError) as error:
        sys.exit(escape_control_characters(f"Error: {error}"))
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA_BY_MODULE:
            raise
        extra = _EXTRA_BY_MODULE[error.name]
        sys.exit(f"Error: this command needs {error.name}; in the checkout, run pip install '.[{extra}]'")
