"""Recording a simulated survey."""

import json

import pytest

from aqua_perception.errors import AquaError
from aqua_perception.simulation.seabed.bag import record_simulation
from aqua_perception.simulation.seabed.simulation import SimulationSettings

SHORT_SURVEY = SimulationSettings(pattern="hover", altitude=0.8, rate=1, dropped=0.8)


def test_record_simulation_writes_the_bag_and_the_ground_truth(tmp_path):
    ground_truth = record_simulation(SHORT_SURVEY, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"dive.db3", "metadata.yaml", "truth.json"}
    assert json.loads((tmp_path / "truth.json").read_text()) == ground_truth


def test_record_simulation_leaves_no_files_after_an_interrupt(tmp_path):
    def interrupt_after_first_frame(rendered_samples, _frame_count):
        yield next(rendered_samples)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        record_simulation(SHORT_SURVEY, tmp_path, show_progress=interrupt_after_first_frame)
    assert list(tmp_path.iterdir()) == []


def test_record_simulation_rejects_a_non_empty_directory(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(AquaError, match="new or empty directory"):
        record_simulation(SHORT_SURVEY, tmp_path)
