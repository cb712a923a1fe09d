"""The loop over the steps of one training phase."""

import time
from collections.abc import Iterator

from aqua_perception.training.batch_source import BatchSource
from aqua_perception.training.checkpoint import TrainingHistory
from aqua_perception.training.distributed import DistributedContext
from aqua_perception.training.schedule import TrainingSchedule
from aqua_perception.training.trainer import Trainer

_CHECKPOINT_INTERVAL_PROGRESS = 0.1
_MOSAIC_END_PROGRESS = 0.9


def train_between_checkpoints(
    trainer: Trainer,
    schedule: TrainingSchedule,
    history: TrainingHistory,
    context: DistributedContext,
    batch_source: BatchSource,
) -> Iterator[float]:
    """Train to the end of `schedule`, and pause whenever a checkpoint is due. Every process must iterate over this.

    A checkpoint is due after `schedule.checkpoint_interval_seconds`, after a tenth of the run, and at its end.

    Args:
        trainer: Takes the steps.
        schedule: The duration.
        history: The progress so far, which is updated in place. Each pause adds a loss.
        context: The process group.
        batch_source: Supplies the batches.

    Yields:
        The completed fraction of the run, at the same steps in all processes.

    Raises:
        AquaError: If training diverges.
    """
    start_time = time.monotonic() - history.seconds
    progress = schedule.compute_progress(history)
    was_mosaic_allowed = None
    while progress < 1:
        checkpoint_progress = min(1, progress + _CHECKPOINT_INTERVAL_PROGRESS)
        checkpoint_seconds = history.seconds + schedule.checkpoint_interval_seconds
        while progress < checkpoint_progress and history.seconds <= checkpoint_seconds:
            is_mosaic_allowed = progress < _MOSAIC_END_PROGRESS
            if is_mosaic_allowed != was_mosaic_allowed:
                batches = batch_source.create_batch_iterator(schedule.crop_size, is_mosaic_allowed, trainer.step_count)
                was_mosaic_allowed = is_mosaic_allowed
            trainer.train_batch(trainer.fetch_batch(batches), progress)
            # All processes use the main process's clock, so that they stop at the same step.
            history.seconds = context.broadcast_object(time.monotonic() - start_time)
            history.epochs += schedule.epochs_per_step
            progress = schedule.compute_progress(history)
        history.losses.append((history.epochs, trainer.pop_mean_loss()))
        yield progress
