"""`aqua evaluate`. The tests that need a trained model are in `test_train.py`."""

import pytest

from aqua_perception.commands.evaluate import evaluate
from aqua_perception.errors import AquaError
from helpers.label_files import NOISE_IMAGE, make_coco_json, write_files


@pytest.mark.parametrize(("image_name", "labels_name"), [("a.jpg", "scores.json"), ("misses.jpg", "labels.json")])
def test_evaluate_never_replaces_an_input(image_name, labels_name, tmp_path):
    write_files(tmp_path, {image_name: NOISE_IMAGE, labels_name: make_coco_json([image_name])})
    expected_contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(AquaError, match="is an input"):
        evaluate(tmp_path, output_directory=tmp_path, device="cpu", overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == expected_contents
