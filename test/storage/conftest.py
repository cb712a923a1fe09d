import pytest

from aqua_perception.storage import webhook


@pytest.fixture(autouse=True)
def _shorten_retry_delay(monkeypatch):
    monkeypatch.setattr(webhook, "_MIN_RETRY_DELAY_SECONDS", 0.01)


@pytest.fixture(autouse=True)
def _isolate_ros_home(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros_home"))
