import numpy as np
import pytest

from aqua_perception.errors import AquaError
from aqua_perception.simulation.pond import assets
from aqua_perception.training.composite_dataset import write_composite_dataset
from helpers.fixtures import write_file


@pytest.fixture
def photo_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(assets, "_RENDERED_CUTOUT_COUNT", 2)
    for index in range(2):
        write_file(tmp_path / "photos" / f"{index}.png", np.full((360, 640, 3), 90, np.uint8))
    return tmp_path / "photos"


def test_write_composite_dataset_leaves_nothing_after_an_interruption(photo_directory, tmp_path):
    def interrupt_after_first_image(images, _):
        yield next(iter(images))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_composite_dataset(
            photo_directory,
            tmp_path / "output",
            train_count=20,
            validation_count=1,
            show_progress=interrupt_after_first_image,
        )
    assert not list((tmp_path / "output").iterdir())


def test_write_composite_dataset_does_not_use_an_earlier_output_as_photos(photo_directory):
    contents = []
    for name in ("first", "second"):
        images = write_composite_dataset(photo_directory, photo_directory / name, train_count=1, validation_count=1)
        contents.append([image.path.read_bytes() for image in images])
        contents[-1].append((photo_directory / name / "labels.json").read_bytes())
    assert contents[0] == contents[1]


def test_write_composite_dataset_rejects_photos_with_too_little_water(photo_directory, tmp_path):
    mask = np.zeros((360, 640), np.uint8)
    mask[0, 0] = 255
    for index in range(2):
        write_file(tmp_path / "masks" / f"{index}.png", mask)
    with pytest.raises(AquaError, match="too little water"):
        write_composite_dataset(
            photo_directory, tmp_path / "output", train_count=20, validation_count=1, mask_directory=tmp_path / "masks"
        )
    assert not list((tmp_path / "output").iterdir())


def test_write_composite_dataset_rejects_more_images_than_can_be_read(photo_directory, tmp_path):
    with pytest.raises(AquaError, match="200,001 images"):
        write_composite_dataset(photo_directory, tmp_path / "output", train_count=200_000, validation_count=1)
