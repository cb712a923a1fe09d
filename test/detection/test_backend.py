"""The contract that every back end must satisfy."""

from functools import partial

import cv2
import numpy as np
import pytest
import torch

from aqua_perception.core.box_ops import compute_iou_matrix
from aqua_perception.core.frame import Frame
from aqua_perception.detection.cpu_backend import DEFAULT_ENGINE, CpuBackend, OnnxRuntimeEngine
from aqua_perception.detection.cuda_backend import TorchBackend
from aqua_perception.detection.detector import Detector
from aqua_perception.detection.onnx_cache import load_cached_onnx
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.errors import AquaError
from aqua_perception.models.model_file import read_model, write_model
from aqua_perception.restoration.restorer import Restorer
from helpers.fixtures import compute_recall

# Rounding can move a score across any threshold. Both back ends therefore run at this low one, and each detection
# above the model's default threshold, from either back end, must have a counterpart from the other.
COMPARISON_CONFIDENCE = 0.2

requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
requires_int8 = pytest.mark.skipif(not DEFAULT_ENGINE.has_int8_support, reason="needs an x86-64 processor")

create_onnxruntime_backend = partial(CpuBackend, engine_class=OnnxRuntimeEngine)
create_torch_cpu_backend = partial(TorchBackend, device="cpu")
create_cuda_backend = partial(TorchBackend, device="cuda:0")


def create_detector(create_backend, precision):
    return Detector(DetectorSettings(precision=precision, confidence=COMPARISON_CONFIDENCE), create_backend)


def assert_confident_detections_match(source, target, min_score, min_median_iou, max_mean_score_error):
    confident = source[source.scores >= min_score]
    is_same_class = confident.class_ids[:, None] == target.class_ids
    ious = np.where(is_same_class, compute_iou_matrix(confident.boxes, target.boxes), 0)
    assert len(confident) > 0
    assert compute_recall(confident, target, 0.7) == 1
    assert np.median(ious.max(axis=1)) > min_median_iou
    assert np.abs(confident.scores - target.scores[ious.argmax(axis=1)]).mean() < max_mean_score_error


def assert_detectors_agree(reference, candidate, frames, min_median_iou, max_mean_score_error):
    tolerances = (reference.info.confidence, min_median_iou, max_mean_score_error)
    for frame in frames:
        expected = reference(frame)
        actual = candidate(frame)
        assert_confident_detections_match(expected, actual, *tolerances)
        assert_confident_detections_match(actual, expected, *tolerances)


@pytest.fixture(scope="module")
def reference_detector():
    return create_detector(CpuBackend, "float32")


@pytest.fixture(scope="module")
def comparison_frames(dive):
    return [
        Restorer()(dive.render_frame(1)),
        Restorer()(dive.render_frame(5)),
        Frame(dive.render_frame(7)),
        Restorer()(cv2.resize(dive.render_frame(9), (1920, 1080))),
    ]


@pytest.mark.parametrize(
    ("create_backend", "precision"),
    [
        pytest.param(CpuBackend, "half", id="cpu-half"),
        pytest.param(create_onnxruntime_backend, "float32", id="onnxruntime"),
        pytest.param(create_torch_cpu_backend, "float32", id="torch-cpu"),
        pytest.param(create_cuda_backend, "auto", id="cuda", marks=requires_gpu),
    ],
)
def test_backend_agrees_with_float32(reference_detector, comparison_frames, create_backend, precision):
    candidate = create_detector(create_backend, precision)
    assert_detectors_agree(
        reference_detector, candidate, comparison_frames, min_median_iou=0.97, max_mean_score_error=0.02
    )


@requires_int8
def test_int8_backend_agrees_with_float32(reference_detector, dive):
    candidate = create_detector(CpuBackend, "auto")
    frames = [Restorer()(dive.render_frame(time)) for time in (1, 5, 9)]
    assert "int8" in candidate.backend.description
    assert_detectors_agree(reference_detector, candidate, frames, min_median_iou=0.9, max_mean_score_error=0.04)


@pytest.mark.parametrize(
    "create_backend",
    [
        pytest.param(CpuBackend, id="cpu"),
        pytest.param(create_torch_cpu_backend, id="torch-cpu"),
        pytest.param(create_cuda_backend, id="cuda", marks=requires_gpu),
    ],
)
def test_batch_of_mixed_frames_matches_single_frame_results(dive, create_backend):
    detector = Detector(DetectorSettings(precision="float32"), create_backend)
    frames = [
        Restorer()(dive.render_frame(0)),
        dive.render_frame(12)[:400],
        Restorer()(dive.render_frame(3)),
        Restorer()(dive.render_frame(6)),
        Frame(dive.render_frame(9)),
    ]
    for frame, batched in zip(frames, detector.batch(frames), strict=True):
        expected = detector(frame)
        assert len(expected) > 0
        assert batched.names == expected.names
        assert np.allclose(batched.boxes, expected.boxes, atol=0.5)
    assert detector.batch([]) == []


@pytest.mark.parametrize("engine_class", [DEFAULT_ENGINE, OnnxRuntimeEngine])
def test_engine_error_names_the_model(tmp_path, engine_class):
    model_path = tmp_path / "corrupt.onnx"
    model_path.write_bytes(b"not a model")
    with pytest.raises(AquaError, match=r"corrupt\.onnx' cannot be run"):
        CpuBackend(model_path, (64, 64), DetectorSettings(precision="float32"), engine_class)


def test_onnxruntime_inference_error_is_a_runtime_error(detector):
    engine = OnnxRuntimeEngine(load_cached_onnx(detector.path), thread_count=1, is_float32=True, ranges={})
    with pytest.raises(RuntimeError, match="INVALID_ARGUMENT"):
        engine(np.zeros((1, 64, 64, 3), np.float32))


def test_cpu_backend_runs_a_calibrated_model_in_int8_by_default(detector):
    assert ("int8" in detector.backend.description) == DEFAULT_ENGINE.has_int8_support


def test_cpu_backend_does_not_use_int8_at_half_precision():
    assert "int8" not in create_detector(CpuBackend, "half").backend.description


def test_cpu_backend_does_not_use_int8_for_an_uncalibrated_model(detector, tmp_path):
    model_path = tmp_path / "uncalibrated.safetensors"
    info, weights = read_model(detector.path)
    write_model(model_path, info.model_copy(update={"ranges": {}}), weights)
    assert "int8" not in Detector(model=model_path, device="cpu").backend.description
