import numpy as np
import pytest
import torch

from aqua_perception.core.frame import Frame
from aqua_perception.detection.backend import BOX_COLUMNS, SCORE_COLUMN
from aqua_perception.detection.cpu_backend import CpuBackend
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.models.model_file import ModelInfo, write_model
from aqua_perception.models.networks import ARCHITECTURES
from helpers.fixtures import make_noise_image


@pytest.mark.parametrize(
    ("architecture", "class_count", "expected_parameter_count"),
    [
        ("yolov4-tiny", 4, 5_881_046),
        ("yolov4-tiny", 80, 6_056_606),
        ("tinier-no-cbam", 4, 4_127_126),
        ("tinier-no-ghost", 4, 5_967_356),
        ("tinier", 4, 4_213_436),
        ("yolov5s", 1, 7_022_326),
        ("dwm-no-ema", 1, 7_736_590),
        ("dwm-no-light", 1, 6_878_414),
        ("dwm", 1, 6_332_110),
    ],
)
def test_paper_architecture_has_the_expected_parameter_count(architecture, class_count, expected_parameter_count):
    network = ARCHITECTURES[architecture](class_count)
    assert sum(parameter.numel() for parameter in network.parameters()) == expected_parameter_count


@pytest.mark.parametrize("architecture", ["tinier", "dwm", "dwm-fast"])
def test_compiled_network_matches_pytorch(architecture, tmp_path):
    torch.manual_seed(0)
    input_size = (160, 96)
    network = ARCHITECTURES[architecture](2)
    image = make_noise_image(0, input_size)
    batch = torch.from_numpy(image).permute(2, 0, 1)[None].float()
    with torch.no_grad():
        for module in network.modules():
            module.momentum = 1  # so that one pass sets the batch norms' statistics
        network(batch)
        expected_boxes, expected_logits = network.eval()(batch)
    model_path = tmp_path / "model.safetensors"
    info = ModelInfo(architecture=architecture, classes=("a", "b"), input_size=input_size, confidence=0.3)
    write_model(model_path, info, {name: tensor.numpy() for name, tensor in network.state_dict().items()})

    backend = CpuBackend(model_path, input_size, DetectorSettings(precision="float32"))
    predictions = backend([(Frame(image), input_size)])[0]

    assert expected_logits.std() > 0.02
    assert np.allclose(predictions[:, BOX_COLUMNS], expected_boxes[0], atol=0.5)
    assert np.allclose(predictions[:, SCORE_COLUMN], expected_logits[0].amax(dim=1).sigmoid(), rtol=0.01)
