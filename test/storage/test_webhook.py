import json
import threading

import pytest

from aqua_perception.errors import AquaError
from aqua_perception.storage import outbox, webhook
from helpers.fixed_camera import (
    NO_FISH,
    ONE_FISH,
    TRICKLE,
    feed_frames,
    make_fish_detections,
    make_recorded_pipeline,
    make_settings,
    make_water_image,
    serve_webhook,
    wait_until,
)

UNAVAILABLE = [503] * 10_000


def deliver_saved_events(state_folder, expected_count):
    """Start a counter with a working webhook, and return the rules of the events that it posts."""
    with serve_webhook() as (url, posts):
        _, recorder = make_recorded_pipeline(make_settings(webhook=url, state_folder=state_folder))
        wait_until(lambda: len(posts) >= expected_count)
        recorder.close()
    return [post["rule"] for post in posts]


def test_events_are_retried_in_order_without_logging_secrets(caplog):
    with serve_webhook([500, 302, 404, 200, 400]) as (url, posts):
        sender = webhook.Webhook(url.replace("//", "//me:s3cret@") + "/t0ken")
        sender.send_events({"event": name} for name in "abc")
        wait_until(lambda: sender.get_undelivered_events() == [{"event": "b"}])
    assert [(post["event"], post["status"]) for post in posts][2:] == [("a", 404), ("a", 200), ("b", 400), ("c", 200)]
    assert {(post["path"], post["login"]) for post in posts} == {("/t0ken", "Basic bWU6czNjcmV0")}
    assert f"{url} fails: status 500" in caplog.text
    assert "s3cret" not in caplog.text
    assert "t0ken" not in caplog.text


@pytest.mark.parametrize("response", [threading.Event(), TRICKLE], ids=["no reply", "endless reply"])
def test_slow_server_blocks_no_frame_and_is_retried(monkeypatch, caplog, response):
    monkeypatch.setattr(webhook, "_TIMEOUT_SECONDS", 1)
    with serve_webhook([response]) as (url, posts):
        pipeline, _ = make_recorded_pipeline(make_settings(webhook=url))
        assert len(feed_frames(pipeline, lambda now: ONE_FISH if now < 20 else NO_FISH, 55, 2)) == 2
        wait_until(lambda: len(posts) == 3)
    assert [post["active"] for post in posts] == [True, True, False]
    assert posts[0]["event"] == posts[1]["event"]
    assert "fails" in caplog.text


def test_posted_event_contains_no_local_path(tmp_path):
    with serve_webhook() as (url, posts):
        pipeline, _ = make_recorded_pipeline(make_settings(webhook=url, state_folder=str(tmp_path)))
        feed_frames(pipeline, lambda now: ONE_FISH, 16, 2, get_image=make_water_image)
        wait_until(lambda: posts)
    assert tmp_path.name not in json.dumps(posts)
    assert (tmp_path / posts[0]["snapshot"]).is_file()


@pytest.mark.parametrize("state_folder", ["pond", ""])
@pytest.mark.parametrize("responses", [UNAVAILABLE, [400]], ids=["unavailable", "rejected"])
def test_undelivered_event_survives_a_start_without_webhook_and_is_posted_once(state_folder, responses):
    with serve_webhook(responses) as (url, _):
        pipeline, recorder = make_recorded_pipeline(make_settings(webhook=url, state_folder=state_folder))
        feed_frames(pipeline, lambda now: ONE_FISH, 16)
        wait_until(recorder.get_warnings)
        recorder.save_changes()
        recorder.close()

    _, recorder = make_recorded_pipeline(make_settings(state_folder=state_folder))
    assert "1 undelivered events" in recorder.get_warnings()[0]
    recorder.close()

    assert deliver_saved_events(state_folder, 1) == ["fish/1"]
    assert make_recorded_pipeline(make_settings(state_folder=state_folder))[1].get_warnings() == []


def test_events_beyond_the_queue_limit_are_stored_and_reported(monkeypatch):
    for module in (webhook, outbox):
        monkeypatch.setattr(module, "MAX_QUEUED_EVENTS", 3)
    five_fish = make_fish_detections(*[(100 * index, 100) for index in range(1, 6)])
    with serve_webhook(UNAVAILABLE) as (url, _):
        pipeline, recorder = make_recorded_pipeline(make_settings(webhook=url, state_folder="pond"))
        feed_frames(pipeline, lambda now: five_fish, 16)
        assert "2 undelivered events" in recorder.get_warnings()[-1]
        recorder.close()
    assert deliver_saved_events("pond", 3) == ["fish/3", "fish/4", "fish/5"]
    assert deliver_saved_events("pond", 2) == ["fish/1", "fish/2"]


@pytest.mark.parametrize("url", ["farm.invalid/hook", "ftp://farm.invalid", "http://", "http://a:b:c", "http://a/b c"])
def test_invalid_url_is_rejected(url):
    with pytest.raises(AquaError, match="'webhook' must be"):
        webhook.redact_webhook_url(url)
