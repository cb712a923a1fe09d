import csv
import json
import logging

import cv2
import numpy as np
import pytest

from aqua_perception.counting.settings import CounterSettings
from aqua_perception.errors import AquaError
from aqua_perception.storage import alert_log
from helpers.fixed_camera import (
    NO_FISH,
    ONE_FISH,
    feed_frames,
    make_fish_detections,
    make_recorded_pipeline,
    make_settings,
    make_water_image,
)
from helpers.moving_camera import ONE_ANIMAL, count_frames, simulate_pass

STATE_JSON = """{"format": 1, "saved_at": 1799000000.5, "totals": {"dead_fish": 7},
"alerts": [{"rule": "fish/7", "class_id": "dead_fish", "severity": "warning", "active": true, "count": 1,
  "message": "dead_fish 7 in north, at (100, 100); see /home/farm/snapshots/7.jpg", "pond": "north",
  "box": [80, 80, 120, 120], "snapshot": "/home/farm/snapshots/7.jpg"}],
"held": [{"id": 7, "class_id": "dead_fish", "box": [80, 80, 120, 120]}], "next_id": 8, "undelivered": []}"""


def open_pond(directory, **changes):
    return make_recorded_pipeline(make_settings(state_folder=str(directory), **changes))


def read_events(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_alert_is_logged_with_a_snapshot_that_marks_the_fish(tmp_path):
    settings = make_settings(ponds={"<b>": [0, 0, 600, 0, 0, 600]}, state_folder=str(tmp_path))
    pipeline, _ = make_recorded_pipeline(settings, "/farm")
    feed_frames(pipeline, lambda now: ONE_FISH if now < 20 else NO_FISH, 55, 2, get_image=make_water_image)
    raised, cleared = read_events(tmp_path / "farm" / "alerts.jsonl")
    assert (raised["camera"], raised["pond"], raised["box"]) == ("/farm", "<b>", [80, 80, 120, 120])
    assert "<b>" not in raised["text"]
    assert (cleared["rule"], cleared["active"], cleared["message"]) == ("fish/1", False, "dead_fish 1 is gone")
    is_drawn = cv2.absdiff(cv2.imread(raised["snapshot"]), make_water_image(15)).max(2) > 40
    assert is_drawn[80:120, 76].mean() > 0.8
    assert not is_drawn[85:115, 85:115].any()


def test_alert_message_names_its_snapshot_by_a_relative_path(tmp_path):
    pipeline, _ = open_pond(tmp_path)
    feed_frames(pipeline, lambda now: ONE_FISH, 16, 2, get_image=make_water_image)
    relative_path = pipeline.active_alerts["fish/1"].message.rpartition("; see ")[2]
    assert relative_path.startswith("snapshots/")
    assert (tmp_path / relative_path).is_file()


def test_totals_and_alerts_survive_a_crash_without_repeats(tmp_path):
    crashed, recorder = open_pond(tmp_path)
    feed_frames(crashed, lambda now: make_fish_detections((100, 100), (400, 100)), 16)
    recorder._store.close()  # a crash only releases the lock
    restarted, _ = open_pond(tmp_path)
    assert dict(restarted.active_alerts) == dict(crashed.active_alerts)
    transitions = feed_frames(restarted, lambda now: make_fish_detections((110, 100), (400, 300)), 40)
    assert [transition[1:] for transition in transitions] == [("fish/3", True), ("fish/2", False)]
    assert restarted.counter.counts["dead_fish"] == (2, 3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("center", "expected_total"), [((160, 130), 7), ((500, 300), 8)])
def test_saved_fish_is_reidentified_only_nearby(tmp_path, encoding, center, expected_total):
    (tmp_path / "state.json").write_text(STATE_JSON.replace("1799000000", "1700000000"), encoding)
    pipeline, _ = open_pond(tmp_path)
    assert pipeline.active_alerts["fish/7"].message == "dead_fish 7 in north, at (100, 100); see snapshots/7.jpg"
    feed_frames(pipeline, lambda now: make_fish_detections(center), 60)
    assert pipeline.counter.counts["dead_fish"] == (1, expected_total)


def test_alert_of_a_removed_rule_is_cleared(tmp_path):
    pipeline, recorder = open_pond(tmp_path, alerts={"removed": {"threshold": 1}, "retained": {"threshold": 1}})
    feed_frames(pipeline, lambda now: ONE_FISH, 20)
    recorder.close()
    pipeline, _ = open_pond(tmp_path, alerts={"retained": {"threshold": 1}})
    assert feed_frames(pipeline, lambda now: ONE_FISH, 20) == [(0, "removed", False)]


@pytest.mark.parametrize(
    "content", ["", STATE_JSON[:90], '{"totals": {"a": -1}}', "[" * 5000, '{"Totals": {"a": 1}}'], ids=range(5)
)
def test_corrupt_state_is_renamed_and_counting_continues(tmp_path, caplog, content):
    (tmp_path / "state.json").write_text(content)
    pipeline, _ = open_pond(tmp_path)
    assert len(feed_frames(pipeline, lambda now: ONE_FISH, 16)) == 1
    assert [path.read_text() for path in tmp_path.glob("state-damaged-*")] == [content]
    assert "corrupt" in caplog.text


def test_locked_directory_is_rejected(tmp_path):
    _, recorder = open_pond(tmp_path)
    with pytest.raises(AquaError, match="another counter"):
        open_pond(tmp_path)
    recorder.close()


def test_state_folder_that_is_a_file_is_rejected(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(AquaError, match="cannot store state"):
        open_pond(tmp_path / "file")


def test_state_of_a_later_format_is_rejected_and_unchanged(tmp_path):
    content = STATE_JSON.replace('"format": 1', '"format": 2')
    (tmp_path / "state.json").write_text(content)
    with pytest.raises(AquaError, match="later release"):
        open_pond(tmp_path)
    assert (tmp_path / "state.json").read_text() == content


def test_failed_writes_lose_no_alert_and_are_retried(tmp_path):
    pipeline, recorder = open_pond(tmp_path)
    (tmp_path / "snapshots").touch()
    for name in ("alerts.jsonl", "state.json"):
        (tmp_path / name).mkdir()
    assert feed_frames(pipeline, lambda now: ONE_FISH, 16, 2, get_image=make_water_image) == [(15, "fish/1", True)]
    assert len(recorder.get_warnings()) == 3
    for name in ("alerts.jsonl", "state.json"):
        (tmp_path / name).rmdir()
    recorder.save_changes()
    assert json.loads((tmp_path / "state.json").read_text())["totals"] == {"dead_fish": 1}
    assert [event["rule"] for event in read_events(tmp_path / "alerts.jsonl")] == ["fish/1"]


def test_truncated_log_line_does_not_corrupt_the_next(tmp_path):
    (tmp_path / "alerts.jsonl").write_text('{"trunc')
    feed_frames(open_pond(tmp_path)[0], lambda now: ONE_FISH, 16)
    assert json.loads((tmp_path / "alerts.jsonl").read_text().splitlines()[1])["rule"] == "fish/1"


def test_log_rotation_bounds_each_file_and_loses_no_event(tmp_path, monkeypatch):
    monkeypatch.setattr(alert_log, "MAX_LOG_BYTES", 2000)
    pipeline, _ = open_pond(tmp_path, dwell=1, clear_after=1)
    transitions = feed_frames(pipeline, lambda now: ONE_FISH if now % 5 < 2 else NO_FISH, 60, 2)
    paths = list(tmp_path.glob("alerts*.jsonl"))
    assert len(paths) > 2
    assert max(path.stat().st_size for path in paths) <= 2000
    assert sum(len(read_events(path)) for path in paths) == len(transitions) == 24
    assert read_events(tmp_path / "alerts.jsonl")[-1]["rule"] == "fish/12"


def test_old_snapshots_are_deleted_with_a_log_line(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(alert_log, "MAX_SNAPSHOT_BYTES", 3 * len(cv2.imencode(".jpg", make_water_image(0))[1]))
    user_file = tmp_path / "snapshots" / "0-not-a-snapshot.jpg"
    user_file.parent.mkdir()
    user_file.touch()
    pipeline, _ = open_pond(tmp_path, dwell=1, clear_after=1)
    feed_frames(pipeline, lambda now: ONE_FISH if now % 5 < 2 else NO_FISH, 60, 2, get_image=make_water_image)
    snapshot_count = len(list(user_file.parent.iterdir())) - 1
    assert user_file.exists()
    assert 1 <= snapshot_count <= 3
    assert caplog.text.count("deleted '") == 12 - snapshot_count


def test_run_without_state_folder_exports_its_results_and_the_next_starts_from_zero(caplog):
    caplog.set_level(logging.INFO)
    pipeline, recorder = make_recorded_pipeline(CounterSettings(), "/rov")
    simulate_pass(pipeline.counter, np.arange(0, 3, 0.1), [(1, 0), (2, 0.5)], class_id=2)
    recorder.close()
    (map_path,) = recorder.directory.glob("maps/*.csv")
    (totals_path,) = recorder.directory.glob("totals/*.csv")
    assert len(map_path.read_text().splitlines()) == 3
    assert {"class": "scallop", "total": "2"} in csv.DictReader(totals_path.read_text().splitlines())
    assert str(totals_path) in caplog.text
    assert make_recorded_pipeline(CounterSettings(), "/rov")[0].counter.total == 0


def test_export_without_a_map_writes_the_totals():
    pipeline, recorder = make_recorded_pipeline(CounterSettings())
    count_frames([ONE_ANIMAL] * 5, counter=pipeline.counter)
    (path,) = recorder.export_results()
    assert "holothurian,1" in path.read_text()
