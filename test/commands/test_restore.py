import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import ExifTags, Image

from aqua_perception.commands.restore import restore
from aqua_perception.errors import AquaError
from aqua_perception.media.image_io import read_image
from aqua_perception.media.video_reader import VideoReader
from aqua_perception.restoration.restorer import Restorer
from helpers.fixtures import run_aqua, write_clip, write_file
from helpers.video_files import encode_video, make_noise_frames

HEIC_PATH = Path(__file__).parents[1] / "fixtures" / "heic" / "grid.heic"


def run_restore(*arguments):
    result = run_aqua("restore", *arguments)
    assert result.returncode == 0, result.stderr


def test_restore_preserves_file_names_and_skips_its_own_results(image_directory):
    output_directory = image_directory / "restored"
    for _ in range(2):
        run_restore(image_directory, output_directory, "--overwrite", "--set", "total_variation=false")
    assert sorted(path.name for path in output_directory.rglob("*")) == ["a.png", "b.JPG", "nested"]
    expected_image = Restorer()(read_image(image_directory / "a.png")).pixels
    assert (read_image(output_directory / "a.png") == expected_image).all()


def test_restore_fails_on_a_corrupt_file_but_processes_the_others(image_directory, tmp_path):
    write_file(image_directory / "0.jpg", "not an image")
    result = run_aqua("restore", image_directory, tmp_path / "restored")
    assert result.returncode == 1
    assert result.stderr.count("0.jpg") == 1
    assert (tmp_path / "restored" / "nested" / "b.JPG").is_file()


def test_restore_writes_each_of_many_images_to_its_own_file(tmp_path):
    gray_levels = list(range(60))
    for level in gray_levels:
        write_file(tmp_path / "input" / f"{level}.png", np.full((300, 300, 3), level, np.uint8))
    run_restore(tmp_path / "input", tmp_path / "output", "--set", "strength=0")
    assert [read_image(tmp_path / "output" / f"{level}.png").mean() for level in gray_levels] == gray_levels


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".bmp"])
def test_restore_applies_the_exif_orientation_and_preserves_the_capture_time(tmp_path, seabed_image, suffix):
    capture_time = "2026:05:04 03:02:01"
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # rotated by 90 degrees
    exif[ExifTags.Base.DateTime] = capture_time
    Image.fromarray(seabed_image).save(tmp_path / "photo.jpg", exif=exif)
    output_path = tmp_path / f"restored{suffix}"

    run_restore(tmp_path / "photo.jpg", output_path)

    assert read_image(output_path).shape == (960, 540, 3)
    if suffix != ".bmp":  # BMP cannot store EXIF data
        with Image.open(output_path) as restored_image:
            assert restored_image.getexif()[ExifTags.Base.DateTime] == capture_time


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_restore_preserves_the_frames_and_timestamps_of_a_video(tmp_path, seabed_image, suffix):
    times = [0, 0.1, 0.2, 1.0, 1.1]
    output_path = tmp_path / f"restored{suffix}"
    run_restore(write_clip(tmp_path / "clip.mp4", [seabed_image] * len(times), times), output_path)
    with VideoReader(str(output_path)) as video:
        frames = list(video)
    assert [time for time, _ in frames] == pytest.approx(times, abs=1e-3)
    _, first_image = frames[0]
    expected_color = Restorer()(seabed_image).pixels.mean(axis=(0, 1))
    assert np.abs(first_image.mean(axis=(0, 1)) - expected_color).max() < 8


def test_restore_preserves_the_audio_of_a_video(research_data, tmp_path):
    output_path = tmp_path / "restored.mp4"
    run_restore(research_data / "clips" / "mbari-h265.mp4", output_path)
    with av.open(str(output_path)) as container:
        assert container.streams.video[0].frames == 32
        assert len(list(container.decode(audio=0))) > 10


def count_frames(video_path):
    with VideoReader(str(video_path)) as video:
        return sum(1 for _ in video)


@pytest.mark.parametrize(
    ("input_name", "expected_name"), [("camcorder.MTS", "camcorder.MTS"), ("dive.wmv", "dive.mp4")]
)
def test_restore_writes_any_video_to_a_directory(tmp_path, input_name, expected_name):
    input_path = encode_video(tmp_path / input_name, make_noise_frames(5))
    restore(input_path, f"{tmp_path}/restored.v2/")
    assert count_frames(tmp_path / "restored.v2" / expected_name) == 5


def test_restore_gives_each_file_of_a_directory_its_own_output(image_directory, tmp_path):
    shutil.copy(HEIC_PATH, image_directory / "c.heic")
    for name, frame_count in (("dive.mp4", 3), ("dive.wmv", 4), ("dive.wmv.mp4", 5)):
        encode_video(image_directory / name, make_noise_frames(frame_count))
    output_directory = tmp_path / "restored"
    restore(image_directory, str(output_directory))
    frame_counts = {path.name: count_frames(path) for path in output_directory.glob("*.mp4")}
    assert frame_counts == {"dive.mp4": 3, "dive.wmv.mp4.mp4": 4, "dive.wmv.mp4": 5}
    assert read_image(output_directory / "c.jpg").shape == read_image(HEIC_PATH).shape


@pytest.mark.parametrize("file_name", ["0.mp4", "0.cr2"])
def test_restore_fails_on_an_unreadable_media_file_but_processes_the_others(image_directory, tmp_path, file_name):
    write_file(image_directory / file_name, "invalid content")
    with pytest.raises(AquaError, match=file_name):
        restore(image_directory, str(tmp_path / "restored"))
    assert (tmp_path / "restored" / "a.png").is_file()
