"""A complete training run: from data sets to a model file with score thresholds."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch

from aqua_perception.core.box_ops import get_box_sizes
from aqua_perception.datasets.dataset import Dataset
from aqua_perception.errors import AquaError
from aqua_perception.evaluation.image_record import build_image_record
from aqua_perception.evaluation.metrics import Scores
from aqua_perception.models.model_file import ModelInfo, write_model
from aqua_perception.models.networks.head import AnchorHead, DistillableNetwork
from aqua_perception.simulation.seabed.animals import ANIMALS
from aqua_perception.training.anchors import fit_anchors
from aqua_perception.training.appearance_profiles import fit_appearance_profiles
from aqua_perception.training.batch_source import BatchSource
from aqua_perception.training.checkpoint import (
    Checkpoint,
    TrainingHistory,
    compute_job_key,
    read_checkpoint,
    write_checkpoint,
)
from aqua_perception.training.curves import plot_curves
from aqua_perception.training.distillation import DistillationTrainer
from aqua_perception.training.distributed import DistributedContext
from aqua_perception.training.image_cache import scale_labels
from aqua_perception.training.initialization import initialize_network
from aqua_perception.training.loop import train_between_checkpoints
from aqua_perception.training.run_directory import RunDirectory
from aqua_perception.training.schedule import TrainingSchedule, create_schedule
from aqua_perception.training.settings import TrainingSettings
from aqua_perception.training.teacher import DINOV2_REPOSITORY, Teacher, TeacherTrainer
from aqua_perception.training.trainer import Trainer
from aqua_perception.training.training_data import split_training_data
from aqua_perception.training.validation import ValidationResult, Validator

_log = logging.getLogger(__name__)
# Intermediate validations add points to the curves, and compare the student with its teacher.
_MAX_VALIDATION_COUNT = 10
_MIN_VALIDATION_INTERVAL_SECONDS = 20
_INTERMEDIATE_MODEL_CONFIDENCE = 0.3
# A teacher would hold its student back if its mAP50 were below this, or this far below the student's.
_MIN_TEACHER_MAP50 = 10
_MAX_TEACHER_MAP50_DEFICIT = 5


class TrainingJob:
    """Trains one model, and resumes from the checkpoint of an interrupted run with the same data and settings.

    Args:
        dataset: The training and validation data, which `split_dataset` divides.
        settings: The training options.
        output_path: The `.safetensors` file to write.
        context: The device and process group, which must have been entered.
        extra_datasets: Labelled images from other sites.
        negatives: Images without an object of any class, from `read_negatives`. They enable copy-paste.

    Attributes:
        run_directory: Holds the checkpoints and cached images during the run, and the reports and teacher after it.

    Raises:
        AquaError: If the data cannot be split or does not suit `settings`, or a network cannot be built.
    """

    def __init__(
        self,
        dataset: Dataset,
        settings: TrainingSettings,
        output_path: Path,
        context: DistributedContext,
        extra_datasets: Sequence[Dataset] = (),
        negatives: Dataset | None = None,
    ) -> None:
        self.run_directory = RunDirectory(output_path)
        self._settings = settings
        self._output_path = output_path
        self._context = context
        self._dataset_fingerprint = dataset.compute_fingerprint()
        self._extra_fingerprints = [extra_dataset.compute_fingerprint() for extra_dataset in extra_datasets]
        self._negative_fingerprint = "" if negatives is None else negatives.compute_fingerprint()
        fingerprints = (self._dataset_fingerprint, *self._extra_fingerprints, self._negative_fingerprint)
        self._job_key = compute_job_key("".join(fingerprints), settings)
        self._data = split_training_data(dataset, extra_datasets, negatives)
        if settings.seabed and not set(ANIMALS) <= set(self._data.classes):
            raise AquaError(f"--seabed needs the classes {', '.join(ANIMALS)}")

        self._initial = initialize_network(settings, self._data.classes)
        network = self._initial.network
        self._scaled_images = [scale_labels(image, self._initial.input_size) for image in self._data.train_images]
        if isinstance(network.head, AnchorHead):
            fit_anchors(network.head, np.concatenate([get_box_sizes(image.boxes) for image in self._scaled_images]))
        self._teacher = self._create_teacher() if settings.distill else None
        self._teacher_history: TrainingHistory | None = None
        self._model_info = ModelInfo(
            architecture=self._initial.architecture,
            classes=tuple(self._data.classes),
            input_size=self._initial.input_size,
            confidence=_INTERMEDIATE_MODEL_CONFIDENCE,
            surface=settings.surface,
            training={"detect_on": settings.detect_on},
        )
        self._validator = Validator(self._data, self._model_info, self.run_directory, context.device)

    def run(self, overwrite: bool = False) -> ValidationResult | None:
        """Train to the end of the schedule, and write the model and its reports.

        Args:
            overwrite: Whether to discard a checkpoint that is corrupt or belongs to another job.

        Returns:
            The measurements on the held-out images in the main process, and `None` in the others.

        Raises:
            AquaError: If the run directory is locked, a checkpoint cannot be used, or training diverges.
        """
        context = self._context
        directory = self.run_directory
        with directory.acquire_lock() if context.is_main_process else nullcontext():
            checkpoint = self._load_checkpoint(directory.checkpoint_path, overwrite)
            teacher_checkpoint = self._load_checkpoint(directory.teacher_checkpoint_path, overwrite)
            if context.is_main_process:
                directory.remove_other_image_caches(self._job_key)
            self._log_start()
            batch_source = BatchSource(
                self._data, self._settings, self._initial.input_size, context, directory, self._job_key
            )
            if self._teacher is not None:
                self._teacher_history = self._prepare_teacher(self._teacher, batch_source, teacher_checkpoint)
            trainer = self._create_trainer()
            history = self._train_model(trainer, batch_source, checkpoint)
            shutil.rmtree(batch_source.cache_directory, ignore_errors=True)
            if not context.is_main_process:
                return None
            result = self._write_results(trainer, history)
            directory.remove_working_files()
            return result

    def _create_teacher(self) -> Teacher:
        student = self._initial.network
        if not isinstance(student, DistillableNetwork):
            raise AquaError(
                f"--distill needs the architecture tinier-fast or dwm-fast, not {self._initial.architecture}"
            )
        return Teacher(student, len(self._data.classes), self._initial.has_pretrained_backbone)

    def _create_trainer(self) -> Trainer:
        network = self._initial.network
        options = (self._settings, self._context, self._initial.has_pretrained_backbone)
        if self._teacher is None:
            return Trainer(network, *options)
        assert isinstance(network, DistillableNetwork)
        return DistillationTrainer(network, self._teacher, *options)

    def _create_schedule(self, is_teacher: bool) -> TrainingSchedule:
        input_size = self._initial.input_size
        return create_schedule(self._scaled_images, self._settings, input_size, self._context.world_size, is_teacher)

    def _load_checkpoint(self, path: Path, overwrite: bool) -> Checkpoint | None:
        """Return this job's checkpoint at `path` in every process. With `overwrite`, remove any other file there."""
        checkpoint = None
        if self._context.is_main_process:
            checkpoint = read_checkpoint(path, self._job_key, overwrite)
            if checkpoint is None:
                path.unlink(missing_ok=True)
        return self._context.broadcast_object(checkpoint)

    def _prepare_teacher(
        self, teacher: Teacher, batch_source: BatchSource, checkpoint: Checkpoint | None
    ) -> TrainingHistory:
        """Load this job's finished teacher, after training it if there is none, and return its history."""
        path = self.run_directory.teacher_path
        finished = read_checkpoint(path, self._job_key, overwrite=True) if self._context.is_main_process else None
        finished = self._context.broadcast_object(finished)
        if finished is None:
            finished = self._context.broadcast_object(self._train_teacher(teacher, batch_source, checkpoint))
        teacher.load_state_dict(finished.trainer_state)
        if self._context.is_main_process and not finished.history.scores:
            student_weights = {name: tensor.numpy() for name, tensor in self._initial.network.state_dict().items()}
            _add_scores(finished.history, self._validator.score_teacher(teacher, student_weights))
            write_checkpoint(path, self._job_key, finished)
        history = self._context.broadcast_object(finished.history)
        _log.info("the teacher '%s' has mAP50 %.1f", path, _get_best_map50(history))
        return history

    def _train_teacher(self, teacher: Teacher, batch_source: BatchSource, checkpoint: Checkpoint | None) -> Checkpoint:
        """Return the history and the averaged weights."""
        trainer = TeacherTrainer(teacher, self._settings, self._context)
        history = _resume_training(trainer, checkpoint, "the teacher ")
        schedule = self._create_schedule(is_teacher=True)
        for progress in train_between_checkpoints(trainer, schedule, history, self._context, batch_source):
            self._save_checkpoint(self.run_directory.teacher_checkpoint_path, trainer, history)
            _log.info("teacher: %s", _format_progress(progress, history))
        teacher.zero_grad()
        weights = {name: torch.from_numpy(weight).contiguous() for name, weight in trainer.export_weights().items()}
        return Checkpoint(history, weights)

    def _train_model(
        self, trainer: Trainer, batch_source: BatchSource, checkpoint: Checkpoint | None
    ) -> TrainingHistory:
        is_main_process = self._context.is_main_process
        history = _resume_training(trainer, checkpoint)
        if is_main_process and self._settings.distill and not history.scores:
            _add_scores(history, self._validator.score_sample(trainer.export_weights()))
        self._drop_outperformed_teacher(trainer, history)

        schedule = self._create_schedule(is_teacher=False)
        last_validation_seconds = history.seconds
        for progress in train_between_checkpoints(trainer, schedule, history, self._context, batch_source):
            if is_main_process and _is_validation_due(progress, history, last_validation_seconds):
                _add_scores(history, self._validator.score_sample(trainer.export_weights()))
                plot_curves(self.run_directory.path, history)
                last_validation_seconds = history.seconds
            self._save_checkpoint(self.run_directory.checkpoint_path, trainer, history)
            _log.info("%s", _format_progress(progress, history))
            self._drop_outperformed_teacher(trainer, history)
        return history

    def _drop_outperformed_teacher(self, trainer: Trainer, history: TrainingHistory) -> None:
        if self._teacher_history is None or not isinstance(trainer, DistillationTrainer) or not trainer.is_distilling:
            return
        teacher_map50 = _get_best_map50(self._teacher_history)
        student_map50 = self._context.broadcast_object(_get_best_map50(history))
        if teacher_map50 < max(_MIN_TEACHER_MAP50, student_map50 - _MAX_TEACHER_MAP50_DEFICIT):
            _log.warning(
                "the teacher is too weak (mAP50 %.1f, against the model's %.1f), so training continues on the labels "
                "alone; a larger budget gives a better teacher",
                teacher_map50,
                student_map50,
            )
            trainer.stop_distilling()

    def _save_checkpoint(self, path: Path, trainer: Trainer, history: TrainingHistory) -> None:
        if self._context.is_main_process:
            write_checkpoint(path, self._job_key, Checkpoint(history, trainer.get_state()))

    def _log_start(self) -> None:
        data = self._data
        _log.info(
            "training %s on %s, with %d training and %d validation images, for the classes: %s",
            self._initial.architecture,
            self._context.device,
            len(data.train_images),
            len(data.val_images),
            ", ".join(data.classes),
        )
        if data.has_other_sites:
            _log.info(
                "adding %d images of other sites and %d negatives; %d more negatives are held out",
                len(data.extra_images),
                len(data.train_negatives),
                len(data.val_negatives),
            )

    def _write_results(self, trainer: Trainer, history: TrainingHistory) -> ValidationResult:
        weights = trainer.export_weights()
        result = self._validator.validate_final_model(weights, self._output_path.name)
        _add_scores(history, result.scores)
        plot_curves(self.run_directory.path, history)
        classes = self._data.classes
        final_fields = {
            "confidence": result.thresholds.shared,
            "image_thresholds": dict(zip(classes, result.thresholds.image.tolist(), strict=True)),
            "video_thresholds": dict(zip(classes, result.thresholds.video.tolist(), strict=True)),
            "training": self._build_training_record(trainer, history, result),
            "appearance": fit_appearance_profiles(self._data.train_images, self._settings.surface),
        }
        write_model(self._output_path, self._model_info.model_copy(update=final_fields), weights)
        return result

    def _build_training_record(
        self, trainer: Trainer, history: TrainingHistory, result: ValidationResult
    ) -> dict[str, Any]:
        data = self._data
        teacher_seconds = 0 if self._teacher_history is None else self._teacher_history.seconds
        record = {
            "start": self._initial.provenance,
            "recipe": self._settings.model_dump(mode="json", exclude={"model"}),
            "data": self._dataset_fingerprint,
            "pictures": {"train": len(data.train_images), "val": len(data.val_images)},
            "detect_on": self._settings.detect_on,
            "steps": trainer.step_count,
            "epochs": round(history.epochs, 2),
            "minutes": round((teacher_seconds + history.seconds) / 60, 2),
            "device": self._context.device.type,
            "processes": self._context.world_size,
            "map50": round(result.scores.map50, 1),
            "map50_95": round(result.scores.map50_95, 1),
        }
        if data.extra_image_sets:
            extra_sets = zip(self._extra_fingerprints, data.extra_image_sets, strict=True)
            record["extra"] = [{"data": fingerprint, "train": len(images)} for fingerprint, images in extra_sets]
        if data.train_negatives:
            record["negatives"] = {
                "data": self._negative_fingerprint,
                "train": len(data.train_negatives),
                "val": result.negative_count,
                "fraction_with_box": round(result.false_alarm_fraction, 4),
            }
        if self._teacher_history is not None and isinstance(trainer, DistillationTrainer):
            record["teacher"] = {
                "backbone": DINOV2_REPOSITORY,
                "epochs": round(self._teacher_history.epochs, 2),
                "minutes": round(teacher_seconds / 60, 2),
                "map50": round(_get_best_map50(self._teacher_history), 1),
                "dropped": not trainer.is_distilling,
            }
        all_train_images = [*data.train_images, *data.extra_images, *data.train_negatives]
        return record | build_image_record(all_train_images, data.val_images)


