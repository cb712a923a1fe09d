"""The detector's settings."""

from typing import Annotated, Literal

from pydantic import Field

from aqua_perception.models.model_file import DEFAULT_MODEL
from aqua_perception.utils.devices import Device
from aqua_perception.utils.settings import CASE_INSENSITIVE, Settings


class DetectorSettings(Settings):
    """The model, the device that runs it, and the thresholds applied to its predictions."""

    model: str = Field(DEFAULT_MODEL, description="A bundled model's name, or the path of a model file or an export.")
    device: Device = "auto"
    confidence: Annotated[float, Field(ge=0, le=1)] | Annotated[Literal["auto"], CASE_INSENSITIVE] = Field(
        "auto", description="The score threshold, from 0 to 1; auto uses the model's threshold of each class."
    )
    iou: float = Field(
        0.5, ge=0, le=1, description="The NMS threshold: of two boxes of a class with a higher IoU, one is removed."
    )
    tiles: bool | Annotated[Literal["auto"], CASE_INSENSITIVE] = Field(
        "auto", description="Also detect in full-resolution tiles of large frames; auto does so for surface models."
    )
    precision: Annotated[Literal["auto", "half", "float32"], CASE_INSENSITIVE] = Field(
        "auto",
        frozen=True,
        description="half uses 16-bit floats if the hardware supports them; auto also uses int8 for calibrated models.",
    )
    threads: int = Field(0, ge=0, le=256, frozen=True, description="CPU threads for inference; 0 selects up to 4.")
