"""The thread that decodes a live video topic."""

import queue
import threading

import pytest

from aqua_perception.ros.topics.video_worker import VideoWorker
from aqua_perception.sensors.video_messages import VideoPacket
from helpers.sensor_messages import make_header
from helpers.video_messages import encode_packets

TIMEOUT_SECONDS = 60  # only guards against a hang


@pytest.fixture
def packets():
    return [VideoPacket(make_header("camera", index), "h264", data) for index, data in encode_packets()]


def test_lost_packet_is_reported_and_decoding_resumes(packets):
    frames = queue.Queue()
    errors = []
    worker = VideoWorker(frames.put, errors.append)
    for packet in packets[:4] + packets[5:12]:
        worker.submit_packet(packet)
    stamps = [frames.get(timeout=TIMEOUT_SECONDS).header.stamp.sec for _ in range(6)]
    worker.stop_thread()
    assert stamps == [0, 1, 2, 3, 10, 11]
    assert [str(error) for error in errors] == ["5 frames were not decoded: video packets are missing or corrupt"]


def test_backlog_is_dropped_and_reported(packets):
    frames = queue.Queue()
    errors = []
    resume_event = threading.Event()

    def receive_frame(frame):
        frames.put(frame)
        resume_event.wait(TIMEOUT_SECONDS)

    worker = VideoWorker(receive_frame, errors.append)
    worker.submit_packet(packets[0])
    frames.get(timeout=TIMEOUT_SECONDS)
    for packet in packets + packets[5:11]:
        worker.submit_packet(packet)
    resume_event.set()
    assert frames.get(timeout=TIMEOUT_SECONDS).header.stamp.sec == 10
    worker.stop_thread()
    assert "slower than the stream" in str(errors[0])
