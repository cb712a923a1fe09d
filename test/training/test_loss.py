import pytest
import torch

from aqua_perception.models.networks.head import compute_cell_centers
from aqua_perception.training.loss import compute_ciou_loss, compute_detection_loss, pad_targets


@pytest.mark.parametrize(("x_offset", "expected_loss"), [(0, 0), (5, 1 - 1 / 3 + 25 / 325)])
def test_ciou_loss_matches_known_values(x_offset, expected_loss):
    box = torch.tensor([[0.0, 0, 10, 10]])
    translated_box = box + torch.tensor([x_offset, 0, x_offset, 0])
    assert compute_ciou_loss(box, translated_box).item() == pytest.approx(expected_loss, abs=1e-6)


def make_loss_inputs(seed, device="cpu"):
    """Return boxes, logits, cell centres, targets and loss weights for two images of 64x64 pixels and three classes."""
    generator = torch.Generator().manual_seed(seed)
    centers = compute_cell_centers(8, 8, 8, torch.device("cpu"))
    half_sizes = 5 + 15 * torch.rand(2, 64, 2, generator=generator)
    boxes = torch.cat((centers - half_sizes, centers + half_sizes), dim=2)
    logits = torch.randn(2, 64, 3, generator=generator)
    targets = torch.tensor([[0.0, 1, 0, 0, 30, 30], [1, 2, 20, 10, 60, 50], [1, 0, 25, 15, 55, 55]])
    return [tensor.to(device) for tensor in (boxes, logits, centers, targets, torch.ones(2, 64, 3))]


def compute_loss_and_gradients(boxes, logits, centers, targets, loss_weights):
    loss = compute_detection_loss(boxes.requires_grad_(), logits.requires_grad_(), centers, 8, targets, loss_weights)
    return loss, *torch.autograd.grad(loss, (boxes, logits))


@pytest.mark.parametrize("seed", range(3))
def test_detection_loss_ignores_padding_rows(seed):
    boxes, logits, centers, targets, loss_weights = make_loss_inputs(seed)
    torch.testing.assert_close(
        compute_loss_and_gradients(boxes, logits, centers, pad_targets(targets, 20), loss_weights),
        compute_loss_and_gradients(boxes, logits, centers, targets, loss_weights),
    )


def test_detection_loss_scales_background_by_its_weight():
    boxes, logits, centers, targets, loss_weights = make_loss_inputs(0)
    losses = [
        compute_detection_loss(boxes, logits, centers, 8, targets[:0], scale * loss_weights) for scale in range(3)
    ]
    background_loss = torch.nn.functional.softplus(logits).sum().item()
    assert losses == pytest.approx([0, background_loss, 2 * background_loss], rel=1e-5)


def test_detection_loss_needs_no_tensor_values_on_host():
    # A tensor on the meta device has no values, so reading one or deriving a shape from one raises an exception.
    loss, box_gradient, _ = compute_loss_and_gradients(*make_loss_inputs(0, "meta"))
    assert (loss.shape, box_gradient.shape) == ((), (2, 64, 4))
