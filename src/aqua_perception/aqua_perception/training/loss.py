"""The detection loss: task-aligned assignment, CIoU on boxes and binary cross-entropy on classes.

No shape depends on a tensor's values, and no value is read on the host, so a CUDA graph can capture the loss.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

BOX_LOSS_WEIGHT = 4.0  # relative to the class loss

_PREDICTIONS_PER_TARGET = 10
_ALIGNMENT_SCORE_EXPONENT = 0.5
_ALIGNMENT_IOU_EXPONENT = 6.0
_MIN_RADIUS_STRIDES = 0.625  # around a target's centre, so that even the smallest target contains a cell centre
_CLOSE_UP_LENGTH_PIXELS = 110
_MAX_CLOSE_UP_WEIGHT = 2
_MIN_ALIGNMENT = 1e-30
_EPSILON = 1e-7


def compute_detection_loss(
    boxes: Tensor, logits: Tensor, cell_centers: Tensor, min_stride: int, targets: Tensor, loss_weights: Tensor
) -> Tensor:
    """Return the scalar loss of a batch of N images with P predictions each.

    Args:
        boxes: (N, P, 4) predicted xyxy boxes, in input pixels.
        logits: (N, P, classes) predicted class logits.
        cell_centers: (P, 2) the x and y of each prediction's cell, in input pixels.
        min_stride: The stride of the finest feature map, in pixels.
        targets: (L, 6) rows of image index, class id and xyxy box. The rows that `pad_targets` adds are ignored.
        loss_weights: (N, P, classes) the weight of a prediction without a target; 0 ignores it.
    """
    flat_indices, is_assigned, target_scores = _assign_targets(boxes, logits, cell_centers, min_stride, targets)
    class_indices = flat_indices * logits.shape[2] + targets[:, 1:2].long()
    target_boxes = targets[:, 2:]

    class_targets = _scatter_max(logits.shape, class_indices, target_scores)
    # A close-up fills an image that would otherwise contain many small objects, so it has a higher weight.
    target_lengths = (target_boxes[:, 2:] - target_boxes[:, :2]).amax(dim=1, keepdim=True)
    close_up_weights = (target_lengths / _CLOSE_UP_LENGTH_PIXELS).square().clamp(1, _MAX_CLOSE_UP_WEIGHT)
    assigned_weights = _scatter_max(logits.shape[:2], flat_indices, is_assigned.float())
    class_weights = _scatter_max(logits.shape, class_indices, close_up_weights * is_assigned)
    class_weights = class_weights.maximum(assigned_weights[..., None]).maximum(loss_weights)
    class_loss = functional.binary_cross_entropy_with_logits(logits, class_targets, class_weights, reduction="sum")

    selected_boxes = boxes.flatten(0, 1).index_select(0, flat_indices.flatten())
    box_losses = compute_ciou_loss(selected_boxes, target_boxes.repeat_interleave(_PREDICTIONS_PER_TARGET, dim=0))
    box_loss = (box_losses * target_scores.flatten()).sum()
    return (class_loss + BOX_LOSS_WEIGHT * box_loss) / target_scores.sum().clamp(min=1)


def pad_targets(targets: Tensor, row_count: int) -> Tensor:
    """Extend `targets` (L, 6) to `row_count` rows with boxes of zero area, which no prediction overlaps."""
    return functional.pad(targets, (0, 0, 0, row_count - len(targets)))


def compute_ciou_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Return the (K,) Complete-IoU loss of paired (K, 4) xyxy boxes: IoU, centre distance and aspect ratio."""
    iou = _compute_iou(predicted, target)
    enclosing_size = predicted[:, 2:].maximum(target[:, 2:]) - predicted[:, :2].minimum(target[:, :2])
    center_offset = (predicted[:, :2] + predicted[:, 2:] - target[:, :2] - target[:, 2:]) / 2
    aspect_penalty = 4 / math.pi**2 * (_compute_aspect_angle(predicted) - _compute_aspect_angle(target)) ** 2
    aspect_weight = (aspect_penalty / (1 - iou + aspect_penalty + _EPSILON)).detach()
    distance_penalty = center_offset.square().sum(dim=1) / (enclosing_size.square().sum(dim=1) + _EPSILON)
    return 1 - iou + distance_penalty + aspect_weight * aspect_penalty


@torch.no_grad()
def _assign_targets(
    boxes: Tensor, logits: Tensor, cell_centers: Tensor, min_stride: int, targets: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Assign each target to the best-aligned predictions whose cells lie inside it.

    A prediction that two targets select goes to the one with the higher IoU. The arguments are those of
    `compute_detection_loss`.

    Returns:
        For the 10 best predictions of each target, with shape (L, 10): their indices among the batch's N * P
        predictions, whether they are assigned to the target, and their target scores, which are 0 if not.
    """
    image_indices = targets[:, 0].long()
    class_ids = targets[:, 1].long()
    target_boxes = targets[:, None, 2:]
    target_centers = (target_boxes[..., :2] + target_boxes[..., 2:]) / 2
    radii = ((target_boxes[..., 2:] - target_boxes[..., :2]) / 2).clamp(min=_MIN_RADIUS_STRIDES * min_stride)
    is_inside = ((cell_centers - target_centers).abs() < radii).all(dim=-1)
    ious = _compute_iou(boxes[image_indices], target_boxes) * is_inside
    scores = logits[image_indices, :, class_ids].sigmoid()
    alignments = scores**_ALIGNMENT_SCORE_EXPONENT * ious**_ALIGNMENT_IOU_EXPONENT
    alignments, prediction_indices = alignments.topk(_PREDICTIONS_PER_TARGET, dim=1)
    ious = ious.gather(1, prediction_indices)

    flat_indices = image_indices[:, None] * len(cell_centers) + prediction_indices
    best_ious = _scatter_max(logits.shape[:2], flat_indices, ious).flatten()
    is_assigned = (alignments > 0) & (ious == best_ious[flat_indices])
    alignments = alignments * is_assigned
    ious = ious * is_assigned
    relative_alignments = alignments / alignments.amax(dim=1, keepdim=True).clamp(min=_MIN_ALIGNMENT)
    return flat_indices, is_assigned, relative_alignments * ious.amax(dim=1, keepdim=True)


def _scatter_max(shape: torch.Size, flat_indices: Tensor, values: Tensor) -> Tensor:
    """Return a tensor of `shape` that holds the maximum of the non-negative `values` at each index, and 0 elsewhere."""
    maxima = values.new_zeros(shape.numel()).scatter_reduce_(0, flat_indices.flatten(), values.flatten(), "amax")
    return maxima.view(shape)


def _compute_iou(first: Tensor, second: Tensor) -> Tensor:
    """Return the IoU of (..., 4) xyxy boxes, which are broadcast against each other."""
    ax1, ay1, ax2, ay2 = first.unbind(-1)
    bx1, by1, bx2, by2 = second.unbind(-1)
    intersection_width = (ax2.minimum(bx2) - ax1.maximum(bx1)).clamp(min=0)
    intersection_height = (ay2.minimum(by2) - ay1.maximum(by1)).clamp(min=0)
    intersection = intersection_width * intersection_height
    union = (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - intersection
    return intersection / (union + _EPSILON)


def _compute_aspect_angle(boxes: Tensor) -> Tensor:
    return torch.atan((boxes[:, 2] - boxes[:, 0]) / (boxes[:, 3] - boxes[:, 1] + _EPSILON))
