import random
from pathlib import Path

import pytest

from aqua_perception.media.uri import is_live_source, is_sdp_file, parse_local_path, redact_source


@pytest.mark.parametrize("source", ["rtsp://camera", "/dev/video0", "0", "rov.SDP"])
def test_is_live_source_is_true_for_devices_and_streams(source):
    assert is_live_source(source)


@pytest.mark.parametrize("source", ["dive.mp4", "demo", "/dev/shm", "file:///data/dive.mp4"])
def test_is_live_source_is_false_for_files_directories_and_demos(source):
    assert not is_live_source(source)


def test_is_sdp_file_is_false_for_url():
    assert is_sdp_file("rov.sdp")
    assert not is_sdp_file("rtsp://camera/play1.sdp")


def test_parse_local_path_decodes_file_url():
    assert parse_local_path("file:///data/dive%201.mp4") == Path("/data/dive 1.mp4")
    assert parse_local_path("dive%201.mp4") == Path("dive%201.mp4")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("rtsp://admin:p@ss@camera/main?token=1", "rtsp://camera"),
        ("rtsp://10.0.0.2:554/user=admin_password=secret_channel=1", "rtsp://10.0.0.2:554"),
        ("rtmp://live.example/app/stream-key", "rtmp://live.example"),
        ("http://camera:8080/video?user=me@farm.example&password=secret", "http://camera:8080"),
        ("http://10.0.0.2:8080/video?me@secret", "http://10.0.0.2:8080"),
        ("srt://10.0.0.2:9000?passphrase=secret", "srt://10.0.0.2:9000"),
        ("RTSP://admin:secret@[fe80::1]:554#secret", "RTSP://[fe80::1]:554"),
        ("udp://@:5600", "udp://:5600"),
        ("rtsp://admin:sec/ret@camera/main", "rtsp://..."),
        ("rtsp://admin:1234#5@camera/main", "rtsp://..."),
        ("rtsp://admin:se@cr/et@camera/main", "rtsp://..."),
        ("rtsp://camera;password=secret", "rtsp://..."),
        ("rtspsrc location=rtsp://admin:secret@camera/main ! decodebin", "rtsp://camera"),
        (str(Path("rtsp://admin:secret@camera/main")), "rtsp://camera"),
        ("admin:secret@camera/main", "camera"),
    ],
)
def test_redact_source_keeps_only_scheme_host_and_port(source, expected):
    assert redact_source(source) == expected


@pytest.mark.parametrize("source", ["dive@noon?.mp4", "/data/12:30@pond.mp4", "file:///data/dive.mp4", "demo", ""])
def test_redact_source_returns_local_path_unchanged(source):
    assert redact_source(source) == source


def test_redact_source_omits_random_secrets_in_any_url_component():
    rng = random.Random(0)
    for _ in range(2000):
        secret = "".join(rng.choices("XYZ789/?#@:%&![", k=rng.randint(1, 10)))
        for template in ("rtsp://admin:{}@camera/main", "rtmp://camera/app/{}", "http://camera:80/video?key={}"):
            assert set(redact_source(template.format(secret))).isdisjoint("XYZ79")
