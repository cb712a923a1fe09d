import json
import shutil

import numpy as np
import pytest

from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.errors import AquaError
from aqua_perception.evaluation.metrics import compute_scores
from aqua_perception.evaluation.report import REPORT_FILE_NAMES, require_report_directory, write_report
from helpers.fixtures import CLASSES, make_detections, make_noise_image, write_file


@pytest.fixture(scope="module")
def original_report_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("evaluation")
    detections = make_detections([(50, 50)])
    image_path = write_file(directory / "a.jpg", make_noise_image(0))
    images = [LabelledImage(image_path, detections.boxes, np.array([0]), size=(200, 100))]
    scores = compute_scores(CLASSES, images, [detections])
    write_report(directory / "report", scores, images, [detections], {"model": "Würfel"})
    return directory / "report"


@pytest.fixture
def report_directory(original_report_directory, tmp_path):
    return shutil.copytree(original_report_directory, tmp_path / "report")


def test_require_report_directory_accepts_an_unedited_report(report_directory):
    require_report_directory(report_directory, overwrite=False)
    (report_directory / "misses.jpg").unlink()
    require_report_directory(report_directory, overwrite=False)


@pytest.mark.parametrize("file_name", REPORT_FILE_NAMES)
def test_require_report_directory_rejects_an_edited_file(report_directory, file_name):
    path = report_directory / file_name
    path.write_bytes(path.read_bytes() + b"\n")
    with pytest.raises(AquaError, match=f"{file_name}' exists"):
        require_report_directory(report_directory, overwrite=False)


@pytest.mark.parametrize("changes", [{"note": "dive 3"}, {"map50": 1.0}, {"sha256": None}])
def test_require_report_directory_rejects_edited_scores(report_directory, changes):
    path = report_directory / "scores.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(AquaError, match=r"scores\.json' exists"):
        require_report_directory(report_directory, overwrite=False)


@pytest.mark.parametrize("file_name", ["scores.json", "precision-recall.png", "misses.jpg"])
def test_require_report_directory_accepts_another_file_only_with_overwrite(tmp_path, file_name):
    write_file(tmp_path / file_name, "{}")
    require_report_directory(tmp_path, overwrite=True)
    with pytest.raises(AquaError, match=f"{file_name}' exists"):
        require_report_directory(tmp_path, overwrite=False)


def test_require_report_directory_rejects_a_file(tmp_path):
    with pytest.raises(AquaError, match="must be a directory"):
        require_report_directory(write_file(tmp_path / "report", "content"), overwrite=True)
