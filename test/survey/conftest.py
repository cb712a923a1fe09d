import cv2
import pytest

from aqua_perception.survey.run import survey
from helpers.fixtures import write_clip


@pytest.fixture(scope="session")
def dive_images(dive):
    """40 frames at 10 frames per second."""
    return [cv2.resize(dive.render_frame(index / 10), (640, 360)) for index in range(40)]


@pytest.fixture(scope="session")
def clip_path(dive_images, tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clips") / "dive.mp4", dive_images)


@pytest.fixture(scope="session")
def clip_output_directory(tmp_path_factory):
    """The output directory of `clip_summary`."""
    return tmp_path_factory.mktemp("clip_survey")


@pytest.fixture(scope="session")
def clip_summary(clip_path, clip_output_directory):
    return survey(clip_path, clip_output_directory, video=True)
