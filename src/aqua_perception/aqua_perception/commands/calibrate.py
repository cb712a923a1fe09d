"""`aqua calibrate`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from aqua_perception.commands.console import show_progress
from aqua_perception.commands.options import DatasetArgument, OverwriteOption
from aqua_perception.commands.reporting import load_and_report_dataset
from aqua_perception.errors import AquaError
from aqua_perception.models.model_file import MODEL_SUFFIX, find_model
from aqua_perception.utils.files import require_distinct_outputs, require_writable_output

_log = logging.getLogger(__name__)


def calibrate(
    dataset_path: DatasetArgument,
    model: Annotated[str, typer.Option(help="A bundled model's name or a .safetensors file.")],
    output_path: Annotated[Path, typer.Option("--output", "-o", help="The .safetensors file to write.")],
    max_loss: Annotated[float, typer.Option(min=0, help="The maximum loss of mAP50, in percentage points.")] = 0.5,
    overwrite: OverwriteOption = False,
) -> None:
    """Calibrate a model for faster int8 inference on x86-64 processors, if it stays accurate."""
    model_path = find_model(model)
    if output_path.suffix != MODEL_SUFFIX:
        raise AquaError(f"output '{output_path}' must end in {MODEL_SUFFIX}")
    require_distinct_outputs([output_path], [model_path])
    require_writable_output(output_path, overwrite)

    from aqua_perception.evaluation.int8_calibration import calibrate_model, require_int8_support

    require_int8_support()  # before the data set is read, which can be slow
    dataset = load_and_report_dataset(dataset_path)
    result = calibrate_model(model_path, dataset, output_path, max_loss, show_progress)
    _log.info("%s; wrote '%s'", result, output_path)
