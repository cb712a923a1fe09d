"""Models exported as ONNX or OpenVINO IR. An export carries the metadata of its source model file."""

import hashlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any
from xml.etree import ElementTree

from aqua_perception.errors import AquaError, get_first_line
from aqua_perception.models.model_file import (
    ModelInfo,
    parse_metadata,
    read_model,
    serialize_metadata,
    validate_file_size,
)

ONNX_SUFFIX = ".onnx"
OPENVINO_SUFFIX = ".xml"
EXPORT_SUFFIXES = (ONNX_SUFFIX, OPENVINO_SUFFIX)
# The tensor names of an exported graph, on which other programs rely.
INPUT_TENSOR_NAME = "pictures"
OUTPUT_TENSOR_NAME = "cells"


def is_export(path: Path) -> bool:
    """Return whether `path` has the suffix of an ONNX or OpenVINO model."""
    return path.suffix.lower() in EXPORT_SUFFIXES


def get_weights_path(xml_path: Path) -> Path:
    """Return the path of the `.bin` file that holds an OpenVINO model's weights."""
    return xml_path.with_suffix(".bin")


def import_openvino() -> ModuleType:
    """Import OpenVINO with its telemetry disabled.

    Raises:
        AquaError: If OpenVINO is not installed.
    """
    # OpenVINO reports usage to Intel unless importing its telemetry package fails.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        import openvino
    except ImportError as error:
        raise AquaError("an OpenVINO model needs `pip install openvino`; an ONNX model does not") from error
    return openvino


def read_model_info(path: Path) -> ModelInfo:
    """Validate a `.safetensors`, ONNX or OpenVINO model, and return its metadata.

    Raises:
        AquaError: If the model is too large, is corrupt or incomplete, or has missing or invalid metadata.
    """
    if not is_export(path):
        info, _ = read_model(path)
        return info
    from google.protobuf.message import DecodeError

    validate_file_size(path)
    try:
        if path.suffix.lower() == ONNX_SUFFIX:
            return _read_onnx_info(path)
        return _read_openvino_info(path)
    except (DecodeError, ElementTree.ParseError, OSError) as error:
        raise AquaError(f"model '{path}' is corrupt or incomplete: {get_first_line(error)}") from error


def write_export(path: Path, info: ModelInfo, onnx_bytes: bytes) -> None:
    """Write a serialized ONNX model and its metadata, in the format that the suffix of `path` selects."""
    if path.suffix.lower() == ONNX_SUFFIX:
        _write_onnx(path, info, onnx_bytes)
    else:
        _write_openvino(path, info, onnx_bytes)


def _read_onnx_info(path: Path) -> ModelInfo:
    import onnx

    model = onnx.load_from_string(path.read_bytes())
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    return parse_metadata(path, metadata, _compute_onnx_checksum(model))


def _read_openvino_info(xml_path: Path) -> ModelInfo:
    elements = ElementTree.parse(xml_path).iterfind("rt_info/*")
    metadata = {element.tag: element.get("value", "") for element in elements}
    validate_file_size(get_weights_path(xml_path))
    return parse_metadata(xml_path, metadata, _compute_openvino_checksum(xml_path))


def _write_onnx(path: Path, info: ModelInfo, onnx_bytes: bytes) -> None:
    import onnx

    model = onnx.load_from_string(onnx_bytes)
    onnx.helper.set_model_props(model, serialize_metadata(info, _compute_onnx_checksum(model)))
    path.write_bytes(model.SerializeToString())


def _write_openvino(xml_path: Path, info: ModelInfo, onnx_bytes: bytes) -> None:
    openvino = import_openvino()
    model = openvino.Core().read_model(onnx_bytes)
    # The checksum covers the serialized weights, so the model is written once without metadata and once with it.
    openvino.serialize(model, xml_path)
    metadata = serialize_metadata(info, _compute_openvino_checksum(xml_path))
    for key, value in metadata.items():
        model.set_rt_info(value, key)
    openvino.serialize(model, xml_path)


def _compute_onnx_checksum(model: Any) -> str:
    content = b"".join(tensor.raw_data for tensor in model.graph.initializer)
    return hashlib.sha256(content).hexdigest()


def _compute_openvino_checksum(xml_path: Path) -> str:
    return hashlib.sha256(get_weights_path(xml_path).read_bytes()).hexdigest()
