import itertools
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from aqua_perception.errors import AquaError
from aqua_perception.pipeline.playback import Playback
from helpers.fixtures import write_clip, write_file


def make_gray_images(image_count):
    """Return uniform images with the grey levels 40, 44, 48 and so on."""
    return [np.full((48, 64, 3), 40 + 4 * index, np.uint8) for index in range(image_count)]


def test_playback_preserves_irregular_video_timestamps(tmp_path):
    expected_times = [0, 0.1, 0.2, 1.0, 1.1]
    path = write_clip(tmp_path / "Tauchgang Ø 海 12:30.mkv", make_gray_images(5), expected_times)
    times = [time for time, _ in Playback(str(path), 15)]
    assert times == pytest.approx(expected_times, abs=1e-3)


def test_playback_restarts_video_on_each_iteration(tmp_path):
    playback = Playback(str(write_clip(tmp_path / "clip.mkv", make_gray_images(3))), 15)
    assert len(list(playback)) == 3
    assert len(list(playback)) == 3


def test_playback_reads_network_stream_as_live_source(tmp_path):
    content = write_clip(tmp_path / "clip.ts", make_gray_images(40), codec="h264").read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as server:

        def send_content():
            connection, _ = server.accept()
            with connection:
                connection.sendall(content)

        threading.Thread(target=send_content, daemon=True).start()
        _, port = server.getsockname()
        playback = Playback(f"tcp://127.0.0.1:{port}", 15)
        assert playback.is_live
        assert [image.shape for _, image in itertools.islice(playback, 5)] == [(48, 64, 3)] * 5


def test_playback_reads_video_file_on_web_server_as_recording(tmp_path):
    write_clip(tmp_path / "clip.mkv", make_gray_images(3))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        playback = Playback(f"http://127.0.0.1:{server.server_port}/clip.mkv", 15)
        assert not playback.is_live
        assert len(list(playback)) == 3


def test_playback_reads_file_url_as_recording(tmp_path):
    playback = Playback(write_clip(tmp_path / "dive 1.mkv", make_gray_images(3)).as_uri(), 15)
    assert not playback.is_live
    assert len(list(playback)) == 3


def test_playback_omits_credentials_of_url_without_scheme():
    with pytest.raises(AquaError, match="source 'camera' does not exist"):
        Playback("admin:s3cret@camera/main", 15)


def test_playback_scales_16_bit_images_of_a_directory_alike(tmp_path):
    for name, level in (("1.png", 4000), ("2.png", 800)):
        write_file(tmp_path / name, np.full((8, 8), level, np.uint16))
    assert [image[0, 0, 0] for _, image in Playback(str(tmp_path), 15)] == [250, 50]


def test_playback_logs_video_that_it_skips_in_directory(tmp_path, caplog):
    write_file(tmp_path / "1.png", make_gray_images(1)[0])
    write_clip(tmp_path / "clip.mkv", make_gray_images(3))
    Playback(str(tmp_path), 15)
    assert "clip.mkv' is a video" in caplog.text


def test_playback_omits_credentials_from_connection_error():
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        _, port = non_listening_socket.getsockname()
        with pytest.raises(AquaError, match=f"rtsp://127.0.0.1:{port}'.*refused") as error_info:
            Playback(f"rtsp://admin:s3cret@127.0.0.1:{port}/cam?token=s3cret", 15)
    assert "s3cret" not in str(error_info.value)


def test_playback_skips_unreadable_images_in_directory(tmp_path):
    for name, image in zip(("f1.png", "F2.PNG", "f10.bmp"), make_gray_images(3), strict=True):
        write_file(tmp_path / name, image)
    write_file(tmp_path / "f3.jpg", "not an image")
    times_and_levels = [(time, image[0, 0, 0]) for time, image in Playback(str(tmp_path), 2)]
    assert times_and_levels == [(0, 40), (0.5, 44), (1.5, 48)]


@pytest.mark.parametrize(
    ("relative_path", "expected_message"),
    [
        ("missing.mp4", "does not exist"),
        ("empty.mp4", "cannot open"),
        ("notes.txt", "no decodable video stream|as a video"),
        (".", "contains no images"),
    ],
)
def test_playback_rejects_invalid_source(tmp_path, relative_path, expected_message):
    write_file(tmp_path / "empty.mp4", b"")
    write_file(tmp_path / "notes.txt", "dive log\n" * 500)
    with pytest.raises(AquaError, match=expected_message):
        Playback(str(tmp_path / relative_path), 15)


@pytest.mark.parametrize(
    ("file_name", "expected_frame_count"), [("seabed-1.mp4", 433), ("brackish-crab.avi", 210), ("mbari-h265.mp4", 32)]
)
def test_playback_reads_every_frame_of_real_video(research_data, file_name, expected_frame_count):
    playback = Playback(str(research_data / "clips" / file_name), 15)
    assert sum(1 for _ in playback) == expected_frame_count
