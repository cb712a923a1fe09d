"""Surveys of video containers and image directories."""

import json

import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from aqua_perception.counting.settings import CounterSettings
from aqua_perception.media.video_reader import VideoReader
from aqua_perception.restoration.restorer import Restorer
from aqua_perception.survey.readers import ImageDirectoryReader, VideoFileReader
from aqua_perception.survey.recording import Recording, RecordingType
from aqua_perception.survey.recording_counter import adapt_counter_settings
from aqua_perception.survey.run import survey
from aqua_perception.survey.settings import SurveySettings
from helpers.fixtures import read_animal_rows, write_file
from helpers.video_files import B_FRAME_OPTIONS, FRAME_RATE, encode_video, make_noise_frames


def write_action_camera_video(path, images, frame_count):
    """Write a video that also has an audio stream and a data stream."""
    with av.open(str(path), "w", "mov") as container:
        audio_stream = container.add_stream("aac", 8000)
        video_stream = container.add_stream("h264", 30, {"preset": "ultrafast"}, width=640, height=360)
        video_stream.metadata["timecode"] = "01:00:00:00"  # stored as a data stream
        for index in range(frame_count):
            image = images[index % len(images)]
            container.mux(video_stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        silence = av.AudioFrame.from_ndarray(np.zeros((2, 40_000), np.float32), "fltp")
        silence.sample_rate = 8000
        container.mux([*audio_stream.encode(silence), *audio_stream.encode(), *video_stream.encode()])
    return path


@pytest.fixture(scope="module")
def photos(dive):
    """Four photos, of which only the first two overlap."""
    return [dive.render_frame(time) for time in (1, 1, 9, 17)]


@pytest.fixture(scope="module")
def photo_output_directory(photos, tmp_path_factory):
    directory = tmp_path_factory.mktemp("photos")
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {
        ExifTags.GPS.GPSLatitudeRef: "S",
        ExifTags.GPS.GPSLatitude: (33.0, 30.0, 0.0),
        ExifTags.GPS.GPSLongitudeRef: "E",
        ExifTags.GPS.GPSLongitude: (151.0, 15.0, 36.0),
    }
    for index, photo in enumerate(photos):
        Image.fromarray(photo[..., ::-1]).save(directory / f"{index}.png", exif=exif, compress_level=0)
    survey(directory, directory / "out")
    return directory / "out"


def test_video_with_audio_and_data_streams_is_read_completely(dive_images, tmp_path):
    video_path = write_action_camera_video(tmp_path / "GX010001.MP4", dive_images, frame_count=300)
    with av.open(str(video_path)) as container:
        assert {stream.type for stream in container.streams} == {"audio", "video", "data"}

    summary = survey(video_path, tmp_path / "out")

    assert summary["frames"] == 300
    assert summary["complete"]


def test_directory_of_frames_gives_the_counts_of_its_video(clip_path, clip_summary, tmp_path):
    with VideoReader(str(clip_path)) as video:
        for index, (_, image) in enumerate(video):
            write_file(tmp_path / "in" / f"{index}.bmp", image)
    assert survey(tmp_path / "in", tmp_path / "out", rate=10)["counts"] == clip_summary["counts"]


def test_overlapping_photos_count_each_animal_once(photos, photo_output_directory, detector):
    expected_count = sum(len(detector(Restorer()(photo))) for photo in photos[1:])
    summary = json.loads((photo_output_directory / "summary.json").read_text())
    assert sum(summary["counts"].values()) == expected_count


def test_photo_rows_have_a_file_name_and_no_time(photo_output_directory):
    rows = read_animal_rows(photo_output_directory)
    assert {row["picture"] for row in rows} == {"0.png", "2.png", "3.png"}
    assert {row["time"] for row in rows} == {""}


def test_photo_gps_position_is_written_to_geojson(photo_output_directory):
    feature = json.loads((photo_output_directory / "animals.geojson").read_text())["features"][0]
    assert feature["geometry"]["coordinates"] == [151.26, -33.5]
    assert feature["properties"]["fix_of"] == "camera"


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".flv", ".h264"])
@pytest.mark.parametrize(("duration_seconds", "expected_dwell"), [(2, 1), (32, 15)])
def test_dwell_is_at_most_half_of_a_video_in_any_container(tmp_path, suffix, duration_seconds, expected_dwell):
    frames = make_noise_frames(duration_seconds * FRAME_RATE)
    path = encode_video(tmp_path / f"pond{suffix}", frames, options=B_FRAME_OPTIONS)
    reader = VideoFileReader(Recording(RecordingType.VIDEO, path, (path,)))
    assert adapt_counter_settings(CounterSettings(), reader, is_surface=True).dwell == pytest.approx(expected_dwell)
    assert len(list(reader)) == len(frames)


def test_16_bit_images_of_a_directory_share_one_bit_depth(tmp_path):
    paths = (tmp_path / "0.png", tmp_path / "1.png")
    for path, level in zip(paths, (4000, 4200), strict=True):
        cv2.imwrite(str(path), np.full((64, 64), level, np.uint16))
    reader = ImageDirectoryReader(Recording(RecordingType.IMAGES, tmp_path, paths), SurveySettings())
    assert [record.frame.raw.max() for record in reader] == [4000 >> 6, 4200 >> 6]
