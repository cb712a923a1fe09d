"""The settings of a training run. This module must import quickly, because the command line loads it."""

from enum import Enum
from pathlib import Path
from typing import Any

from pydantic import Field

from aqua_perception.errors import AquaError
from aqua_perception.models.model_file import SURFACE_MODEL, InputSide, find_model, read_model
from aqua_perception.utils.settings import Settings

DEFAULT_OUTPUT_NAME = "model.safetensors"


class TrainingImages(str, Enum):
    """The preprocessing of the training images: the values of `--pictures`."""

    both = "both"
    restored = "restored"
    raw = "raw"


class TrainingSettings(Settings):
    """The options of `aqua train`, whose help describes them.

    Model files store the field names, and a checkpoint's job key depends on their names and order (see
    `compute_job_key`). A new field needs a default under which an interrupted run can continue.
    """

    model: str | None = None
    architecture: str | None = None
    epochs: float | None = Field(None, gt=0, le=100_000)
    minutes: float | None = Field(None, gt=0, le=1_000_000)
    size: tuple[InputSide, InputSide] | None = None
    pictures: TrainingImages = TrainingImages.both
    balance: bool = False
    mosaic: bool = True
    freeze: bool = False
    seabed: bool = False
    surface: bool = False
    batch: int = Field(16, ge=2, le=1024)
    learning_rate: float = Field(1.6e-3, gt=0, le=1)
    seed: int = Field(0, ge=0, lt=2**32)
    distill: bool = False

    @property
    def detect_on(self) -> str:
        """The input that the trained model expects: `raw` or `restored`."""
        return "raw" if self.pictures is TrainingImages.raw else "restored"


def resolve_training_settings(**options: Any) -> TrainingSettings:
    """Validate `TrainingSettings` fields, and derive the defaults that depend on other fields.

    An option that is `None` is unset. `surface` then follows `model`. With `surface`, `pictures` defaults to `raw`
    and, unless `architecture` is set, `model` defaults to the bundled surface model.

    Raises:
        AquaError: If a value is invalid, or `model` cannot be read.
    """
    values = {name: value for name, value in options.items() if value is not None}
    model = values.pop("model", None) or None
    if model and "surface" not in values:
        model_info, _ = read_model(find_model(model))
        values["surface"] = model_info.surface
    if values.get("surface"):
        values.setdefault("pictures", TrainingImages.raw)
        if not model and not values.get("architecture"):
            model = SURFACE_MODEL
    return TrainingSettings.validate_values(model=model, **values)


def resolve_output_path(output: Path) -> Path:
    """Return the model file for `--output`, which is a `.safetensors` file or a directory.

    Raises:
        AquaError: If `output` has another suffix.
    """
    if output.is_dir() or not output.suffix:
        return output / DEFAULT_OUTPUT_NAME
    if output.suffix != ".safetensors":
        raise AquaError(f"output '{output}' must end in .safetensors; `aqua export` writes other formats")
    return output
