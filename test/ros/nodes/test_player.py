import socket
import threading
from contextlib import suppress

import numpy as np
from sensor_msgs.msg import Image

from aqua_perception.sensors.headers import get_stamp_seconds
from helpers.fixtures import write_clip


def test_player_stamps_a_video_with_its_own_timestamps(ros_client, tmp_path, seabed_image):
    video_path = write_clip(tmp_path / "dive: #1 Ø.mkv", [seabed_image] * 5, [0, 0.1, 0.2, 1.0, 1.1])
    ros_client.start_node("player", parameters={"source": f'"{video_path}"', "loop": "true"})
    images = ros_client.collect_messages("image", Image)
    ros_client.wait_until(lambda: len(images) >= 12)
    intervals = np.diff([get_stamp_seconds(message.header) for message in images])
    assert intervals.min() > 0.099
    assert np.isclose(intervals, 0.8, atol=1e-3).sum() >= 2


def test_player_reopens_a_dropped_stream_without_exposing_its_password(ros_client, tmp_path, seabed_image):
    frames_per_connection = 15
    content = write_clip(tmp_path / "clip.ts", [seabed_image] * frames_per_connection, codec="h264").read_bytes()
    connections = []
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve_stream():
            with suppress(OSError):
                while True:
                    connection, _ = server.accept()
                    connections.append(connection)
                    with connection:
                        connection.sendall(content)

        threading.Thread(target=serve_stream, daemon=True).start()
        address = f"127.0.0.1:{server.getsockname()[1]}"
        player = ros_client.start_node("player", parameters={"source": f"tcp://me:s3cret@{address}"})
        images = ros_client.collect_messages("image", Image)
        ros_client.wait_until(lambda: len(images) > frames_per_connection)
        assert len(connections) > 1
        assert ros_client.get_parameter("player", "source") == f"tcp://{address}"
        assert "s3cret" not in player.output


def test_player_resumes_a_video_after_a_crash(ros_client, tmp_path):
    frames = [np.full((48, 64, 3), 4 * index, np.uint8) for index in range(60)]  # brightness encodes the position
    launch = ros_client.start_launch(source=write_clip(tmp_path / "clip.mp4", frames))
    images = ros_client.collect_messages(ros_client.image_topic, Image)
    ros_client.wait_until(lambda: images and images[-1].data[0] > 120)
    launch.find_child("pipeline").kill()
    ros_client.wait_until(lambda: "frames were played" in launch.output and images[-1].data[0] > 225)
    assert np.diff([message.data[0] for message in images]).min() > -40
