"""Scenes, settings and a webhook server for the tests of a fixed camera."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from aqua_perception.core.frame import Frame
from aqua_perception.counting.counter import Counter
from aqua_perception.counting.settings import CounterSettings
from aqua_perception.pipeline.counting_pipeline import CountingPipeline
from aqua_perception.storage.recorder import CounterRecorder
from helpers.fixtures import make_detections

TRICKLE = "trickle"


def make_settings(**changes):
    return CounterSettings.validate_values(**{"fixed_camera": True, "alerts": {"fish": {"count": "each"}}, **changes})


def make_pipeline(**changes):
    return CountingPipeline(Counter(make_settings(**changes)))


def make_recorded_pipeline(settings, namespace=""):
    """Return a pipeline and its recorder."""
    counter = Counter(settings)
    recorder = CounterRecorder(counter, namespace)
    return CountingPipeline(counter, recorder), recorder


def make_fish_detections(*centers, side=40):
    return replace(make_detections(centers, side), classes=("dead_fish",))


ONE_FISH = make_fish_detections((100, 100))
NO_FISH = make_fish_detections()


def feed_frames(pipeline, get_detections, seconds, rate=5, start=0, get_image=None):
    """Feed `get_detections(time)` and `get_image(time)`, and return each transition as (time, rule, active)."""
    transitions = []
    for now in start + np.arange(round(seconds * rate)) / rate:

        def get_frame(now=now):
            return Frame(get_image(now)) if get_image else None

        result = pipeline.update(get_detections(now), now, now, get_frame=get_frame)
        transitions += [(round(now), alert.rule, alert.active) for alert in result.alerts]
    return transitions


def make_water_image(now, low=60, high=140):
    """Return a 640x360 image of noise between two grey levels, seeded by the time."""
    noise = np.random.default_rng(round(1000 * now)).integers(low, high, (36, 64, 3), np.uint8)
    return noise.repeat(10, 0).repeat(10, 1)


def wait_until(condition):
    """Wait for another thread. The timeout only ends a hang."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def serve_webhook(responses=()):
    """Serve a webhook on loopback, and yield its URL and the list of received events.

    It gives `responses` in turn, then 200. A `threading.Event` among them is waited for, without a reply, and
    `TRICKLE` sends a reply that never ends.
    """
    responses = list(responses)
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            response = responses.pop(0) if responses else 200
            posts.append({**body, "status": response, "path": self.path, "login": self.headers["Authorization"]})
            if isinstance(response, threading.Event):
                response.wait(60)
            elif response == TRICKLE:
                with suppress(OSError):
                    self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Padding: ")
                    for _ in range(1200):
                        self.wfile.write(b"x")
                        time.sleep(0.1)
            else:
                self.send_response(response)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", posts
        server.shutdown()
