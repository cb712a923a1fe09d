import json
import os

import pytest

from aqua_perception.counting.alerts import create_built_in_alert
from aqua_perception.counting.counter import Counter
from aqua_perception.errors import AquaError
from aqua_perception.ros.launching import launch_directory
from aqua_perception.storage.paths import get_camera_directory
from aqua_perception.storage.recorder import CounterRecorder
from helpers.fixed_camera import serve_webhook, wait_until
from helpers.moving_camera import ONE_ANIMAL, count_frames


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setattr(launch_directory, "SHARED_MEMORY_DIRECTORY", tmp_path)
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "home"))
    directory = launch_directory.create_launch_directory()
    directory.write_manifest({"0": tmp_path / "results"})
    return directory


def record_one_animal(directory):
    counter = Counter()
    recorder = CounterRecorder(counter, restart_directory=directory.path / "0")
    count_frames([ONE_ANIMAL] * 5, counter=counter)
    recorder.flush()
    return recorder


def read_totals(recovered_directory):
    return json.loads((recovered_directory / "state.json").read_text())["totals"]


def test_last_process_to_release_the_directory_removes_it(directory):
    node_lock = launch_directory.LaunchDirectory(directory.path)
    directory.release()
    launch_directory.remove_abandoned_directories()
    assert directory.path.exists()
    node_lock.release()
    assert not directory.path.exists()


def test_exported_results_are_not_recovered(directory):
    record_one_animal(directory).close()
    assert directory.release() == []


def test_results_are_recovered_after_a_failed_export(directory, tmp_path):
    recorder = record_one_animal(directory)
    (tmp_path / "home").touch()
    with pytest.raises(AquaError, match="the totals are: holothurian 1"):
        recorder.close()
    (path,) = directory.release()
    assert read_totals(path)["holothurian"] == 1


def test_results_of_a_killed_launch_are_recovered_by_the_next(directory):
    record_one_animal(directory)
    os.close(directory._descriptor)  # as the kernel does
    (path,) = launch_directory.remove_abandoned_directories()
    assert read_totals(path)["holothurian"] == 1
    assert not directory.path.exists()


def test_queued_events_of_a_killed_launch_are_posted_by_the_next(directory):
    directory.write_manifest({"0": get_camera_directory("", "")})
    with serve_webhook(responses=[500] * 100) as (url, failed_posts):
        recorder = CounterRecorder(Counter(webhook=url), restart_directory=directory.path / "0")
        recorder.record_alerts([create_built_in_alert("stale", True, "no detections")], lambda: None)
        wait_until(lambda: failed_posts)
        recorder._outbox._webhook.stop()  # as the end of the process does
    directory.release()
    with serve_webhook() as (url, posts):
        recorder = CounterRecorder(Counter(webhook=url))
        wait_until(lambda: posts)
        recorder.close()
    assert [post["event"] for post in posts] == [failed_posts[0]["event"]]


def test_run_without_a_state_folder_does_not_post_the_backlog_of_one_with_it(directory):
    with serve_webhook(responses=[400]) as (url, posts):
        for post_count, state_folder in enumerate(("aqua_perception", ""), 1):
            recorder = CounterRecorder(Counter(webhook=url, state_folder=state_folder))
            recorder.record_alerts([create_built_in_alert("stale", True, f"run {post_count}")], lambda: None)
            wait_until(lambda post_count=post_count: len(posts) >= post_count)
            wait_until(lambda recorder=recorder: recorder.save_changes() or not recorder._saved_state.undelivered)
            recorder.close()
    assert [post["message"] for post in posts] == ["run 1", "run 2"]
