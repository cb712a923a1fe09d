"""Counter state format 1 and map format 1, as release 0.1.0 wrote them."""

import pytest

from aqua_perception.counting.settings import CounterSettings
from aqua_perception.storage.map_file import read_map
from helpers.fixed_camera import make_recorded_pipeline, make_settings, serve_webhook, wait_until
from helpers.stored_formats import copy_stored_formats


@pytest.fixture
def stored_directory(tmp_path):
    copy_stored_formats(tmp_path / "stored")
    return tmp_path / "stored"


def test_stored_dive_opens(stored_directory):
    pipeline, _ = make_recorded_pipeline(CounterSettings(state_folder=str(stored_directory / "sea")), "/aqua")
    state = pipeline.counter.get_state()
    assert state.totals == {"holothurian": 7, "echinus": 7, "scallop": 5, "starfish": 3}
    assert (list(pipeline.active_alerts), state.next_id) == (["sea_cucumber"], 23)
    animal_map = pipeline.counter.animal_map
    assert (len(animal_map.animals), round(animal_map.coverage.area, 2)) == (22, 6.55)
    assert animal_map.animals["position"][0] == pytest.approx((0.989, 0.626, 0), abs=1e-3)


def test_stored_map_copy_opens(stored_directory):
    (path,) = stored_directory.glob("sea/aqua/maps/*.safetensors")
    snapshot = read_map(path)
    assert (len(snapshot.animals), sum(tile.sum() for tile in snapshot.tiles.values())) == (21, 642)


def test_stored_pond_opens_and_delivers_its_events(stored_directory):
    with serve_webhook() as (url, posts):
        settings = make_settings(state_folder=str(stored_directory / "farm"), webhook=url)
        pipeline, recorder = make_recorded_pipeline(settings, "/aqua")
        wait_until(lambda: len(posts) == 3)
        recorder.close()
    assert [post["event"][:8] for post in posts] == ["61a8a97b", "4e0d1c23", "b8e9fe05"]
    assert (pipeline.counter.total, pipeline.counter.get_state().next_id) == (1, 2)
    assert pipeline.active_alerts["dead_fish/1"].pond == "Süd"
