import numpy as np
import pytest
from scipy.spatial.distance import cdist

from aqua_perception.counting.counter import Counter
from aqua_perception.mapping import animal_map, coverage
from aqua_perception.simulation.seabed.simulation import Simulation, SimulationSettings
from helpers.fixtures import make_detections
from helpers.moving_camera import make_downward_view, simulate_pass
from simulated_inputs import degrade_detections, get_camera_view


def count_simulated_dive(**settings):
    """Return the counter after a dive with degraded detections, and the true positions."""
    simulation = Simulation(SimulationSettings(seed=7, altitude=1.2, **settings))
    counter = Counter()
    for sample, detections in zip(
        simulation.samples, degrade_detections(simulation.iterate_visible_animals(), (960, 540), 7), strict=True
    ):
        counter.update(detections, sample.time, view=get_camera_view(simulation, sample))
    return counter, [animal["position"] for animal in simulation.get_ground_truth()["animals"]]


def test_second_pass_reidentifies_animals_and_updates_their_positions():
    counter = Counter()
    positions = [(1, 0.3), (1.25, 0.3), (4, -0.5)]
    simulate_pass(counter, np.arange(-1, 8, 0.05), positions)
    first_positions = counter.animal_map.animals["position"].copy()
    simulate_pass(counter, np.arange(8, 1, -0.05), np.add(positions, (0.08, -0.05)), start=100)
    assert counter.total == 3
    assert sorted(counter.get_visible_tracks().get_track_ids()) == [1, 2]
    assert np.allclose(first_positions, np.column_stack((positions, [-10] * 3)), atol=0.01)
    assert np.allclose(counter.animal_map.animals["position"] - first_positions, (0.08, -0.05, 0), atol=0.01)


def test_track_confirmed_before_the_first_pose_is_mapped_and_counted_once():
    counter = Counter()
    for index in range(10):
        counter.update(make_detections([(320, 240)]), index / 10, view=make_downward_view(0) if index > 5 else None)
    assert (counter.total, len(counter.animal_map.animals)) == (1, 1)


def test_reidentified_neighbours_correct_the_drift_of_a_long_transect(rng):
    counter = Counter()
    positions = np.column_stack((np.arange(0, 60, 0.7), rng.uniform(-0.2, 0.2, 86)))
    simulate_pass(counter, np.arange(-2, 63, 0.15), positions)
    drifts = np.outer(2 * (63 - positions[:, 0]), (0.009, 0.004))
    simulate_pass(counter, np.arange(63, -2, -0.15), positions + drifts, start=100)
    assert counter.total == len(positions)


@pytest.mark.parametrize(("pattern", "tolerance"), [("lawnmower", 0.05), ("hover", 0)])
def test_simulated_dive_is_counted_despite_drift(pattern, tolerance):
    counter, true_positions = count_simulated_dive(pattern=pattern)
    assert counter.total == len(counter.animal_map.animals) == pytest.approx(len(true_positions), rel=tolerance)


def test_positions_are_within_two_centimetres_without_drift():
    counter, true_positions = count_simulated_dive(pattern="hover", drift=0)
    errors = cdist(counter.animal_map.animals["position"], true_positions).min(1)
    assert np.median(errors) < 0.02


@pytest.mark.parametrize(("module", "limit_name"), [(animal_map, "MAX_ANIMALS"), (coverage, "MAX_TILES")])
def test_full_map_keeps_its_density_while_the_totals_grow(monkeypatch, module, limit_name):
    monkeypatch.setattr(module, limit_name, 6)
    counter = Counter()
    animal_positions = [(x, 0) for x in range(0, 30, 2)]
    simulate_pass(counter, np.arange(0, 15, 0.1), animal_positions)
    assert counter.animal_map.is_full
    area = counter.animal_map.coverage.area
    mapped_count = len(counter.animal_map.animals)

    simulate_pass(counter, np.arange(15, 30, 0.1), animal_positions, start=15)

    assert (counter.animal_map.coverage.area, len(counter.animal_map.animals)) == (area, mapped_count)
    assert counter.total == len(animal_positions)
