"""The error of a frame whose camera view cannot be determined."""

from aqua_perception.errors import AquaError


class LocalizationError(AquaError):
    """An input for localization is missing.

    Attributes:
        reason: The cause, which is the same for all frames that fail for it.
    """

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}; {detail}" if detail else reason)
        self.reason = reason


class TransformPendingError(LocalizationError):
    """Transforms are arriving, but have not reached the frame's stamp yet."""
