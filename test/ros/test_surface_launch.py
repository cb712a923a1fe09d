"""`surface.launch.py`, run with `ros2 launch` and observed over DDS."""

import itertools
import json
import signal
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
from aqua_perception_msgs.msg import Alert, Counts
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image

from aqua_perception.ros.conversions.images import build_image_message
from aqua_perception.simulation.pond.pond import Pond
from helpers.fixed_camera import serve_webhook
from helpers.fixtures import write_clip, write_file
from helpers.ros_client import TRANSIENT_LOCAL_QOS, make_header, sum_totals


@pytest.fixture(autouse=True)
def state_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    return tmp_path / "aqua_perception"


def write_counter_params(directory, **parameters):
    return write_file(directory / "params.yaml", json.dumps({"/**/counter": {"ros__parameters": parameters}}))


def list_active_rules(alerts):
    is_active_by_rule = {alert.rule: alert.active for alert in alerts}
    return sorted(rule for rule, is_active in is_active_by_rule.items() if is_active)


def test_pond_demo_alerts_and_keeps_separate_state_next_to_the_seabed_demo(ros_client, tmp_path, state_directory):
    seabed_namespace = f"/{ros_client.name}/seabed"
    with serve_webhook(responses=[400]) as (url, posts):
        rules = {"mass\x1bkill": {"threshold": 100}}
        params_path = write_counter_params(tmp_path, dwell=7, webhook=f"{url}/t0ken", alerts=rules)
        launch = ros_client.start_launch("surface", source="demo", params_file=params_path)
        seabed_launch = ros_client.start_launch(source="demo", namespace=seabed_namespace)
        alerts = ros_client.collect_messages("alerts", Alert, TRANSIENT_LOCAL_QOS)
        counts = ros_client.collect_messages("counts", Counts)
        seabed_counts = ros_client.collect_messages(f"{seabed_namespace}/counts", Counts)
        ros_client.wait_until(lambda: "dead_fish/1" in list_active_rules(alerts))
        ros_client.wait_until(lambda: any(post["rule"] == "dead_fish/1" for post in posts))
        ros_client.wait_until(lambda: seabed_counts and sum_totals(seabed_counts[-1]) > 0)
    assert [entry.class_id for entry in counts[-1].classes] == ["dead_fish"]
    assert ros_client.get_parameter("counter", "webhook") == url
    assert "t0ken" not in launch.output
    assert r"alert rules: mass\x1bkill, dead_fish" in launch.output
    ros_client.wait_until(lambda: "1 undelivered events are in" in launch.output)
    assert json.loads(next(state_directory.rglob("undelivered.jsonl")).read_text())["event"] == posts[0]["event"]
    assert [path.name for path in state_directory.iterdir()] == ["played-demo-pond"]
    ros_client.wait_until(lambda: f"will be saved in '{state_directory}/played-demo/" in seabed_launch.output)
    assert list(state_directory.rglob("*dead_fish_1.jpg"))


@pytest.mark.parametrize(
    ("composed", "signal_number"), [("true", signal.SIGKILL), ("false", signal.SIGINT)], ids=["composed", "separate"]
)
def test_dead_fish_alert_persists_across_a_new_resolution_and_a_dark_camera(
    ros_client, tmp_path, composed, signal_number
):
    ponds = {"No. 1": [[0, 80], [960, 80], [960, 540], [0, 540]]}
    params_path = write_counter_params(tmp_path, ponds=ponds, stale_after=60)
    launch = ros_client.start_launch("surface", params_file=params_path, composed=composed)
    camera = ros_client.create_publisher(ros_client.image_topic, Image)
    alerts = ros_client.collect_messages("alerts", Alert, TRANSIENT_LOCAL_QOS)
    counts = ros_client.collect_messages("counts", Counts)
    pond = Pond()
    stamps = itertools.count(1)

    def publish_pond_frame(size=(960, 540)):
        stamp = next(stamps)
        image = cv2.resize(pond.render_frame(20 + stamp % 10 / 10), size)
        camera.publish(build_image_message(make_header(stamp), image))

    def publish_black_frame():
        camera.publish(build_image_message(make_header(next(stamps)), np.zeros((540, 960, 3), np.uint8)))

    ros_client.wait_until(lambda: alerts, publish_pond_frame)
    assert (alerts[0].rule, alerts[0].class_id, alerts[0].count) == ("dead_fish/1", "dead_fish", 1)
    assert "in No. 1" in alerts[0].message
    assert ros_client.get_parameter("counter", "ponds.No. 1")[:4] == [0, 80, 960, 80]
    launch.send_signal_to_group(signal_number)
    ros_client.wait_until(lambda: launch.has_exited)

    counts.clear()
    ros_client.start_launch("surface", params_file=params_path, composed=composed)
    new_alerts = ros_client.collect_messages("alerts", Alert, TRANSIENT_LOCAL_QOS)
    ros_client.wait_until(
        lambda: new_alerts and sum(not message.stale for message in counts) > 20,
        lambda: publish_pond_frame(size=(1280, 720)),
    )
    assert list_active_rules(new_alerts) == ["dead_fish/1"]
    assert (counts[-1].classes[0].visible, counts[-1].classes[0].total) == (1, 1)

    dark_frame_count = 35  # one per second of stream time, so longer than clear_after
    ros_client.wait_until(
        lambda: sum(message.stale for message in counts[-dark_frame_count:]) == dark_frame_count, publish_black_frame
    )
    assert list_active_rules(new_alerts) == ["camera_dark", "dead_fish/1"]


@pytest.mark.parametrize("composed", ["true", "false"])
def test_recording_on_a_web_server_does_not_use_the_live_state(ros_client, tmp_path, state_directory, composed):
    write_clip(tmp_path / "pond.mkv", [Pond().render_frame(20)] * 3)
    diagnostics = ros_client.collect_messages("/diagnostics", DiagnosticArray)

    def list_positions_values():
        statuses = [status for message in diagnostics for status in message.status if ros_client.name in status.name]
        return [entry.value for status in statuses for entry in status.values if entry.key == "positions"]

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        source = f"http://127.0.0.1:{server.server_port}/pond.mkv"
        launch = ros_client.start_launch("surface", source=source, composed=composed)
        ros_client.wait_until(lambda: "frames were played" in launch.output and list_positions_values())
        server.shutdown()
    assert [path.name for path in state_directory.iterdir()] == ["played-url"]
    assert set(list_positions_values()) == {"off"}
