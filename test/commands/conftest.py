import cv2
import pytest


@pytest.fixture
def image_directory(tmp_path, dive):
    """A directory with a non-ASCII name that holds `a.png` and `nested/b.JPG`."""
    directory = tmp_path / "Tauchgang Ø 海 1"
    (directory / "nested").mkdir(parents=True)
    for file_name, time in (("a.png", 1), ("nested/b.JPG", 8)):
        path = directory / file_name
        _, encoded_image = cv2.imencode(path.suffix, dive.render_frame(time))
        path.write_bytes(encoded_image.tobytes())
    return directory
