"""The settings of image restoration."""

from typing import Annotated, Literal

from pydantic import Field

from aqua_perception.utils.settings import CASE_INSENSITIVE, Settings


class RestorationSettings(Settings):
    """Restoration settings. Disabling `compensation`, `levels` and `balance` leaves only the BDYO paper's steps."""

    mode: Annotated[Literal["underwater", "surface"], CASE_INSENSITIVE] = Field(
        "underwater", description="underwater, or surface to correct only the exposure of a camera above water."
    )
    dehaze: float = Field(
        0.25, ge=0, le=0.95, description="Fraction of the haze to remove. Higher values also amplify noise."
    )
    total_variation: bool = Field(
        False, description="Smooth each frame's transmission map by adaptive total variation."
    )
    compensation: bool = Field(True, description="Reconstruct attenuated red and blue channels from green.")
    levels: bool = Field(True, description="Stretch each channel to the full range.")
    balance: bool = Field(True, description="Correct the remaining colour cast and exposure.")
    strength: float = Field(1.0, ge=0, le=1, description="Blend from the input (0) to the restored image (1).")
    smoothing: float = Field(
        1.0, ge=0, le=60, description="Time constant, in seconds, with which colours adapt to a changing scene."
    )
