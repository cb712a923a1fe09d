"""A survey on a real, local Ray cluster with two workers."""

import subprocess
import time

import psutil
import pytest

from aqua_perception.survey.cluster import count_task_slots
from aqua_perception.survey.run import survey
from helpers.fixtures import AQUA, read_survey_files, write_clip, write_file


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    # With these, Ray binds only the loopback address, sends no usage statistics and queries no cloud metadata.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    bootstrap_config_path = write_file(tmp_path / "home" / "ray_bootstrap_config.yaml", "{}")
    monkeypatch.setenv("HOME", str(bootstrap_config_path.parent))

    cluster = pytest.importorskip("ray.cluster_utils", reason="needs the extra 'ray'").Cluster()
    node_options = {"object_store_memory": 80 * 2**20}
    cluster.add_node(num_cpus=0, num_gpus=0, include_dashboard=False, **node_options)
    for gpu_count in (1, 0):  # a logical resource, which needs no real GPU
        cluster.add_node(num_cpus=1, num_gpus=gpu_count, **node_options)
    yield cluster
    cluster.shutdown()


def find_worker_process(path_fragment):
    """Return the Ray worker, among this process's descendants, that has a matching file open."""
    for process in psutil.Process().children(recursive=True):
        if process.name().startswith("ray::") and any(path_fragment in file.path for file in process.open_files()):
            return process
    pytest.fail(f"no Ray worker has a file open whose path contains '{path_fragment}'")


CPU_NODE = {"Alive": True, "Resources": {"CPU": 8.0}}
GPU_NODE = {"Alive": True, "Resources": {"CPU": 16.0, "GPU": 1.0}}


@pytest.mark.parametrize(
    ("nodes", "device", "expected"),
    [
        ([], "auto", {0: 100}),
        ([CPU_NODE], "auto", {0: 100}),
        ([GPU_NODE], "auto", {0.25: 100}),
        ([CPU_NODE, CPU_NODE, GPU_NODE], "auto", {0.25: 4, 0: 16}),
        ([CPU_NODE, GPU_NODE], "cuda", {0.25: 100}),
        ([CPU_NODE, GPU_NODE], "cpu", {0: 100}),
        ([CPU_NODE, GPU_NODE | {"Alive": False}], "auto", {0: 100}),
    ],
)
def test_task_slots_cover_every_suitable_machine(nodes, device, expected):
    assert count_task_slots(nodes, device, job_count=100) == expected


def test_cluster_survey_equals_a_local_one_despite_a_killed_worker(cluster, bag, dive_images, detector, tmp_path):
    long_video_path = write_clip(tmp_path / "long.mp4", dive_images[:30] * 6)
    inputs = [bag, long_video_path, write_file(tmp_path / "invalid.mp4", "not a video")]
    output_directory = tmp_path / "cluster"

    with subprocess.Popen((*AQUA, "survey", *inputs, "--output", output_directory, "--ray", cluster.address)) as driver:
        while driver.poll() is None:
            if any(path.stat().st_size for path in output_directory.glob(".survey/long-*/boxes.jsonl")):
                break
            time.sleep(0.01)
        find_worker_process("/long-").kill()

    assert driver.returncode == 1  # because of invalid.mp4
    assert survey(inputs, tmp_path / "local")["frames"] == 230
    assert read_survey_files(output_directory) == read_survey_files(tmp_path / "local")
