from pathlib import Path

import numpy as np
import pytest

from aqua_perception.detection.detector import Detector
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.simulation.seabed.bag import write_bag
from aqua_perception.simulation.seabed.dive import Dive
from aqua_perception.simulation.seabed.simulation import Simulation, SimulationSettings

RESEARCH_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def _isolate_cache_and_logs(tmp_path_factory):
    """Redirect the model cache and the ROS logs to temporary directories."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("ROS_LOG_DIR", str(tmp_path_factory.mktemp("log")))
        patch.setenv("ROS_HOME", str(tmp_path_factory.mktemp("ros_home")))
        yield


@pytest.fixture(scope="session")
def research_data():
    if not RESEARCH_DATA_DIRECTORY.is_dir():
        pytest.skip("requires the research data in ../shared/data, which is not part of the repository")
    return RESEARCH_DATA_DIRECTORY


@pytest.fixture(scope="session")
def dive():
    return Dive()


@pytest.fixture(scope="session")
def seabed_image(dive):
    """A read-only BGR frame of the simulated dive."""
    image = dive.render_frame(1.0)
    image.flags.writeable = False
    return image


@pytest.fixture(scope="session")
def detector():
    return Detector(DetectorSettings(device="cpu"))


@pytest.fixture(scope="session")
def simulation():
    """The first 10 seconds of a simulated dive, at 5 frames per second."""
    simulation = Simulation(SimulationSettings(seed=1, rate=5))
    del simulation.samples[50:]
    return simulation


@pytest.fixture(scope="session")
def bag(simulation, tmp_path_factory):
    """The directory of a ROS 2 bag that records `simulation` with compressed images."""
    bag_directory = tmp_path_factory.mktemp("bags") / "dive"
    rendered_samples = ((sample, simulation.dive.render_frame(sample.time)) for sample in simulation.samples)
    write_bag(bag_directory, simulation.dive.camera_model, rendered_samples, raw=False)
    return bag_directory


@pytest.fixture
def rng():
    return np.random.default_rng(0)
