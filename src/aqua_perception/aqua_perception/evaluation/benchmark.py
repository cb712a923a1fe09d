"""Measures the latency of pipeline stages and models on this machine, and recommends a model."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from aqua_perception.core.frame import Frame
from aqua_perception.core.image_ops import Size, validate_image_size
from aqua_perception.counting.counter import Counter
from aqua_perception.detection.detector import Detector
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.media.image_io import decode_reduced_image
from aqua_perception.models.exports import is_export
from aqua_perception.pipeline.playback import Playback
from aqua_perception.pipeline.preprocessing import Preprocessor, create_preprocessor
from aqua_perception.utils.devices import get_gpu_count
from aqua_perception.utils.timing import measure_median_ms

_SAMPLE_FRAME_COUNT = 10
_MAX_UTILIZATION = 0.8  # the fraction of a frame period that processing may take; the rest is for transport


class StageTimings(NamedTuple):
    """The median milliseconds per frame of the stages other than detection.

    Attributes:
        decoding_ms: Decoding a JPEG at the reduced size that detection needs.
        restoration_ms: Restoring a frame at full resolution.
        counting_ms: Tracking and counting `detection_count` objects.
        detection_count: The number of objects in the first frame.
    """

    decoding_ms: float
    restoration_ms: float
    counting_ms: float
    detection_count: int


class ModelTiming(NamedTuple):
    """The median latency of a model on one back end.

    Attributes:
        settings: The model, device and precision that were requested.
        backend_description: The device, library and precision that were used.
        is_surface: Whether the model is for a camera above water.
        map50: The mAP50 that the model's training run recorded, in percent, or 0 if there is none.
        detection_ms: The time to detect in a raw frame.
        total_ms: The time to preprocess a frame as the model was trained, and to detect in it.
    """

    settings: DetectorSettings
    backend_description: str
    is_surface: bool
    map50: float
    detection_ms: float
    total_ms: float


class LatencyBenchmark:
    """Times stages and models on the first frames of a source, which are played in a loop.

    Args:
        source: `demo`, or another source of `Playback`.
        frame_size: The (width, height) to which the frames are resized.
        frame_rate: The camera's frames per second.
        duration_seconds: The minimum duration of each measurement.

    Raises:
        AquaError: If `frame_size` is out of range or `source` cannot be read.
    """

    def __init__(self, source: str, frame_size: Size, frame_rate: float, duration_seconds: float) -> None:
        validate_image_size(*frame_size)
        samples = islice(Playback(source, frame_rate), _SAMPLE_FRAME_COUNT)
        self._images: list[np.ndarray] = [cv2.resize(image, frame_size) for _, image in samples]
        self._frame_rate = frame_rate
        self._duration_seconds = duration_seconds

    def measure_stages(self) -> StageTimings:
        """Time JPEG decoding, restoration and counting."""
        detector = Detector()
        preprocessor = create_preprocessor(detector.info, "restored")
        detections = detector(self._create_frame(preprocessor, 0))
        counter = Counter()
        _, jpeg_buffer = cv2.imencode(".jpg", self._images[0])
        jpeg_bytes = jpeg_buffer.tobytes()
        duration = self._duration_seconds
        return StageTimings(
            decoding_ms=measure_median_ms(lambda _: decode_reduced_image(jpeg_bytes), duration),
            restoration_ms=measure_median_ms(lambda index: self._create_frame(preprocessor, index).pixels, duration),
            counting_ms=measure_median_ms(lambda index: counter.update(detections, index / self._frame_rate), duration),
            detection_count=len(detections),
        )

    def measure_model(self, model: str) -> Iterator[ModelTiming]:
        """Time a bundled model or a model file on each distinct combination of device and precision."""
        for detector in _create_distinct_detectors(model):
            info = detector.info
            yield ModelTiming(
                settings=detector.settings,
                backend_description=detector.backend.description,
                is_surface=info.surface,
                map50=info.training.get("map50") or 0,
                detection_ms=self._measure_detector(detector, create_preprocessor(info, "raw")),
                total_ms=self._measure_detector(detector, create_preprocessor(info)),
            )

    def _measure_detector(self, detector: Detector, preprocessor: Preprocessor) -> float:
        return measure_median_ms(
            lambda index: detector(self._create_frame(preprocessor, index)), self._duration_seconds
        )

    def _create_frame(self, preprocessor: Preprocessor, index: int) -> Frame:
        image = self._images[index % len(self._images)]
        return preprocessor.process_video_frame(image, index / self._frame_rate)


def is_real_time(timing: ModelTiming, frame_rate: float) -> bool:
    """Return whether a model takes at most 80% of the frame period at `frame_rate` frames per second."""
    return timing.total_ms <= _MAX_UTILIZATION * 1000 / frame_rate


def recommend_model(timings: Sequence[ModelTiming], frame_rate: float) -> ModelTiming:
    """Return the most accurate model that is real-time at `frame_rate`, or the fastest if none is.

    Only timings with the precision `auto` are candidates, since a launch file has no argument for the precision.
    """
    candidates = [timing for timing in timings if timing.settings.precision == "auto"]
    real_time_candidates = [timing for timing in candidates if is_real_time(timing, frame_rate)]
    if real_time_candidates:
        return max(real_time_candidates, key=lambda timing: (timing.map50, -timing.total_ms))
    return min(candidates, key=lambda timing: timing.total_ms)


def _create_distinct_detectors(model: str) -> Iterator[Detector]:
    """Yield a detector for each device and precision, omitting those that resolve to an earlier back end."""
    devices = ["cpu"]
    if not is_export(Path(model)):
        devices += [f"cuda:{index}" for index in range(get_gpu_count())]
    seen_descriptions = set()
    for device in devices:
        for precision in ("auto", "half", "float32"):
            detector = Detector(DetectorSettings.validate_values(model=model, device=device, precision=precision))
            if detector.backend.description not in seen_descriptions:
                seen_descriptions.add(detector.backend.description)
                yield detector
