import multiprocessing

import pytest

from aqua_perception.errors import AquaError
from aqua_perception.training.run_directory import RunDirectory


@pytest.fixture
def run_directory(tmp_path):
    return RunDirectory(tmp_path / "model.safetensors")


def test_acquire_lock_rejects_second_run(run_directory):
    with run_directory.acquire_lock(), pytest.raises(AquaError, match="another run is training"):
        run_directory.acquire_lock()


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_forked_worker_neither_releases_nor_retains_lock(run_directory):
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(2, timeout=60)

    def run_worker():
        barrier.wait()  # started
        barrier.wait()  # may exit

    worker = context.Process(target=run_worker)
    try:
        with run_directory.acquire_lock():
            worker.start()
            barrier.wait()
            with pytest.raises(AquaError, match="another run is training"):
                run_directory.acquire_lock()
        run_directory.acquire_lock().close()
    finally:
        barrier.wait()
        worker.join()
