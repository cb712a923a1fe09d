"""These tests fail if a release of rclpy changes the internals that the adapters rely on."""

import pytest
from lifecycle_msgs.msg import Transition
from rclpy.lifecycle import LifecycleNode

from aqua_perception.ros.runtime.rclpy_adapters import (
    get_lifecycle_status,
    get_parameter_overrides,
    wrap_change_state_handler,
)


@pytest.fixture
def node(ros_client):
    node = LifecycleNode("adapted", namespace=ros_client.namespace, cli_args=["--ros-args", "-p", "undeclared:=3"])
    ros_client.node.executor.add_node(node)
    yield node
    ros_client.node.executor.remove_node(node)
    node.destroy_node()


def test_get_parameter_overrides_includes_undeclared_parameters(node):
    assert get_parameter_overrides(node) == {"undeclared": 3}


def test_get_lifecycle_status_follows_transitions(node):
    assert get_lifecycle_status(node) == (
        "unconfigured",
        {Transition.TRANSITION_CONFIGURE, Transition.TRANSITION_UNCONFIGURED_SHUTDOWN},
    )
    node.trigger_configure()
    status = get_lifecycle_status(node)
    assert status.state_label == "inactive"
    assert Transition.TRANSITION_ACTIVATE in status.available_transition_ids


def test_wrap_change_state_handler_intercepts_service_requests(ros_client, node):
    requested_labels = set()

    def record_request(default_handler, request, response):
        requested_labels.add(request.transition.label)
        return default_handler(request, response)

    wrap_change_state_handler(node, record_request)
    ros_client.change_state("adapted", label="configure")
    assert requested_labels == {"configure"}
    assert ros_client.get_state("adapted") == "inactive"
