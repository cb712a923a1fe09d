"""Invalid model files, loaded through `Detector` as a user's would be."""

import json
import os
import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file

from aqua_perception.detection.detector import Detector
from aqua_perception.errors import AquaError
from aqua_perception.models.model_file import DEFAULT_MODEL, find_model, read_model, write_model


class DirectoryCreatingPickle:
    """Creates a directory when it is unpickled."""

    def __init__(self, directory):
        self.directory = directory

    def __reduce__(self):
        return os.mkdir, (str(self.directory),)


def assert_model_is_rejected(path, expected_cause):
    with pytest.raises(AquaError, match=f"{path.name}'.*{expected_cause}"):
        Detector(model=path)


@pytest.fixture(scope="module")
def default_model():
    return read_model(find_model(DEFAULT_MODEL))


@pytest.fixture
def model_path(tmp_path):
    return tmp_path / "model.safetensors"


def test_missing_model_is_rejected(model_path):
    assert_model_is_rejected(model_path, "neither a file")


@pytest.mark.parametrize(
    "corrupt_content",
    [
        pytest.param(lambda content: content[: len(content) // 2], id="truncated"),
        pytest.param(lambda content: content[:-5000] + bytes(1000) + content[-4000:], id="zeroed-weights"),
        pytest.param(lambda content: b"", id="empty"),
    ],
)
def test_corrupt_model_is_rejected(model_path, corrupt_content):
    model_path.write_bytes(corrupt_content(find_model(DEFAULT_MODEL).read_bytes()))
    assert_model_is_rejected(model_path, "corrupt")


def test_pickle_is_rejected_without_being_executed(model_path, tmp_path):
    marker_directory = tmp_path / "marker"
    model_path.write_bytes(pickle.dumps(DirectoryCreatingPickle(marker_directory)))
    assert_model_is_rejected(model_path, "corrupt")
    assert not marker_directory.exists()


def test_model_without_metadata_is_rejected(model_path, default_model):
    _, weights = default_model
    save_file(weights, model_path)
    assert_model_is_rejected(model_path, "another tool")


def test_model_without_a_checksum_is_rejected(model_path, default_model):
    info, weights = default_model
    save_file(weights, model_path, {"aqua_perception": info.model_dump_json()})
    assert_model_is_rejected(model_path, "no checksum")


def test_model_of_a_newer_format_is_rejected(model_path, default_model):
    info, weights = default_model
    save_file(weights, model_path, {"aqua_perception": json.dumps({**info.model_dump(), "format": 99})})
    assert_model_is_rejected(model_path, "format")


def test_model_with_non_finite_weights_is_rejected(model_path, default_model):
    info, weights = default_model
    name = next(name for name in weights if name.endswith("weight"))
    write_model(model_path, info, {**weights, name: weights[name] * np.nan})
    assert_model_is_rejected(model_path, "corrupt: some weights are not finite")


@pytest.mark.parametrize(
    ("metadata_changes", "expected_cause"),
    [
        ({"classes": ("crab",)}, "corrupt: its weights do not fit"),
        ({"architecture": "other"}, "architecture"),
        ({"ranges": {"refine8": (0, 0)}}, "ranges"),
    ],
)
def test_model_with_invalid_metadata_is_rejected(model_path, default_model, metadata_changes, expected_cause):
    info, weights = default_model
    write_model(model_path, info.model_copy(update=metadata_changes), weights)
    assert_model_is_rejected(model_path, expected_cause)


def test_model_url_is_rejected_without_its_password():
    with pytest.raises(AquaError, match="model is a URL") as error:
        find_model("https://user:secret@example.org/model.safetensors")
    assert "secret" not in str(error.value)
