"""The CPU back end: OpenVINO on x86-64, and ONNX Runtime elsewhere."""

import os
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from aqua_perception.core.frame import Frame
from aqua_perception.core.image_ops import Size
from aqua_perception.detection.backend import BackendInput, build_network_input
from aqua_perception.detection.onnx_cache import load_cached_onnx
from aqua_perception.detection.quantization import quantize_convolutions
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.errors import AquaError
from aqua_perception.models.exports import (
    INPUT_TENSOR_NAME,
    ONNX_SUFFIX,
    OPENVINO_SUFFIX,
    import_openvino,
    read_model_info,
)
from aqua_perception.models.model_file import ActivationRanges

_MAX_DEFAULT_THREADS = 4  # the networks are too small to gain from more, and a vehicle has other work
_MAX_CACHED_SHAPES = 8
_MAX_ERROR_LENGTH = 200  # characters, from the end of an engine's message


def get_default_thread_count(core_fraction: float = 1) -> int:
    """Return the number of inference threads, from 1 to 4, for a network that may use `core_fraction` of the cores."""
    core_count = int(core_fraction * cv2.getNumberOfCPUs())
    return max(1, min(core_count, _MAX_DEFAULT_THREADS))


class OpenVinoEngine:
    """Runs a network with OpenVINO, compiling it once for each input shape.

    Args:
        model: A serialized ONNX model, or the path of an OpenVINO `.xml` file.
        thread_count: The number of inference threads.
        is_float32: Whether to force float32 on a processor that supports 16-bit floats.
        ranges: The activation ranges of the layers to run in int8. May be empty.
    """

    has_int8_support = True

    def __init__(self, model: bytes | Path, thread_count: int, is_float32: bool, ranges: ActivationRanges) -> None:
        self._core = import_openvino().Core()
        self._model = self._core.read_model(model)
        quantize_convolutions(self._model, ranges)
        properties = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": thread_count, "ENABLE_CPU_PINNING": False}
        if is_float32:
            properties["INFERENCE_PRECISION_HINT"] = "f32"
        self._core.set_property("CPU", properties)
        self._get_request = lru_cache(_MAX_CACHED_SHAPES)(self._create_request)
        float_type = self._core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
        self.description = f"OpenVINO, {'int8' if ranges else float_type}"

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Map BGR `uint8` images (1, H, W, 3) to predictions (1, P, 6)."""
        return self._get_request(images.shape).infer(images, share_inputs=True)[0]

    def _create_request(self, shape: tuple[int, ...]) -> Any:
        model = self._model.clone()
        model.reshape(list(shape))
        return self._core.compile_model(model, "CPU").create_infer_request()


class OnnxRuntimeEngine:
    """Runs a network with ONNX Runtime, always in float32. It takes the arguments of `OpenVinoEngine`."""

    description = "ONNX Runtime, f32"
    has_int8_support = False

    def __init__(self, model: bytes | Path, thread_count: int, is_float32: bool, ranges: ActivationRanges) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it reports usage to Microsoft otherwise
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        with _raise_as_runtime_error():
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Map BGR `uint8` images (1, H, W, 3) to predictions (1, P, 6)."""
        with _raise_as_runtime_error():
            return self._session.run(None, {INPUT_TENSOR_NAME: images})[0]


@contextmanager
def _raise_as_runtime_error() -> Iterator[None]:
    """Raise `RuntimeError` as OpenVINO and torch do. ONNX Runtime's errors share no base class but `Exception`."""
    try:
        yield
    except Exception as error:
        raise RuntimeError(str(error)) from error


EngineClass = type[OpenVinoEngine] | type[OnnxRuntimeEngine]
DEFAULT_ENGINE: EngineClass = OpenVinoEngine if platform.machine() == "x86_64" else OnnxRuntimeEngine


class CpuBackend:
    """A `Backend` that preprocesses frames with OpenCV and runs an inference engine on them.

    Args:
        model_path: A `.safetensors`, ONNX or OpenVINO model.
        input_size: The (width, height) for which the network is compiled and warmed up.
        settings: Supplies `threads` and `precision`.
        engine_class: The inference engine. An OpenVINO model always runs with OpenVINO.

    Raises:
        AquaError: If the engine cannot load or run the model.
    """

    def __init__(
        self, model_path: Path, input_size: Size, settings: DetectorSettings, engine_class: EngineClass = DEFAULT_ENGINE
    ) -> None:
        thread_count = settings.threads or get_default_thread_count()
        ranges = read_model_info(model_path).ranges if settings.precision == "auto" else {}
        suffix = model_path.suffix.lower()
        model: bytes | Path
        if suffix == OPENVINO_SUFFIX:
            model = model_path
            engine_class = OpenVinoEngine
        elif suffix == ONNX_SUFFIX:
            model = model_path.read_bytes()
        else:
            model = load_cached_onnx(model_path)
        try:
            self._engine = engine_class(model, thread_count, settings.precision == "float32", ranges)
            self._warm_up(input_size)
        except RuntimeError as error:
            message = " ".join(str(error).split())
            raise AquaError(f"model '{model_path}' cannot be run: {message[-_MAX_ERROR_LENGTH:]}") from error
        self.description = f"cpu ({self._engine.description})"

    def __call__(self, inputs: Sequence[BackendInput]) -> list[np.ndarray]:
        """Return each input's predictions (P, 6)."""
        # One image at a time: a batch would only evict the feature maps from the processor's cache.
        return [self._engine(build_network_input(frame, size)[None])[0] for frame, size in inputs]

    def prepare(self, frame: Frame, size: Size) -> None:
        """Resize and restore `frame`, which caches the result."""
        frame.get_resized_image(size)

    def _warm_up(self, input_size: Size) -> None:
        width, height = input_size
        blank_frame = Frame(np.zeros((height, width, 3), np.uint8))
        self([(blank_frame, input_size)])
