import numpy as np
import pytest

from aqua_perception.commands.calibrate import calibrate
from aqua_perception.core.box_ops import clip_boxes, get_box_centers, get_box_sizes
from aqua_perception.datasets.loader import read_dataset
from aqua_perception.detection.cpu_backend import DEFAULT_ENGINE
from aqua_perception.detection.detector import Detector
from aqua_perception.errors import AquaError
from aqua_perception.evaluation.int8_calibration import calibrate_model
from aqua_perception.models.model_file import DEFAULT_MODEL, find_model, read_model, write_model
from helpers.fixtures import CLASSES, compute_recall, run_aqua, write_file

pytestmark = pytest.mark.skipif(not DEFAULT_ENGINE.has_int8_support, reason="needs an x86-64 processor")


def format_yolo_labels(ground_truth, image_size):
    boxes = clip_boxes(ground_truth.boxes, image_size) / np.tile(image_size, 2)
    sizes = get_box_sizes(boxes)
    rows = np.column_stack((ground_truth.class_ids, get_box_centers(boxes), sizes))
    is_visible = sizes.min(axis=1) > 0
    return "\n".join(" ".join(f"{value:g}" for value in row) for row in rows[is_visible])


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory, dive):
    directory = tmp_path_factory.mktemp("dataset")
    write_file(directory / "classes.txt", "\n".join(CLASSES))
    for time in range(0, 16, 2):
        split = "val" if time % 8 == 0 else "train"
        labels = format_yolo_labels(dive.get_ground_truth(time), dive.size)
        write_file(directory / "images" / split / f"{time}.jpg", dive.render_frame(time))
        write_file(directory / "labels" / split / f"{time}.txt", labels)
    return directory


@pytest.fixture(scope="module")
def uncalibrated_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "uncalibrated.safetensors"
    info, weights = read_model(find_model(DEFAULT_MODEL))
    write_model(path, info.model_copy(update={"ranges": {}}), weights)
    return path


@pytest.fixture(scope="module")
def calibrated_model(dataset_directory, uncalibrated_model):
    path = uncalibrated_model.with_stem("calibrated")
    result = run_aqua("calibrate", dataset_directory, "--model", uncalibrated_model, "--max-loss", "5", "-o", path)
    assert result.returncode == 0, result.stderr
    return path


def test_calibrate_preserves_the_weights(calibrated_model, uncalibrated_model):
    _, expected_weights = read_model(uncalibrated_model)
    _, weights = read_model(calibrated_model)
    np.testing.assert_equal(weights, expected_weights)


def test_calibrated_model_reproduces_the_detections_in_int8(calibrated_model, detector, dive):
    # The threshold is below the model's 0.4, which rounding may move a score across.
    int8_detector = Detector(model=calibrated_model, device="cpu", confidence=0.3)
    # These frames hold about 60 animals, so that one displaced box does not decide the result.
    unseen_images = [dive.render_frame(time) for time in range(21, 101, 8)]
    recalls = [compute_recall(detector(image), int8_detector(image), 0.8) for image in unseen_images]
    assert "int8" in int8_detector.backend.description
    assert np.mean(recalls) > 0.9


def test_calibrate_does_not_replace_a_file_without_overwrite(dataset_directory, uncalibrated_model, tmp_path):
    output_path = write_file(tmp_path / "other.safetensors", "content")
    with pytest.raises(AquaError, match="exists; --overwrite"):
        calibrate(dataset_directory, str(uncalibrated_model), output_path)
    assert output_path.read_text() == "content"


def test_calibrate_never_replaces_its_model(dataset_directory, uncalibrated_model):
    original_content = uncalibrated_model.read_bytes()
    with pytest.raises(AquaError, match="is an input"):
        calibrate(dataset_directory, str(uncalibrated_model), uncalibrated_model, overwrite=True)
    assert uncalibrated_model.read_bytes() == original_content


def test_calibrate_model_rejects_a_model_that_loses_accuracy_in_int8(dataset_directory, uncalibrated_model, tmp_path):
    # Huge weights on a channel that is always zero have no effect in float32. In int8 they set the quantization step
    # of each kernel, and all its other weights round to zero.
    info, weights = read_model(uncalibrated_model)
    weights["backbone.1.0.norm.weight"][0] = 0
    weights["backbone.1.0.norm.bias"][0] = -1
    weights["backbone.1.1.conv.weight"][:, 0] = 1e4
    model_path = tmp_path / "outliers.safetensors"
    write_model(model_path, info, weights)
    output_path = tmp_path / "calibrated.safetensors"

    with pytest.raises(AquaError, match="exceeds --max-loss 5, so nothing was written"):
        calibrate_model(model_path, read_dataset(dataset_directory), output_path, max_loss=5)

    assert not output_path.exists()
