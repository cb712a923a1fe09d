import os
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from aqua_perception.utils.files import get_share_directory

ROS_INDEPENDENT_DIRECTORY = Path(__file__).parent / "launching"


class SkippedModule(pytest.Module):
    def collect(self):
        pytest.skip("requires ROS 2; use ./run pytest", allow_module_level=True)


def pytest_pycollect_makemodule(module_path, parent):
    """Without ROS, skip the modules that would fail to import it."""
    if module_path.parent != ROS_INDEPENDENT_DIRECTORY and find_spec("rclpy") is None:
        return SkippedModule.from_parent(parent, path=module_path)
    return None


@pytest.fixture(scope="session")
def create_ros_client(detector, tmp_path_factory):  # building the detector fills the model cache for every process
    """Initialise ROS in a private domain, and yield a factory of context managers for test clients."""
    import rclpy

    from helpers.ros_client import RosTestClient

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROS_DOMAIN_ID", str(30 + os.getpid() % 60))
        patch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
        if os.environ.get("ROS_DISTRO") == "humble":
            patch.setenv("ROS_LOCALHOST_ONLY", "1")
        else:
            patch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", str(get_share_directory("config") / "fastdds.xml"))
        rclpy.init()
        # The first node loads the profile. The variable is then unset, since launched processes must not depend on it.
        first_node = rclpy.create_node("first")
        patch.delenv("FASTRTPS_DEFAULT_PROFILES_FILE", raising=False)
        yield lambda: closing(RosTestClient(tmp_path_factory.mktemp("processes")))
        first_node.destroy_node()
        rclpy.shutdown()


@pytest.fixture
def ros_client(create_ros_client):
    with create_ros_client() as client:
        yield client


@pytest.fixture(scope="class")
def shared_client(create_ros_client):
    """One client for all tests of a class, so that they can share a launch."""
    with create_ros_client() as client:
        yield client


@pytest.fixture(scope="session")
def unambiguous_image(seabed_image, dive):
    """`seabed_image` with only its three largest animals, so that the expected total does not vary between runs."""
    margin = 30
    image = np.full_like(seabed_image, seabed_image.mean((0, 1)))
    boxes = dive.get_ground_truth(1.0).boxes.astype(int).clip(0)
    half_perimeters = (boxes[:, 2:] - boxes[:, :2]).sum(1)
    for left, top, right, bottom in boxes[np.argsort(-half_perimeters)[:3]]:
        window = np.s_[max(top - margin, 0) : bottom + margin, max(left - margin, 0) : right + margin]
        image[window] = seabed_image[window]
    return image
