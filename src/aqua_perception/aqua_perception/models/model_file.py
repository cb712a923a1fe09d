"""The model file: one `.safetensors` file with the weights and the metadata needed to run them."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from aqua_perception.core.detections import MAX_CLASSES
from aqua_perception.errors import AquaError
from aqua_perception.models.appearance import AppearanceProfile
from aqua_perception.utils.files import get_share_directory, write_atomically

DEFAULT_MODEL = "tinier-fast"
SURFACE_MODEL = "dwm-fast"
MODEL_SUFFIX = ".safetensors"
MAX_MODEL_BYTES = 1 << 30
_METADATA_KEY = "aqua_perception"
_CHECKSUM_KEY = "weights_sha256"

InputSide = Annotated[int, Field(ge=32, le=4096, multiple_of=32)]
_Score = Annotated[float, Field(ge=0, le=1)]
_RangeMinimum = Annotated[float, Field(ge=-1e9, le=0)]
_RangeMaximum = Annotated[float, Field(ge=1e-3, le=1e9)]
ActivationRanges = dict[str, tuple[_RangeMinimum, _RangeMaximum]]


class ModelInfo(BaseModel, frozen=True):
    """The metadata of a model file. The field names are the stored keys.

    Attributes:
        format: The version of this schema.
        architecture: A key of `networks.ARCHITECTURES`.
        classes: The class names, indexed by class ID.
        input_size: The network's input (width, height), in pixels.
        confidence: The default score threshold of the classes that `image_thresholds` does not list.
        image_thresholds: The default score threshold of each class, for single images.
        video_thresholds: Likewise for the frames of a video, in which an object has many chances to be detected.
            A class that is not listed has its threshold for single images.
        surface: Whether the model is for a camera above water. Such a model tiles large frames.
        training: A record of the training run.
        ranges: The (minimum, maximum) input of each quantized layer. Empty unless calibrated for int8.
        appearance: The profiles of the `raw` and the `restored` training images. Empty for a small data set.
    """

    format: Literal[1] = 1
    architecture: str
    classes: tuple[str, ...] = Field(min_length=1, max_length=MAX_CLASSES)
    input_size: tuple[InputSide, InputSide]
    confidence: _Score
    image_thresholds: dict[str, _Score] = {}
    video_thresholds: dict[str, _Score] = {}
    surface: bool = False
    training: dict[str, Any] = {}
    ranges: ActivationRanges = {}
    appearance: dict[str, AppearanceProfile] = {}

    @property
    def detect_on(self) -> str:
        """The preprocessing that the model was trained for: `raw` or `restored`."""
        return str(self.training.get("detect_on", "restored"))

    def get_thresholds(self, is_video: bool = False) -> np.ndarray:
        """Return the default score threshold of each class, indexed by class ID."""
        thresholds = self.image_thresholds | self.video_thresholds if is_video else self.image_thresholds
        return np.array([thresholds.get(name, self.confidence) for name in self.classes])


def list_bundled_models() -> dict[str, Path]:
    """Return the paths of the bundled models, keyed by name."""
    paths = sorted(get_share_directory("models").glob(f"*{MODEL_SUFFIX}"))
    return {path.stem: path for path in paths}


def find_model(model: str | Path) -> Path:
    """Resolve a bundled model's name, or a path, to an existing file.

    Raises:
        AquaError: If `model` is neither.
    """
    if "://" in str(model):  # the message omits the URL, which may hold a password
        raise AquaError("model is a URL; download the file and pass its path")
    bundled_models = list_bundled_models()
    path = bundled_models.get(str(model), Path(model).expanduser())
    if not path.is_file():
        raise AquaError(f"model '{model}' is neither a file nor a bundled model ({', '.join(bundled_models)})")
    return path


def read_model(path: Path) -> tuple[ModelInfo, dict[str, np.ndarray]]:
    """Read and validate a model file. Nothing in the file is executed.

    Returns:
        The metadata, and the weights keyed as in the network's `state_dict`.

    Raises:
        AquaError: If the file is too large, is corrupt, or has missing or invalid metadata.
    """
    validate_file_size(path)
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (SafetensorError, OSError, TypeError) as error:
        raise AquaError(f"model '{path}' is corrupt or not a {MODEL_SUFFIX} file: {error}") from error
    info = parse_metadata(path, metadata, _compute_checksum(weights))
    if not all(np.isfinite(tensor).all() for tensor in weights.values()):
        raise AquaError(f"model '{path}' is corrupt: some weights are not finite")
    return info, weights


def write_model(path: Path, info: ModelInfo, weights: Mapping[str, np.ndarray]) -> None:
    """Write a model file atomically."""
    tensors = {name: tensor.copy(order="C") for name, tensor in weights.items()}
    metadata = serialize_metadata(info, _compute_checksum(tensors))
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(tensors, metadata))


def validate_file_size(path: Path) -> None:
    """Raise `AquaError` if the file at `path` exceeds `MAX_MODEL_BYTES`. The file is not read."""
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise AquaError(f"model '{path}' is larger than the limit of {MAX_MODEL_BYTES >> 20} MiB")


def serialize_metadata(info: ModelInfo, checksum: str) -> dict[str, str]:
    """Return the key-value pairs that a model file or an export stores. `checksum` is the weights' SHA-256."""
    return {_METADATA_KEY: info.model_dump_json(), _CHECKSUM_KEY: checksum}


def parse_metadata(path: Path, metadata: Mapping[str, str], checksum: str) -> ModelInfo:
    """Parse and validate the key-value pairs of a model file or an export.

    Args:
        path: The file, for error messages.
        metadata: The stored pairs, as written by `serialize_metadata`.
        checksum: The SHA-256 computed from the weights in the file.

    Raises:
        AquaError: If the metadata is missing or invalid, or the stored checksum is missing or differs from `checksum`.
    """
    if _METADATA_KEY not in metadata:
        raise AquaError(f"model '{path}' has no Aqua Perception metadata; it is corrupt, or was made by another tool")
    try:
        info = ModelInfo.model_validate_json(metadata[_METADATA_KEY])
    except ValidationError as error:
        first_error = error.errors()[0]
        field_name = ".".join(map(str, first_error["loc"]))
        raise AquaError(f"model '{path}' has unsupported metadata: {field_name}: {first_error['msg']}") from error
    if _CHECKSUM_KEY not in metadata:
        raise AquaError(f"model '{path}' is corrupt: its metadata has no checksum ({_CHECKSUM_KEY})")
    if metadata[_CHECKSUM_KEY] != checksum:
        raise AquaError(f"model '{path}' is corrupt: its weights do not match their checksum")
    return info


def _compute_checksum(weights: Mapping[str, np.ndarray]) -> str:
    content = b"".join(weights[name].tobytes() for name in sorted(weights))
    return hashlib.sha256(content).hexdigest()
