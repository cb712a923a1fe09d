from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from aqua_perception.core.box_ops import clip_boxes
from aqua_perception.core.frame import Frame
from aqua_perception.datasets.loader import read_dataset
from aqua_perception.detection import cuda_backend
from aqua_perception.detection.detector import Detector
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.errors import AquaError
from aqua_perception.evaluation.metrics import MIN_EVALUATION_SCORE, compute_scores, predict_images
from aqua_perception.media.image_io import read_image, read_reduced_image
from aqua_perception.restoration.restorer import Restorer
from aqua_perception.utils import devices
from helpers.fixtures import CLASSES, compute_recall

requires_no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")


class RecordingBackend:
    """A back end that loads no network and records the calls of `prepare`."""

    description = "recording"

    def __init__(self, model_path, input_size, settings):
        self.prepared_inputs = []

    def prepare(self, frame, size):
        self.prepared_inputs.append((frame, size))


def select_untruncated(ground_truth, image_size):
    return ground_truth[(clip_boxes(ground_truth.boxes, image_size) == ground_truth.boxes).all(axis=1)]


@pytest.fixture(scope="module")
def seabed_ground_truth(dive):
    """The animals that lie completely inside `seabed_image`."""
    return select_untruncated(dive.get_ground_truth(1.0), dive.size)


@pytest.fixture(scope="module")
def unthresholded_detector():
    return Detector(confidence=0)


@pytest.fixture
def failing_gpu(monkeypatch):
    def raise_out_of_memory(model_path, input_size, settings, device):
        raise torch.OutOfMemoryError(f"{device} is out of memory")

    monkeypatch.setattr(devices, "get_gpu_count", lambda: 1)
    monkeypatch.setattr(cuda_backend, "TorchBackend", raise_out_of_memory)


@pytest.mark.parametrize("preprocess", [Frame, Restorer()], ids=["raw", "restored"])
def test_detector_detects_the_demo_animals(detector, dive, preprocess):
    recalls = []
    precisions = []
    class_names = set()
    for time in range(0, 15, 3):
        ground_truth = dive.get_ground_truth(time)
        detections = detector(preprocess(dive.render_frame(time)))
        recalls.append(compute_recall(select_untruncated(ground_truth, dive.size), detections))
        precisions.append(compute_recall(detections, ground_truth, 0.2))
        class_names.update(detections.names)
    assert np.mean(recalls) > 0.9
    assert np.mean(precisions) > 0.9
    assert class_names == set(CLASSES)


def test_tinier_model_detects_the_demo_animals_at_its_single_image_threshold(dive, seabed_image, seabed_ground_truth):
    detections = Detector(model="tinier", confidence=0.21)(Restorer()(seabed_image))
    assert compute_recall(seabed_ground_truth, detections) >= 0.75
    assert compute_recall(detections, dive.get_ground_truth(1.0), 0.2) >= 0.75


def test_default_model_reaches_its_map50_on_real_images(research_data):
    float32_map50 = 60.4
    max_int8_loss = 0.5
    dataset = read_dataset(research_data / "seabed" / "val.json")
    detector = Detector(confidence=MIN_EVALUATION_SCORE)
    predictions = list(predict_images(detector, dataset.images, should_restore=True))
    assert compute_scores(dataset.classes, dataset.images, predictions).map50 >= float32_map50 - max_int8_loss


@pytest.mark.parametrize("size", [(480, 270), (1920, 1080), (3840, 2160), (720, 540)])
def test_detector_returns_boxes_in_source_pixels(detector, dive, seabed_image, seabed_ground_truth, size):
    scale = np.tile(np.divide(size, dive.size), 2)
    expected = replace(seabed_ground_truth, boxes=seabed_ground_truth.boxes * scale)
    assert compute_recall(expected, detector(cv2.resize(seabed_image, size)), 0.6) > 0.8


def test_detector_preserves_the_resolution_of_a_portrait_image(detector, seabed_image, seabed_ground_truth):
    expected = replace(seabed_ground_truth, boxes=seabed_ground_truth.boxes[:, (1, 0, 3, 2)])
    assert compute_recall(expected, detector(cv2.transpose(seabed_image)), 0.6) > 0.8


@pytest.mark.parametrize(("width", "height"), [(1, 1), (900, 3), (2, 700), (131, 97)])
def test_detector_clips_boxes_to_an_image_of_any_shape(unthresholded_detector, rng, width, height):
    detections = unthresholded_detector(rng.integers(0, 256, (height, width, 3), np.uint8))
    assert len(detections) > 0
    assert (detections.boxes >= 0).all()
    assert (detections.boxes <= np.array((width, height, width, height)) + 1e-6).all()


