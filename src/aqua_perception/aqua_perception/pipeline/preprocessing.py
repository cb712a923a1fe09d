"""Selects raw or restored images as a model's input."""

from aqua_perception.core.frame import Frame, ImageSource
from aqua_perception.models.model_file import ModelInfo
from aqua_perception.restoration.restorer import create_restorer


class Preprocessor:
    """Converts decoded images to the frames that a detector reads.

    Args:
        detect_on: `raw` or `restored`.
        is_surface: Whether the camera is above water, which selects the restoration mode.
    """

    def __init__(self, detect_on: str, is_surface: bool) -> None:
        self.detect_on = detect_on
        self._is_surface = is_surface
        self._stream_restorer = create_restorer(is_surface)

    def process_image(self, image: ImageSource) -> Frame:
        """Return the frame for an independent BGR image. Thread-safe."""
        if self.detect_on == "raw":
            return Frame(image)
        restorer = create_restorer(self._is_surface)
        return restorer(image)

    def process_video_frame(self, image: ImageSource, time: float) -> Frame:
        """Return the frame for the BGR image at `time` seconds of a stream. Restoration is smoothed over time."""
        if self.detect_on == "raw":
            return Frame(image)
        return self._stream_restorer(image, time)

    def reset(self) -> None:
        """Treat the next video frame as the start of a new stream."""
        self._stream_restorer.reset()


def create_preprocessor(model_info: ModelInfo, detect_on: str | None = None) -> Preprocessor:
    """Return the preprocessor for a model.

    Args:
        model_info: The model's metadata.
        detect_on: `raw` or `restored`. `None` and `auto` select the input that the model was trained on.
    """
    if detect_on is None or detect_on == "auto":
        detect_on = model_info.detect_on
    return Preprocessor("raw" if detect_on == "raw" else "restored", model_info.surface)
