"""The checkpoint from which an interrupted run resumes, and the key that identifies its job."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from aqua_perception.errors import AquaError
from aqua_perception.training.settings import TrainingSettings
from aqua_perception.utils.files import write_atomically

_FORMAT_VERSION = "1"
_JOB_KEY_LENGTH = 20  # hexadecimal digits
# Stored job keys include these settings even at their defaults. Never add to this set.
_ALWAYS_HASHED_SETTINGS = frozenset(
    {
        "model",
        "architecture",
        "epochs",
        "minutes",
        "size",
        "pictures",
        "balance",
        "mosaic",
        "freeze",
        "seabed",
        "batch",
        "learning_rate",
        "seed",
    }
)


@dataclass
class TrainingHistory:
    """The progress and measurements of a run. The field names are stored in checkpoints."""

    seconds: float = 0
    epochs: float = 0
    losses: list[tuple[float, float]] = field(default_factory=list)  # epoch, mean loss
    scores: list[tuple[float, float, float]] = field(default_factory=list)  # epoch, mAP50, mAP50-95


@dataclass(frozen=True)
class Checkpoint:
    """The state of an unfinished run."""

    history: TrainingHistory
    trainer_state: dict[str, Tensor]  # see `Trainer.get_state`


def compute_job_key(dataset_fingerprint: str, settings: TrainingSettings) -> str:
    """Return the digest of a run's data and settings. A checkpoint resumes only under the same key.

    A setting outside `_ALWAYS_HASHED_SETTINGS` is hashed only if it differs from its default. Adding a setting
    therefore leaves the keys of stored checkpoints valid.
    """
    hashed_names = _ALWAYS_HASHED_SETTINGS.union(settings.model_dump(exclude_defaults=True))
    settings_json = settings.model_dump_json(include=set(hashed_names))
    return hashlib.sha256((dataset_fingerprint + settings_json).encode()).hexdigest()[:_JOB_KEY_LENGTH]


def write_checkpoint(path: Path, job_key: str, checkpoint: Checkpoint) -> None:
    """Write a checkpoint atomically."""
    metadata = {"format": _FORMAT_VERSION, "job": job_key, "history": json.dumps(asdict(checkpoint.history))}
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(checkpoint.trainer_state, metadata))


def read_checkpoint(path: Path, job_key: str, overwrite: bool) -> Checkpoint | None:
    """Return the checkpoint at `path`, or `None` if the run starts from scratch.

    Raises:
        AquaError: If the file is corrupt or belongs to another job, unless `overwrite` is true.
    """
    if not path.exists():
        return None
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") == _FORMAT_VERSION and metadata.get("job") == job_key:
                trainer_state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
                return Checkpoint(TrainingHistory(**json.loads(metadata["history"])), trainer_state)
        message = (
            f"'{path}' belongs to an unfinished run with other data or options; "
            "repeat that command to resume it, or add --overwrite to start from scratch"
        )
    except SafetensorError:
        message = f"'{path}' is corrupt; add --overwrite to start from scratch"
    if not overwrite:
        raise AquaError(message)
    return None
