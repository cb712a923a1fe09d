"""`aqua export`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from aqua_perception.commands.options import OverwriteOption
from aqua_perception.errors import AquaError
from aqua_perception.models.exports import EXPORT_SUFFIXES, OPENVINO_SUFFIX, get_weights_path, is_export
from aqua_perception.models.model_file import find_model
from aqua_perception.utils.files import require_distinct_outputs, require_writable_output

_log = logging.getLogger(__name__)


def export(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A bundled model's name or a .safetensors file.")],
    output_path: Annotated[
        Path, typer.Option("--output", "-o", help="An .onnx file, an OpenVINO .xml file, or a directory for both.")
    ] = Path(),
    overwrite: OverwriteOption = False,
) -> None:
    """Export a model as ONNX and OpenVINO IR, and verify each against the original."""
    model_path = find_model(model)
    export_paths = _resolve_export_paths(output_path, model_path.stem)
    weights_paths = [get_weights_path(path) for path in export_paths if path.suffix.lower() == OPENVINO_SUFFIX]
    require_distinct_outputs(export_paths + weights_paths, [model_path])
    for path in export_paths + weights_paths:
        require_writable_output(path, overwrite)

    from aqua_perception.evaluation.verified_export import export_model

    for export_path in export_paths:
        max_score_error = export_model(model_path, export_path)
        _log.info("wrote '%s'; its scores are within %.0e of the original's", export_path, max_score_error)


def _resolve_export_paths(output_path: Path, model_name: str) -> list[Path]:
    if is_export(output_path):
        return [output_path]
    is_new_directory = not output_path.exists() and not output_path.suffix
    if not (output_path.is_dir() or is_new_directory):
        raise AquaError(f"output '{output_path}' must end in {' or '.join(EXPORT_SUFFIXES)}, or be a directory")
    return [output_path / f"{model_name}{suffix}" for suffix in EXPORT_SUFFIXES]
