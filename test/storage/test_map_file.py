import csv
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from aqua_perception.counting.settings import CounterSettings
from aqua_perception.errors import AquaError
from aqua_perception.storage.map_file import encode_map, read_map
from helpers.fixed_camera import make_recorded_pipeline
from helpers.fixtures import make_detections
from helpers.moving_camera import make_downward_view, simulate_pass


def open_counter(directory, **changes):
    pipeline, recorder = make_recorded_pipeline(CounterSettings(state_folder=str(directory), **changes))
    return pipeline.counter, recorder


@pytest.fixture
def saved_directory(tmp_path):
    counter, recorder = open_counter(tmp_path)
    simulate_pass(counter, np.arange(0, 3, 0.1), [(1, 0), (2, 0.5)], class_id=2)
    recorder.close()
    return tmp_path


def test_restart_reidentifies_mapped_animals_and_adds_new_ones(saved_directory):
    (saved_directory / "state.json").unlink()  # as after a crash between writing the two files
    counter, _ = open_counter(saved_directory)
    assert (counter.counts["scallop"], round(counter.animal_map.coverage.area)) == ((0, 2), 11)
    simulate_pass(counter, np.arange(3, 0, -0.1), [(1, 0), (2, 0.5), (0.5, -0.6)], class_id=2)
    assert counter.counts["scallop"].total == len(set(counter.animal_map.animals["id"])) == 3


def test_reset_survives_a_restart(saved_directory):
    counter, recorder = open_counter(saved_directory)
    counter.reset()
    recorder.close()
    assert open_counter(saved_directory)[0].total == 0


@pytest.mark.parametrize("corruption", ["truncated", "class", "nan", "no metadata"])
def test_corrupt_map_is_renamed_and_totals_continue(saved_directory, corruption):
    path = saved_directory / "map.safetensors"
    snapshot = read_map(path)
    if corruption == "class":
        snapshot.animals["class_id"] += 9
    if corruption == "nan":
        snapshot.animals["position"] = np.nan
    path.write_bytes(encode_map(snapshot)[: 300 if corruption == "truncated" else None])
    if corruption == "no metadata":
        save_file(load_file(path), path)
    counter, _ = open_counter(saved_directory)
    assert (counter.total, len(counter.animal_map.animals)) == (2, 0)
    assert len(list(saved_directory.glob("map-damaged-*"))) == 1


def test_map_in_another_frame_is_rejected(saved_directory):
    with pytest.raises(AquaError, match="saved map is in 'odom'"):
        open_counter(saved_directory, fixed_frame="map")


def test_csv_escapes_class_names(tmp_path):
    counter, recorder = open_counter(tmp_path)
    detections = replace(make_detections([(445, 240)]), classes=('=cmd,"海"',))
    for index in range(5):
        counter.update(detections, index / 10, view=make_downward_view(0))
    (row,) = csv.DictReader(recorder.export_map().read_text("utf-8").splitlines())
    assert (row["class"], row["x"], row["z"]) == ('\'=cmd,"海"', "0.5", "-10.0")
