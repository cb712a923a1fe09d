import numpy as np
import pytest
import torch

from aqua_perception.errors import AquaError
from aqua_perception.training.distributed import DistributedContext
from aqua_perception.training.initialization import initialize_network
from aqua_perception.training.settings import TrainingSettings
from aqua_perception.training.trainer import Trainer

STEM_WEIGHT = "backbone.0.0.conv.weight"


def create_trainer(device="cpu", should_use_graph=False, **options):
    settings = TrainingSettings(**options)
    context = DistributedContext(device)
    context.should_use_graph = should_use_graph
    initial = initialize_network(settings, ["box"])
    return Trainer(initial.network, settings, context, initial.has_pretrained_backbone)


def create_trainer_without_cpu_freezing(network):
    """Return a CPU trainer that updates the same layers as one on a GPU."""
    return Trainer(network, TrainingSettings(), DistributedContext("cpu"), has_pretrained_backbone=False)


def take_step(trainer, batch, progress):
    trainer.train_batch(batch, progress)
    return trainer.pop_mean_loss()


def copy_state(trainer):
    return {key: tensor.clone() for key, tensor in trainer.get_state().items()}


def find_updated_tensors(trainer, batch, progress):
    """Take one step, and return the names of the network's tensors that it changes."""
    previous_state = copy_state(trainer)
    trainer.train_batch(batch, progress)
    return {
        key.removeprefix("network/")
        for key, tensor in trainer.get_state().items()
        if key.startswith("network/") and not tensor.equal(previous_state[key])
    }


def find_updated_modules(trainer, batch, progress):
    return {name.partition(".")[0] for name in find_updated_tensors(trainer, batch, progress)}


@pytest.mark.parametrize("architecture", [None, "tinier", "dwm"])
def test_train_batch_reduces_loss(architecture, batch):
    trainer = create_trainer(architecture=architecture)
    losses = [take_step(trainer, batch, 0.1) for _ in range(25)]
    assert losses[-1] < 0.75 * losses[0]


@pytest.mark.parametrize("architecture", [None, "tinier", "dwm"])
def test_train_batch_accepts_batch_without_targets(architecture, batch):
    pixels, targets, loss_weights = batch
    assert np.isfinite(take_step(create_trainer(architecture=architecture), (pixels, targets[:0], loss_weights), 0.1))


def test_freeze_updates_backbone_only_in_second_half(batch):
    trainer = create_trainer(freeze=True)
    assert find_updated_modules(trainer, batch, progress=0.4) & {"backbone", "head"} == {"head"}
    assert find_updated_modules(trainer, batch, progress=0.6) >= {"backbone", "head"}


def test_train_batch_keeps_pretrained_stem_when_first_stage_is_trained(batch):
    network = initialize_network(TrainingSettings(), ["box"]).network
    updated_names = find_updated_tensors(create_trainer_without_cpu_freezing(network), batch, progress=0.1)
    assert "backbone.0.1.conv.weight" in updated_names
    assert STEM_WEIGHT not in updated_names
    assert network.get_parameter(STEM_WEIGHT).grad is None


def test_load_state_accepts_optimizer_state_of_trained_stem(batch):
    network = initialize_network(TrainingSettings(), ["box"]).network.requires_grad_(True)
    source = create_trainer_without_cpu_freezing(network)
    source.train_batch(batch, 0.1)
    trainer = create_trainer_without_cpu_freezing(initialize_network(TrainingSettings(), ["box"]).network)
    trainer.load_state(copy_state(source))

    assert STEM_WEIGHT not in find_updated_tensors(trainer, batch, progress=0.1)
    state = trainer.get_state()
    assert state["0/step"] == 1  # the stem
    assert state["1/step"] == 2


def test_load_state_reproduces_following_steps(batch):
    original = create_trainer()
    take_step(original, batch, 0.1)
    resumed = create_trainer(seed=1)
    resumed.load_state(copy_state(original))

    expected_losses = [take_step(original, batch, 0.2) for _ in range(3)]
    assert [take_step(resumed, batch, 0.2) for _ in range(3)] == pytest.approx(expected_losses)
    resumed_weights = resumed.export_weights()
    for name, expected_weight in original.export_weights().items():
        assert np.allclose(resumed_weights[name], expected_weight, atol=1e-3), name


def test_pop_mean_loss_reports_divergence_in_any_earlier_step(batch):
    pixels, targets, loss_weights = batch
    trainer = create_trainer()
    trainer.train_batch((pixels, targets, loss_weights * torch.inf), 0.1)
    trainer.train_batch(batch, 0.1)
    with pytest.raises(AquaError, match="training diverged by step 2; try a --learning-rate below"):
        trainer.pop_mean_loss()


def record_losses(trainer, batch):
    """Return the losses of steps between which the targets outgrow a graph's capacity and the backbone unfreezes."""
    pixels, targets, loss_weights = batch
    steps = [(targets[:1], 0.1)] * 5 + [(targets, 0.1), (targets[:2], 0.1)] * 3 + [(targets, 0.6)] * 5
    return [take_step(trainer, (pixels, rows, loss_weights), progress) for rows, progress in steps]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine on which a capture fails")
def test_graph_step_equals_plain_step_and_warns_once_if_capture_fails(batch, caplog):
    expected_losses = record_losses(create_trainer(freeze=True), batch)
    losses = record_losses(create_trainer(freeze=True, should_use_graph=True), batch)
    assert losses == pytest.approx(expected_losses, rel=1e-3)
    assert caplog.text.count("cannot capture the step as a CUDA graph") == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_captured_step_equals_plain_step(batch):
    expected_losses = record_losses(create_trainer("cuda", freeze=True), batch)
    trainer = create_trainer("cuda", should_use_graph=True, freeze=True)
    assert record_losses(trainer, batch) == pytest.approx(expected_losses, rel=0.1)
    assert trainer.graph_step.is_captured
