import pytest
import torch

from aqua_perception.errors import AquaError
from aqua_perception.models.model_file import find_model
from aqua_perception.models.networks import load_network
from aqua_perception.training import initialization
from aqua_perception.training.initialization import initialize_network
from aqua_perception.training.settings import TrainingSettings
from helpers.fixtures import CLASSES


def list_frozen_parameters(settings):
    network = initialize_network(settings, ["crab"]).network
    return [name for name, parameter in network.named_parameters() if not parameter.requires_grad]


def test_initialize_network_keeps_predictions_for_boxes_and_shared_classes(seabed_image):
    inputs = torch.from_numpy(seabed_image[:256, :256].copy()).permute(2, 0, 1)[None].float()
    expected_boxes, expected_logits = load_network(find_model("tinier-fast"))(inputs)
    network = initialize_network(TrainingSettings(), ["crab", "Scallop"]).network.eval()
    boxes, logits = network(inputs)
    assert torch.allclose(boxes, expected_boxes, atol=1e-2)
    assert torch.allclose(logits[..., 1], expected_logits[..., CLASSES.index("scallop")], atol=1e-4)


def test_initialize_network_rejects_freeze_without_pretrained_backbone():
    with pytest.raises(AquaError, match="needs a trained backbone"):
        initialize_network(TrainingSettings(freeze=True, architecture="tinier"), ["crab"])


@pytest.mark.parametrize(
    "options",
    [{}, {"model": "tinier-fast", "architecture": "dwm-fast"}, {"architecture": "tinier-fast"}],
    ids=["same architecture", "partly matching backbone", "imagenet"],
)
def test_initialize_network_freezes_pretrained_mobilenet_stem(options, monkeypatch):
    monkeypatch.setattr(initialization, "load_imagenet_backbone", lambda network: None)  # avoids the download
    assert list_frozen_parameters(TrainingSettings(**options)) == ["backbone.0.0.conv.weight"]


@pytest.mark.parametrize("options", [{"model": "tinier"}, {"model": "tinier", "architecture": "tinier-fast"}])
def test_initialize_network_leaves_other_stems_trainable(options):
    assert not list_frozen_parameters(TrainingSettings(**options))
