"""Adapters for what rclpy has no public API for. No other module accesses its private attributes."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from lifecycle_msgs.srv import ChangeState
from rclpy.lifecycle import LifecycleNode
from rclpy.node import Node

ChangeStateHandler = Callable[[ChangeState.Request, ChangeState.Response], ChangeState.Response]


class LifecycleStatus(NamedTuple):
    """A lifecycle node's current state."""

    state_label: str  # such as "inactive"
    available_transition_ids: set[int]


def get_parameter_overrides(node: Node) -> dict[str, Any]:
    """Return the parameter values by name that the node was started with, whether or not they are declared."""
    return {name: parameter.value for name, parameter in node._parameter_overrides.items()}


def get_lifecycle_status(node: LifecycleNode) -> LifecycleStatus:
    """Return the node's state and the transitions that start from it."""
    state_machine = node._state_machine
    _, state_label = state_machine.current_state
    transition_ids = {transition_id for transition_id, *_ in state_machine.available_transitions}
    return LifecycleStatus(state_label, transition_ids)


def wrap_change_state_handler(
    node: LifecycleNode,
    wrapper: Callable[[ChangeStateHandler, ChangeState.Request, ChangeState.Response], ChangeState.Response],
) -> None:
    """Route the node's `change_state` requests to `wrapper`, which receives rclpy's handler as its first argument."""
    service = next(service for service in node.services if service.srv_type is ChangeState)
    service.callback = partial(wrapper, service.callback)
