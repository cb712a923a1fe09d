"""Training of a network on the labels and on a teacher's scores, boxes and features."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from aqua_perception.models.networks.head import DistillableNetwork, Head, Network
from aqua_perception.training.distributed import DistributedContext
from aqua_perception.training.hardware import run_in_mixed_precision
from aqua_perception.training.loss import BOX_LOSS_WEIGHT, compute_ciou_loss, compute_detection_loss
from aqua_perception.training.optimizer import OptimizerConfig
from aqua_perception.training.replay_buffer import ReplayBuffer
from aqua_perception.training.settings import TrainingSettings
from aqua_perception.training.trainer import Trainer

_OPTIMIZER_CONFIG = OptimizerConfig(
    weight_decay=0.025, second_moment_decay=0.99, warmup_step_count=250, max_average_decay=0.9994
)
_LABEL_LOSS_WEIGHT = 0.5
_MIN_CONFIDENT_LOGIT = -0.4  # a score of 0.4
_MIN_BOX_SCORE = 0.02  # the teacher's boxes at lower scores are arbitrary
# The weight of the feature loss falls to zero late in the run, so that the student spends its capacity on detection.
_FEATURE_WEIGHT_PROGRESS = (0.6, 0.9)
_FEATURE_WEIGHTS = (0.6, 0)
_STUDENT_PREFIX = "student."


class DistillationTrainer(Trainer):
    """Trains `student` to match both the labels and the frozen `teacher`. See `Trainer` for the other arguments."""

    def __init__(
        self,
        student: DistillableNetwork,
        teacher: DistillableNetwork,
        settings: TrainingSettings,
        context: DistributedContext,
        has_pretrained_backbone: bool,
    ) -> None:
        self._student = _AdaptedStudent(student, teacher.neck_channels)
        super().__init__(self._student, settings, context, has_pretrained_backbone, _OPTIMIZER_CONFIG)
        self._teacher = teacher.to(context.device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        self._replay_buffer = ReplayBuffer(self._run_teacher, context.device, settings.seed)
        self._feature_weight = torch.zeros((), device=context.device)

    @property
    def is_distilling(self) -> bool:
        """Whether the teacher is in use."""
        return self._replay_buffer is not None

    def stop_distilling(self) -> None:
        """Train on the labels alone from now on. Every process must call this at the same step."""
        self._replay_buffer = None
        self._student.adapters.requires_grad_(False)
        self._rebuild_step()

    def train_batch(self, batch: Sequence[Tensor], progress: float) -> None:
        self._feature_weight.fill_(float(np.interp(progress, _FEATURE_WEIGHT_PROGRESS, _FEATURE_WEIGHTS)))
        super().train_batch(batch, progress)

    def export_weights(self) -> dict[str, np.ndarray]:
        """Return the student's averaged weights, without the adapters."""
        return {
            name.removeprefix(_STUDENT_PREFIX): weight
            for name, weight in super().export_weights().items()
            if name.startswith(_STUDENT_PREFIX)
        }

    def _run_teacher(self, pixels: Tensor) -> list[Tensor]:
        boxes, logits, *feature_maps = run_in_mixed_precision(self._teacher.predict_with_features, pixels)
        return [boxes, logits, *(features.bfloat16() for features in feature_maps)]

    def _compute_loss(self, pixels: Tensor, targets: Tensor, loss_weights: Tensor, *teacher_outputs: Tensor) -> Tensor:
        boxes, logits, *feature_maps = run_in_mixed_precision(self._parallel_network, pixels)
        cell_centers, weights = self._locate_predictions(loss_weights)
        min_stride = min(self._student.head.strides)
        if not teacher_outputs:
            return compute_detection_loss(boxes, logits, cell_centers, min_stride, targets, weights)

        teacher_boxes, teacher_logits, *teacher_maps = teacher_outputs
        weights = ignore_confident_predictions(weights, teacher_logits)
        label_loss = compute_detection_loss(boxes, logits, cell_centers, min_stride, targets, weights)
        prediction_loss = compute_prediction_loss(boxes, logits, teacher_boxes, teacher_logits)
        feature_loss = compute_feature_loss(feature_maps, teacher_maps, teacher_logits)
        return _LABEL_LOSS_WEIGHT * label_loss + prediction_loss + self._feature_weight * feature_loss


def ignore_confident_predictions(loss_weights: Tensor, teacher_logits: Tensor) -> Tensor:
    """Return `loss_weights` (N, P, classes) with 0 where the teacher sees an object that the labels may have missed.

    The cells of negatives, whose weight is above 1, remain background.
    """
    return loss_weights.masked_fill((loss_weights == 1) & (teacher_logits > _MIN_CONFIDENT_LOGIT), 0)


def compute_prediction_loss(boxes: Tensor, logits: Tensor, teacher_boxes: Tensor, teacher_logits: Tensor) -> Tensor:
    """Return the scalar loss on the teacher's scores in every cell, and on its boxes in proportion to its score.

    The boxes are (N, P, 4) xyxy, and the logits are (N, P, classes).
    """
    teacher_scores = teacher_logits.sigmoid()
    max_scores = teacher_scores.amax(dim=2).flatten()
    box_weights = max_scores * (max_scores > _MIN_BOX_SCORE)
    class_loss = functional.binary_cross_entropy_with_logits(logits, teacher_scores, reduction="sum")
    box_loss = (compute_ciou_loss(boxes.flatten(0, 1), teacher_boxes.flatten(0, 1)) * box_weights).sum()
    return (class_loss + BOX_LOSS_WEIGHT * box_loss) / box_weights.sum().clamp(min=1)


def compute_feature_loss(
    feature_maps: Sequence[Tensor], teacher_maps: Sequence[Tensor], teacher_logits: Tensor
) -> Tensor:
    """Return the cosine distance from the teacher's mean-centred features, summed over the levels.

    At each level, it is the mean over all cells plus the mean weighted by the teacher's scores.

    Args:
        feature_maps: The student's (N, C, H, W) maps at the strides of the head's first levels.
        teacher_maps: The teacher's maps, of the same shapes.
        teacher_logits: The (N, P, classes) logits of all levels.
    """
    remaining_scores = teacher_logits.amax(dim=2).sigmoid()
    level_losses = []
    for features, teacher_features in zip(feature_maps, teacher_maps, strict=True):
        targets = teacher_features.float()
        targets = targets - targets.mean(dim=(0, 2, 3), keepdim=True)
        distances = 1 - functional.cosine_similarity(features.float(), targets, dim=1).flatten(1)
        scores, remaining_scores = remaining_scores.tensor_split([distances.shape[1]], dim=1)
        level_losses.append(distances.mean() + (distances * scores).sum() / scores.sum().clamp(min=1))
    return torch.stack(level_losses).sum()


class _AdaptedStudent(Network):
    """Returns the student's predictions, and its neck's features projected to the teacher's channel counts."""

    def __init__(self, student: DistillableNetwork, teacher_channels: Sequence[int]) -> None:
        super().__init__()
        self.student = student
        self.adapters = nn.ModuleList(
            nn.Conv2d(in_channels, out_channels, 1)
            for in_channels, out_channels in zip(student.neck_channels, teacher_channels, strict=True)
        )

    @property
    def backbone(self) -> nn.ModuleList:  # type: ignore[override]
        return self.student.backbone

    @property
    def head(self) -> Head:  # type: ignore[override]
        return self.student.head

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        boxes, logits, *feature_maps = self.student.predict_with_features(images)
        return boxes, logits, *(adapter(maps) for adapter, maps in zip(self.adapters, feature_maps, strict=True))
