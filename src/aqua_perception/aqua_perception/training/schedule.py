"""The duration and crop size of a run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aqua_perception.core.box_ops import get_box_sizes
from aqua_perception.core.image_ops import Size
from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.training.checkpoint import TrainingHistory
from aqua_perception.training.settings import TrainingSettings

_DEFAULT_CROP_SIZE = 320
_DISTILLATION_CROP_SIZE = 384  # the teacher's transformer benefits from context
_MIN_CROP_SIZE = 96
_CROP_SIZE_MULTIPLE = 32  # the largest stride of the networks
_LARGE_OBJECT_PERCENTILE = 90
_CROP_SIZE_PER_OBJECT_LENGTH = 1.6

_DEFAULT_EPOCH_COUNT = 100
_MIN_DEFAULT_STEP_COUNT = 500
_DEFAULT_MINUTES = 8
_DEFAULT_MINUTES_IMAGE_COUNT = 200  # above this, the default time limit grows in proportion
_TEACHER_BUDGET_FRACTION = 0.25

_CHECKPOINT_INTERVAL_SECONDS = 30
_TEACHER_CHECKPOINT_INTERVAL_SECONDS = 120  # its checkpoint has 25 times the size


@dataclass(frozen=True)
class TrainingSchedule:
    """A run ends at `max_epochs` or `max_seconds`, whichever is first. Either may be infinite.

    One epoch is as many pixels in crops as the training images have at the network's scale.
    """

    crop_size: int  # the side of a crop, in pixels
    epochs_per_step: float
    max_epochs: float
    max_seconds: float
    checkpoint_interval_seconds: float

    def compute_progress(self, history: TrainingHistory) -> float:
        """Return the completed fraction of the run. It reaches or exceeds 1 at the end."""
        return max(history.epochs / self.max_epochs, history.seconds / self.max_seconds)


def create_schedule(
    images: Sequence[LabelledImage],
    settings: TrainingSettings,
    input_size: Size,
    process_count: int,
    is_teacher: bool = False,
) -> TrainingSchedule:
    """Return the schedule for training `images`, whose labels must be at the network's scale.

    With `settings.distill`, the teacher gets a quarter of the budget and the student the rest. There is then no
    default time limit, because a teacher that is cut short is useless.
    """
    default_crop_size = _DISTILLATION_CROP_SIZE if settings.distill else _DEFAULT_CROP_SIZE
    crop_size = _select_crop_size(images, input_size, default_crop_size)
    pixels_per_epoch = sum(math.prod(image.size) for image in images)
    epochs_per_step = process_count * settings.batch * crop_size**2 / pixels_per_epoch
    budget_fraction = 1.0
    if settings.distill:
        budget_fraction = _TEACHER_BUDGET_FRACTION if is_teacher else 1 - _TEACHER_BUDGET_FRACTION

    if settings.epochs or settings.minutes:
        max_epochs = budget_fraction * (settings.epochs or math.inf)
        max_minutes = budget_fraction * (settings.minutes or math.inf)
    else:
        max_epochs = max(budget_fraction * _DEFAULT_EPOCH_COUNT, _MIN_DEFAULT_STEP_COUNT * epochs_per_step)
        default_minutes = _DEFAULT_MINUTES * max(1, len(images) / _DEFAULT_MINUTES_IMAGE_COUNT)
        max_minutes = math.inf if settings.distill else default_minutes
    interval_seconds = _TEACHER_CHECKPOINT_INTERVAL_SECONDS if is_teacher else _CHECKPOINT_INTERVAL_SECONDS
    return TrainingSchedule(crop_size, epochs_per_step, max_epochs, 60 * max_minutes, interval_seconds)


def _select_crop_size(images: Sequence[LabelledImage], input_size: Size, default_size: int) -> int:
    """Return `default_size`, increased to fit large objects and limited to the network's input."""
    box_lengths = np.concatenate([get_box_sizes(image.boxes).max(axis=1) for image in images])
    required_size = np.percentile(box_lengths, _LARGE_OBJECT_PERCENTILE) * _CROP_SIZE_PER_OBJECT_LENGTH
    rounded_size = _CROP_SIZE_MULTIPLE * round(required_size / _CROP_SIZE_MULTIPLE)
    max_size = max(*input_size, _MIN_CROP_SIZE)
    return min(max(default_size, rounded_size), max_size)
