"""`aqua train`: trains or fine-tunes a detection model."""

import logging
import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from aqua_perception.commands.options import DatasetArgument, DeviceOption
from aqua_perception.commands.reporting import load_and_report_dataset, print_scores
from aqua_perception.models.model_file import DEFAULT_MODEL
from aqua_perception.training.settings import (
    DEFAULT_OUTPUT_NAME,
    TrainingImages,
    TrainingSettings,
    resolve_output_path,
    resolve_training_settings,
)
from aqua_perception.utils.files import require_writable_output

_log = logging.getLogger(__name__)
_DEFAULTS = TrainingSettings()


def train(
    data: DatasetArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")] = Path(
        DEFAULT_OUTPUT_NAME
    ),
    val: Annotated[Path | None, typer.Option(help="A data set to validate on, instead of the val split.")] = None,
    negatives: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Images with none of the classes. Enables copy-paste, which downloads SAM 2.1."
        ),
    ] = None,
    extra: Annotated[
        list[Path] | None, typer.Option(metavar="DATA", help="A labelled data set from another site. Repeatable.")
    ] = None,
    distill: Annotated[
        bool, typer.Option(help="First train a large teacher, which downloads DINOv2, then learn from it too.")
    ] = _DEFAULTS.distill,
    model: Annotated[str | None, typer.Option(help=f"The model to fine-tune. Default: {DEFAULT_MODEL}.")] = None,
    architecture: Annotated[
        str | None, typer.Option(help="The network to train; from scratch, unless --model is set.")
    ] = None,
    epochs: Annotated[float | None, typer.Option(help="Stop after this many epochs.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Stop after this many minutes.")] = None,
    size: Annotated[str | None, typer.Option(help="The network's input size in pixels, such as 640x384.")] = None,
    preprocessing: Annotated[
        TrainingImages | None,
        typer.Option("--pictures", help="The training images' preprocessing. Default: both, or raw with --surface."),
    ] = None,
    surface: Annotated[bool | None, typer.Option(help="The camera is above water. Default: as for --model.")] = None,
    balance: Annotated[bool, typer.Option(help="Add enlarged windows around the rare classes.")] = _DEFAULTS.balance,
    mosaic: Annotated[bool, typer.Option(help="Use four-image mosaic augmentation.")] = _DEFAULTS.mosaic,
    freeze: Annotated[bool, typer.Option(help="Freeze the backbone for the first half of the run.")] = _DEFAULTS.freeze,
    seabed: Annotated[bool, typer.Option(help="Add renderings of the seabed classes; vary hues.")] = _DEFAULTS.seabed,
    batch: Annotated[int, typer.Option(help="The batch size per process.")] = _DEFAULTS.batch,
    learning_rate: Annotated[float, typer.Option(help="The peak learning rate.")] = _DEFAULTS.learning_rate,
    seed: Annotated[int, typer.Option(help="The seed of initialisation and augmentation.")] = _DEFAULTS.seed,
    device: DeviceOption = "auto",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a model, or an unfinished run.")] = False,
) -> None:
    """Train a model that `model:=` loads. After an interruption, the same command resumes."""
    settings = resolve_training_settings(
        model=model,
        architecture=architecture,
        epochs=epochs,
        minutes=minutes,
        size=None if size is None else re.split("[xX,]", size),
        pictures=preprocessing,
        surface=surface,
        balance=balance,
        mosaic=mosaic,
        freeze=freeze,
        seabed=seabed,
        batch=batch,
        learning_rate=learning_rate,
        seed=seed,
        distill=distill,
    )
    output_path = resolve_output_path(output)
    require_writable_output(output_path, overwrite)

    # PyTorch and SciPy would slow the start of every command.
    from aqua_perception.datasets.splitting import replace_val_split
    from aqua_perception.training.distributed import DistributedContext
    from aqua_perception.training.job import TrainingJob
    from aqua_perception.training.training_data import read_negatives

    with DistributedContext(device) as context:
        dataset = load_and_report_dataset(data)
        if val is not None:
            dataset = replace_val_split(dataset, load_and_report_dataset(val))
        extra_datasets = [load_and_report_dataset(path) for path in extra or ()]
        negative_dataset = None if negatives is None else read_negatives(negatives)
        job = TrainingJob(dataset, settings, output_path, context, extra_datasets, negative_dataset)
        result = job.run(overwrite)
    if result is not None:
        print_scores(result.scores)
        if result.negative_count:
            print(
                f"Held-out negatives with a box: {result.false_alarm_fraction:.1%} "
                f"({result.false_alarm_count} of {result.negative_count})"
            )
        _log.info("the model is '%s'; its curves and worst errors are in '%s'", output_path, job.run_directory.path)
        _log.info("run it with: %s", _format_launch_command(settings, output_path))


def _format_launch_command(settings: TrainingSettings, model_path: Path) -> str:
    launch_file = "surface.launch.py" if settings.surface else "underwater.launch.py"
    default_detect_on = "raw" if settings.surface else "restored"
    command = f"ros2 launch aqua_perception {launch_file} model:={shlex.quote(str(model_path.absolute()))}"
    if settings.detect_on != default_detect_on:
        command += f" detect_on:={settings.detect_on}"
    return command
