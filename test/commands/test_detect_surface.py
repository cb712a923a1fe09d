"""`aqua detect` with the surface models."""

import json

import numpy as np
import pytest

from aqua_perception.simulation.pond.pond import Pond
from helpers.fixtures import run_aqua, write_file


@pytest.mark.parametrize("model", ["dwm-fast", "dwm"])
def test_detect_finds_the_dead_fish_in_the_raw_image(tmp_path, model):
    pond = Pond()
    image_path = write_file(tmp_path / "pond.png", pond.render_frame(20))
    output_path = tmp_path / "detections.json"
    assert run_aqua("detect", image_path, "--model", model, "--output", output_path).returncode == 0
    coco = json.loads(output_path.read_text())
    assert coco["info"]["detect_on"] == "raw"
    assert coco["categories"][0]["name"] == "dead_fish"
    expected_top_left = pond.get_ground_truth(20).boxes[0, :2]
    assert np.allclose(coco["annotations"][0]["bbox"][:2], expected_top_left, atol=15)
