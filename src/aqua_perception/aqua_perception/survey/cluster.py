"""Processes recordings on a Ray cluster, whose machines see the inputs and the output under the same paths."""

import logging
import os
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from aqua_perception.detection.detector import Detector
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.errors import AquaError, get_first_line
from aqua_perception.survey.processing import RecordingJob, process_recording
from aqua_perception.survey.recording import Recording
from aqua_perception.survey.results import RecordingResult, write_result
from aqua_perception.survey.settings import SurveySettings

_GPU_FRACTION_PER_TASK = 0.25  # decoding is the bottleneck, so one recording cannot saturate a GPU
_MAX_RETRIES = 3


def run_on_ray(
    address: str, jobs: Sequence[RecordingJob], settings: SurveySettings, classes: tuple[str, ...]
) -> Iterator[Recording]:
    """Run one task for each job, and yield each recording once its result is written, in order of completion.

    A task whose worker dies resumes on another worker. If a task fails, its recording gets a result with the error.

    Args:
        address: `auto` or `host:port`.
        jobs: The recordings to process.
        settings: Its `model` must be a bundled model's name or an absolute path.
        classes: The model's class names, for the result of a failed task.

    Raises:
        AquaError: If the connection to the cluster fails.
    """
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise AquaError(f"cannot connect to the Ray cluster at '{address}': {get_first_line(error)}") from error
    try:
        queued_jobs = deque(jobs)
        running_tasks = {}

        def submit_job(remote_function: Any) -> None:
            if queued_jobs:
                job = queued_jobs.popleft()
                running_tasks[remote_function.remote(job, settings)] = (job, remote_function)

        for gpu_fraction, slot_count in count_task_slots(ray.nodes(), settings.device, len(jobs)).items():
            # Ray's default with a GPU is max_calls=1, which starts a process and loads the model for each recording.
            make_remote = ray.remote(num_cpus=1, num_gpus=gpu_fraction, max_calls=0, max_retries=_MAX_RETRIES)
            remote_function = make_remote(_process_on_worker)
            for _ in range(slot_count):
                submit_job(remote_function)
        while running_tasks:
            finished_tasks, _ = ray.wait(list(running_tasks), num_returns=1)
            task = finished_tasks[0]
            job, remote_function = running_tasks.pop(task)
            submit_job(remote_function)
            try:
                ray.get(task)
            except ray.exceptions.RayError as error:
                _write_failed_result(job, classes, getattr(error, "cause", None) or error)
            yield job.recording
    finally:
        ray.shutdown()


def count_task_slots(nodes: Sequence[dict[str, Any]], device: str, job_count: int) -> dict[float, int]:
    """Return how many tasks to keep submitted for each GPU fraction, GPU tasks first.

    A task's resources are fixed at submission. A cluster with both GPU and CPU-only machines therefore gets as many
    tasks of each kind as it can run. Any other gets all tasks at once, so that an autoscaler sees the demand.

    Args:
        nodes: The result of `ray.nodes()`.
        device: The detector's device. Only `auto` uses both kinds of machine.
        job_count: The number of recordings.
    """
    gpu_slot_count = 0
    cpu_slot_count = 0
    for resources in (node["Resources"] for node in nodes if node["Alive"]):
        core_count = int(resources.get("CPU", 0))
        if resources.get("GPU"):
            gpu_slot_count += min(core_count, int(resources["GPU"] / _GPU_FRACTION_PER_TASK))
        else:
            cpu_slot_count += core_count
    if device == "cpu" or gpu_slot_count == 0:
        return {0: job_count}
    if device != "auto" or cpu_slot_count == 0:
        return {_GPU_FRACTION_PER_TASK: job_count}
    return {_GPU_FRACTION_PER_TASK: gpu_slot_count, 0: cpu_slot_count}


def _write_failed_result(job: RecordingJob, classes: tuple[str, ...], error: BaseException) -> None:
    result = RecordingResult(
        name=job.recording.name,
        recording_type=job.recording.type,
        classes=classes,
        errors=[f"the Ray worker failed: {get_first_line(error)}"],
    )
    write_result(job.work_directory, result)


def _process_on_worker(job: RecordingJob, settings: SurveySettings) -> None:
    if not job.work_directory.is_dir():
        raise AquaError("it cannot access the output directory, which must be on storage that the cluster shares")
    detector_settings = settings.get_detector_settings(thread_count=1)
    process_recording(job, settings, _load_detector(detector_settings.model_dump_json(by_alias=True)))


@cache
def _load_detector(settings_json: str) -> Detector:
    """Load a detector once for each worker process. The settings are JSON because the cache key must be hashable."""
    return Detector(DetectorSettings.model_validate_json(settings_json))