@pytest.mark.parametrize("gray_level", [0, 114, 255])
def test_detector_detects_nothing_in_a_uniform_image(detector, gray_level):
    frame = Restorer()(np.full((480, 640, 3), gray_level, np.uint8))
    assert len(detector(frame)) == 0


@pytest.mark.parametrize(
    ("size", "exif_orientation", "quarter_turns"), [((1280, 720), 1, 0), ((2563, 1441), 6, 1), ((5200, 2925), 8, -1)]
)
def test_detector_maps_boxes_from_a_reduced_jpeg_to_upright_source_pixels(
    detector, seabed_image, tmp_path, size, exif_orientation, quarter_turns
):
    path = tmp_path / "photo.jpg"
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = exif_orientation
    rgb_image = cv2.resize(seabed_image, size)[..., ::-1]
    Image.fromarray(np.rot90(rgb_image, quarter_turns)).save(path, exif=exif)
    full_image = read_image(path)

    frame = Restorer()(read_reduced_image(path))

    assert frame.size == size
    assert 640 <= frame.decoded_image.shape[1] < 700
    assert (frame.raw == full_image).all()
    assert frame.get_resized_image((960, 540)).shape == (540, 960, 3)
    assert compute_recall(detector(Restorer()(full_image)), detector(frame), 0.8) > 0.85


def test_prepare_passes_the_frame_and_its_scaled_size_to_the_backend(seabed_image):
    detector = Detector(backend=RecordingBackend)
    frame = Frame(seabed_image)
    assert detector.prepare(frame) is frame
    assert detector.backend.prepared_inputs == [(frame, (640, 360))]


def test_detector_defaults_to_the_image_thresholds_of_its_model(detector):
    expected_thresholds = [detector.info.image_thresholds[name] for name in detector.info.classes]
    assert Detector(backend=RecordingBackend).thresholds.tolist() == expected_thresholds


def test_keyword_options_override_only_their_own_settings(detector):
    settings = DetectorSettings(model="dwm", confidence=0.9, iou=0.3)
    configured = Detector(settings, RecordingBackend, model=detector.path, confidence=0, device="CPU")
    assert configured.settings == DetectorSettings(model=str(detector.path), confidence=0, device="cpu", iou=0.3)
    assert configured.path == detector.path
    assert settings.confidence == 0.9


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"confidence": 35}, "'confidence' cannot be 35"),
        ({"device": "gpu"}, "'device' cannot be 'gpu'"),
        ({"model": "missing"}, "model 'missing' is neither a file nor a bundled model"),
    ],
)
def test_detector_rejects_an_invalid_keyword_option(options, expected_message):
    with pytest.raises(AquaError, match=expected_message):
        Detector(**options)


@requires_no_gpu
def test_auto_device_selects_the_cpu_without_a_gpu():
    assert Detector().backend.description.startswith("cpu")


@requires_no_gpu
def test_cuda_device_is_rejected_without_a_gpu():
    with pytest.raises(AquaError, match="'cuda:1' is not available"):
        Detector(device="cuda:1")


@pytest.mark.usefixtures("failing_gpu")
def test_auto_device_falls_back_to_the_cpu_if_the_gpu_fails_to_start(caplog):
    assert Detector(device="auto").backend.description.startswith("cpu")
    assert "cuda:0 is out of memory" in caplog.text


@pytest.mark.usefixtures("failing_gpu")
def test_cuda_device_raises_if_the_gpu_fails_to_start():
    with pytest.raises(AquaError, match="'cuda' failed to start: cuda:0 is out of memory"):
        Detector(device="cuda")


@pytest.mark.parametrize(
    ("options", "expected_classes"),
    [
        ({}, {"holothurian", "scallop", "starfish"}),
        ({"is_video": True}, {"holothurian", "starfish"}),
        ({"confidence": 0.05}, {"holothurian", "echinus", "scallop", "starfish"}),
    ],
)
def test_detector_applies_the_threshold_of_each_class(detector, seabed_image, options, expected_classes):
    predictions = np.array([(50 * class_id, 0, 50 * class_id + 40, 40, 0.1, class_id) for class_id in range(4)])
    thresholded = Detector(backend=lambda *_: lambda inputs: [predictions], **options)
    thresholds = {"confidence": 0.05, "image_thresholds": {"echinus": 1}, "video_thresholds": {"scallop": 1}}
    thresholded.info = detector.info.model_copy(update=thresholds)
    assert set(thresholded(seabed_image).names) == expected_classes
