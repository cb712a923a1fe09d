import itertools

import pytest
import torch

from aqua_perception.models.networks import ARCHITECTURES
from aqua_perception.training.distillation import (
    DistillationTrainer,
    compute_feature_loss,
    compute_prediction_loss,
    ignore_confident_predictions,
)
from aqua_perception.training.distributed import DistributedContext
from aqua_perception.training.initialization import initialize_network
from aqua_perception.training.settings import TrainingSettings
from aqua_perception.training.teacher import Teacher, TeacherTrainer

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


def create_student(model="tinier-fast"):
    return initialize_network(TrainingSettings(model=model), ["box"]).network


def record_losses(trainer, batch, step_count):
    batches = itertools.repeat(batch)
    losses = []
    for _ in range(step_count):
        trainer.train_batch(trainer.fetch_batch(batches), 0.1)
        losses.append(trainer.pop_mean_loss())
    return losses


def test_ignore_confident_predictions_spares_negatives_and_uncertain_cells():
    loss_weights = torch.tensor([1.0, 1, 2, 0])
    teacher_scores = torch.tensor([0.5, 0.3, 0.9, 0.1])
    assert ignore_confident_predictions(loss_weights, teacher_scores.logit()).tolist() == [0, 1, 2, 0]


def test_prediction_loss_moves_scores_and_confident_boxes_towards_teacher():
    teacher_boxes = torch.tensor([[[0.0, 0, 10, 10]] * 2])
    boxes = (teacher_boxes + 3).requires_grad_()
    logits = torch.zeros(1, 2, 1, requires_grad=True)
    compute_prediction_loss(boxes, logits, teacher_boxes, torch.tensor([[[3.0], [-6.0]]])).backward()
    assert logits.grad.flatten().sign().tolist() == [-1, 1]
    assert boxes.grad[0, 0].sum() > 0
    assert not boxes.grad[0, 1].any()


@pytest.mark.parametrize(("scale", "expected_loss"), [(3, 0), (-1, 8)])
def test_feature_loss_is_cosine_distance_from_centred_features(scale, expected_loss):
    generator = torch.Generator().manual_seed(0)
    teacher_maps = [5 + torch.randn(2, 8, side, side, generator=generator) for side in (4, 2)]
    feature_maps = [scale * (maps - maps.mean(dim=(0, 2, 3), keepdim=True)) for maps in teacher_maps]
    loss = compute_feature_loss(feature_maps, teacher_maps, teacher_logits=torch.zeros(2, 21, 1))
    assert loss.item() == pytest.approx(expected_loss, abs=1e-5)


@pytest.mark.usefixtures("tiny_dinov2")
@pytest.mark.parametrize("architecture", ["tinier-fast", "dwm-fast"])
def test_teacher_predicts_on_grid_of_student(architecture):
    student = ARCHITECTURES[architecture](3).eval()
    images = torch.zeros(1, 3, 64, 96)
    outputs = student.predict_with_features(images)
    teacher_outputs = Teacher(student, 3, has_pretrained_backbone=True).eval().predict_with_features(images)
    assert [output.shape for output in teacher_outputs[:2]] == [output.shape for output in outputs[:2]]
    assert [maps.shape[2:] for maps in teacher_outputs[2:]] == [maps.shape[2:] for maps in outputs[2:]]
    assert tuple(maps.shape[1] for maps in outputs[2:]) == student.neck_channels


@pytest.mark.usefixtures("tiny_dinov2")
def test_teacher_trains_layers_of_transformer_but_not_its_positions(batch):
    teacher = Teacher(create_student(), 1, has_pretrained_backbone=True)
    _, logits = teacher(batch[0].permute(0, 3, 1, 2).float())
    logits.sum().backward()
    gradients = {name: parameter.grad for name, parameter in teacher.transformer.named_parameters()}
    assert {name for name, gradient in gradients.items() if gradient is None} == {
        "embeddings.cls_token",
        "embeddings.mask_token",
        "embeddings.position_embeddings",
    }


@pytest.mark.usefixtures("tiny_dinov2")
@pytest.mark.parametrize("device", DEVICES)
def test_teacher_and_then_student_reduce_their_losses(device, batch):
    context = DistributedContext(device)
    settings = TrainingSettings(distill=True)
    student = create_student()
    teacher = Teacher(student, 1, has_pretrained_backbone=True)
    teacher_trainer = TeacherTrainer(teacher, settings, context)
    teacher_losses = record_losses(teacher_trainer, batch, 12)
    trainer = DistillationTrainer(student, teacher, settings, context, has_pretrained_backbone=True)
    losses = record_losses(trainer, batch, 12)

    assert teacher_losses[-1] < 0.9 * teacher_losses[0]
    assert losses[-1] < losses[0] - 0.2  # most of this loss is the entropy of the teacher's scores
    assert trainer.export_weights().keys() == student.state_dict().keys()
    if device == "cuda":
        assert teacher_trainer.graph_step.is_captured
        assert trainer.graph_step.is_captured
