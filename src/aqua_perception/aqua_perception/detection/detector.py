"""The object detector: preprocessing, inference, tiling and NMS."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from aqua_perception.core.box_ops import clip_boxes, get_box_sizes
from aqua_perception.core.detections import Detections
from aqua_perception.core.frame import Frame
from aqua_perception.core.image_ops import Size, fit_size_any_orientation
from aqua_perception.detection.backend import BOX_COLUMNS, CLASS_ID_COLUMN, SCORE_COLUMN, Backend, BackendInput
from aqua_perception.detection.cpu_backend import CpuBackend
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.detection.suppression import apply_nms, merge_tile_detections
from aqua_perception.detection.tiles import generate_tiles
from aqua_perception.errors import AquaError
from aqua_perception.models.exports import is_export, read_model_info
from aqua_perception.models.model_file import find_model
from aqua_perception.utils.devices import create_on_device

BackendFactory = Callable[[Path, Size, DetectorSettings], Backend]


class Detector:
    """Detects objects in images with one model.

    The detector does not restore images. If `info.detect_on` is `restored`, pass it the frames of a `Restorer`.
    Only `prepare` is thread-safe.

    Args:
        settings: All options, including NMS, tiling, precision and threads. Default: `DetectorSettings()`.
        backend: Builds the back end from the model's path, its input size and the settings. Default: the back end
            that `device` selects.
        model: A bundled model's name, or the path of a `.safetensors`, ONNX or OpenVINO model.
            Overrides `settings.model`, whose default is `tinier-fast`.
        confidence: The score threshold, from 0 to 1, or `auto` for the model's threshold of each class. Raising it
            gives fewer false positives and more misses. Overrides `settings.confidence`, whose default is `auto`.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for the first GPU if there is one. Overrides `settings.device`,
            whose default is `auto`.
        is_video: Whether `auto` selects the model's thresholds for video frames instead of those for single images.
            The attribute of this name may be changed between frames.

    Attributes:
        settings: The options in use. Assign new settings between frames to change `confidence`, `iou` or `tiles`.
        path: The path of the model.
        info: The model's metadata, such as `classes` and `input_size`.
        backend: The back end. Its `description` names the device and the precision in use.

    Raises:
        AquaError: If an option is invalid, the model is missing or corrupt, or the device is unavailable.

    Example:
        >>> import numpy as np
        >>> detector = Detector(model="tinier-fast", confidence=0.5, device="cpu")
        >>> detector.info.classes
        ('holothurian', 'echinus', 'scallop', 'starfish')
        >>> image = np.zeros((480, 640, 3), np.uint8)  # BGR, as from cv2.imread
        >>> detections = detector(image)
        >>> detections.boxes.shape == (len(detections), 4)  # left, top, right, bottom
        True
        >>> all(score >= 0.5 for score in detections.scores)
        True
        >>> len(detector.batch([image, image[:240]]))
        2
    """

    def __init__(
        self,
        settings: DetectorSettings | None = None,
        backend: BackendFactory | None = None,
        *,
        model: str | Path | None = None,
        confidence: float | str | None = None,
        device: str | None = None,
        is_video: bool = False,
    ) -> None:
        self.is_video = is_video
        if isinstance(model, Path):
            model = str(model)
        self.settings = _override_settings(
            settings or DetectorSettings(), model=model, confidence=confidence, device=device
        )
        self.path = find_model(self.settings.model)
        self.info = read_model_info(self.path)
        create_backend = backend or _create_default_backend
        self.backend = create_backend(self.path, self.info.input_size, self.settings)

    @property
    def thresholds(self) -> np.ndarray:
        """The score threshold in use for each class, indexed by class ID."""
        if self.settings.confidence == "auto":
            return self.info.get_thresholds(self.is_video)
        return np.full(len(self.info.classes), self.settings.confidence)

    @property
    def confidence(self) -> float:
        """The lowest of `thresholds`: no detection has a lower score."""
        return float(self.thresholds.min())

    def __call__(self, frame: Frame | np.ndarray) -> Detections:
        """Detect objects in one frame.

        Args:
            frame: A `Frame`, or a BGR `uint8` image (H, W, 3) of any size.

        Returns:
            The detections in descending order of score, with xyxy boxes in the pixels of `frame`.

        Raises:
            AquaError: If `frame` is not a valid image.
        """
        return self.batch([frame])[0]

    def batch(self, frames: Sequence[Frame | np.ndarray]) -> list[Detections]:
        """Detect objects in several frames. A GPU processes the frames of one size together.

        Args:
            frames: `Frame` objects or BGR `uint8` images (H, W, 3). Their sizes may differ.

        Returns:
            The detections of each frame, as from calling the detector on it.

        Raises:
            AquaError: If a frame is not a valid image.
        """
        wrapped_frames = [frame if isinstance(frame, Frame) else Frame(frame) for frame in frames]
        results = self._run_backend([(frame, self._get_scaled_size(frame)) for frame in wrapped_frames])
        is_tiling_enabled = self.info.surface if self.settings.tiles == "auto" else self.settings.tiles
        if not is_tiling_enabled:
            return results
        return [
            self._add_tile_detections(frame, detections)
            for frame, detections in zip(wrapped_frames, results, strict=True)
        ]

    def prepare(self, frame: Frame) -> Frame:
        """Preprocess `frame` in advance as far as the back end allows, and return it. Thread-safe."""
        self.backend.prepare(frame, self._get_scaled_size(frame))
        return frame

    def _get_scaled_size(self, frame: Frame) -> Size:
        return fit_size_any_orientation(frame.size, self.info.input_size)

    def _run_backend(self, inputs: Sequence[BackendInput]) -> list[Detections]:
        return [
            self._postprocess_predictions(predictions, frame.size, scaled_size)
            for (frame, scaled_size), predictions in zip(inputs, self.backend(inputs), strict=True)
        ]

    def _postprocess_predictions(self, predictions: np.ndarray, frame_size: Size, scaled_size: Size) -> Detections:
        """Apply the score threshold and NMS to predictions (P, 6), and scale their boxes to `frame_size`."""
        thresholds = self.thresholds.astype(predictions.dtype)
        predictions = predictions[predictions[:, SCORE_COLUMN] >= thresholds.min()]
        class_thresholds = thresholds[predictions[:, CLASS_ID_COLUMN].astype(int)]
        predictions = predictions[predictions[:, SCORE_COLUMN] >= class_thresholds]
        scale = np.tile(np.divide(frame_size, scaled_size), 2)
        boxes = clip_boxes(predictions[:, BOX_COLUMNS], scaled_size) * scale
        class_ids = predictions[:, CLASS_ID_COLUMN].astype(int)
        detections = Detections(boxes, predictions[:, SCORE_COLUMN], class_ids, self.info.classes)
        has_area = get_box_sizes(boxes).min(axis=1) > 0
        return apply_nms(detections[has_area], self.settings.iou)

    def _add_tile_detections(self, frame: Frame, frame_detections: Detections) -> Detections:
        frame_tiles = list(generate_tiles(frame.size, self.info.input_size))
        inputs = [(Frame(tile.crop_image(frame.pixels)), tile.size) for tile in frame_tiles]
        tile_detections = [frame_detections]
        for tile, detections in zip(frame_tiles, self._run_backend(inputs), strict=True):
            left, top, _, _ = tile.window
            boxes = detections.boxes + np.array((left, top, left, top))
            is_valid = tile.get_valid_box_mask(boxes, frame.size)
            tile_detections.append(replace(detections, boxes=boxes)[is_valid])
        return merge_tile_detections(tile_detections, self.settings.iou)


def _override_settings(settings: DetectorSettings, **options: object) -> DetectorSettings:
    """Return validated settings in which each option that is not `None` replaces the field of its name."""
    overrides = {name: value for name, value in options.items() if value is not None}
    if not overrides:
        return settings
    values = settings.model_dump(exclude_unset=True) | overrides
    return settings.validate_values(**values)


def _create_default_backend(model_path: Path, input_size: Size, settings: DetectorSettings) -> Backend:
    device = settings.device
    if is_export(model_path):
        if device.startswith("cuda"):
            raise AquaError(
                f"model '{model_path}' is an export, which runs on the CPU; device '{device}' needs a .safetensors file"
            )
        device = "cpu"
    return create_on_device(
        device,
        partial(_create_gpu_backend, model_path, input_size, settings),
        partial(CpuBackend, model_path, input_size, settings),
    )


def _create_gpu_backend(model_path: Path, input_size: Size, settings: DetectorSettings, device: str) -> Backend:
    from aqua_perception.detection.cuda_backend import TorchBackend  # imports torch, which is slow

    return TorchBackend(model_path, input_size, settings, device)
