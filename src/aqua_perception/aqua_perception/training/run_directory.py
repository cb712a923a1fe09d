"""The directory beside the output model that holds a run's working files and reports."""

import os
import shutil
from pathlib import Path
from typing import IO

from aqua_perception.datasets.file_index import RUN_DIRECTORY_SUFFIX, VAL_LABELS_FILE_NAME
from aqua_perception.utils.files import PARTIAL_PREFIX, lock_directory

_IMAGE_CACHE_PREFIX = "pictures-"  # interrupted runs have stored directories with this prefix


class RunDirectory:
    """The layout of `<model>.training/` for the model file `output_path`."""

    def __init__(self, output_path: Path) -> None:
        self.path = output_path.with_suffix(RUN_DIRECTORY_SUFFIX)
        self.checkpoint_path = self.path / "checkpoint.safetensors"
        self.teacher_checkpoint_path = self.path / "teacher-checkpoint.safetensors"
        self.teacher_path = self.path / "teacher.safetensors"
        self.latest_model_path = self.path / "latest.safetensors"
        self.val_labels_path = self.path / VAL_LABELS_FILE_NAME

    def acquire_lock(self) -> IO[str]:
        """Lock the directory until the returned file is closed. Raises `AquaError` if another run has locked it."""
        lock_file = lock_directory(self.path, f"another run is training in '{self.path}'")
        # Forked data loader workers would inherit the lock and hold it for seconds after this process is killed.
        os.register_at_fork(after_in_child=lock_file.close)
        return lock_file

    def get_image_cache_directory(self, job_key: str, rank: int, world_size: int) -> Path:
        """Return the directory of one process's cached training images."""
        return self.path / f"{_IMAGE_CACHE_PREFIX}{job_key}-{rank}-of-{world_size}"

    def get_cutout_cache_directory(self, job_key: str) -> Path:
        """Return the directory of the cached cut-outs, which is removed together with the cached images."""
        return self.path / f"{_IMAGE_CACHE_PREFIX}{job_key}-cutouts"

    def remove_other_image_caches(self, job_key: str) -> None:
        """Remove the cached images of every job except `job_key`."""
        for directory in self.path.glob(f"{_IMAGE_CACHE_PREFIX}*"):
            if job_key not in directory.name:
                shutil.rmtree(directory, ignore_errors=True)

    def remove_working_files(self) -> None:
        """Remove the cached images, the checkpoints and temporary files, leaving the reports and the teacher."""
        for directory in self.path.glob(f"{_IMAGE_CACHE_PREFIX}*"):
            shutil.rmtree(directory, ignore_errors=True)
        working_paths = (self.checkpoint_path, self.teacher_checkpoint_path, self.latest_model_path)
        for path in (*working_paths, *self.path.glob(f"{PARTIAL_PREFIX}*")):
            path.unlink(missing_ok=True)