def _resume_training(trainer: Trainer, checkpoint: Checkpoint | None, phase_text: str = "") -> TrainingHistory:
    """Load `checkpoint` into `trainer` and return its history, or return an empty history if there is none."""
    if checkpoint is None:
        return TrainingHistory()
    trainer.load_state(checkpoint.trainer_state)
    _log.info("resuming %sat step %d", phase_text, trainer.step_count)
    return checkpoint.history


def _add_scores(history: TrainingHistory, scores: Scores) -> None:
    history.scores.append((history.epochs, scores.map50, scores.map50_95))


def _get_best_map50(history: TrainingHistory) -> float:
    return max((map50 for _, map50, _ in history.scores), default=0)


def _is_validation_due(progress: float, history: TrainingHistory, last_validation_seconds: float) -> bool:
    validation_count = sum(epoch > 0 for epoch, _, _ in history.scores)
    has_interval_elapsed = history.seconds - last_validation_seconds > _MIN_VALIDATION_INTERVAL_SECONDS
    return has_interval_elapsed and (validation_count + 1) / _MAX_VALIDATION_COUNT <= progress < 1


def _format_progress(progress: float, history: TrainingHistory) -> str:
    epoch, loss = history.losses[-1]
    score_text = ""
    if history.scores:
        _, map50, _ = history.scores[-1]
        score_text = f", mAP50 {map50:.1f}"
    remaining_time = timedelta(seconds=round(history.seconds * max(0, 1 / progress - 1)))
    percent = min(100, int(100 * progress))
    return f"{percent:3d}%, epoch {epoch:.1f}, loss {loss:.2f}{score_text}, {remaining_time} left"
