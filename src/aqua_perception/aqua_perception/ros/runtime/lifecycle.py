"""A standard lifecycle node that can also activate itself."""

import gc

from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter

from aqua_perception.errors import AquaError, format_error
from aqua_perception.ros.launching.node_config import COMMON_PARAMETERS, NodeConfig
from aqua_perception.ros.runtime import watchdog
from aqua_perception.ros.runtime.logger import EscapingLogger
from aqua_perception.ros.runtime.rclpy_adapters import (
    ChangeStateHandler,
    get_lifecycle_status,
    wrap_change_state_handler,
)
from aqua_perception.ros.runtime.restart_state import RestartState
from aqua_perception.utils.devices import release_gpu_memory

_TRANSITIONS_TO_STATE = {
    "unconfigured": (),
    "inactive": (LifecycleNode.trigger_configure,),
    "active": (LifecycleNode.trigger_configure, LifecycleNode.trigger_activate),
    "finalized": (LifecycleNode.trigger_shutdown,),
}
_AUTOSTART_DESCRIPTOR = ParameterDescriptor(
    description="Activate the node without a lifecycle manager.", read_only=True, dynamic_typing=True
)


class AutostartLifecycleNode(LifecycleNode):
    """A lifecycle node that holds expensive resources, such as a model on a GPU, only while it is active.

    Attributes:
        is_active: Whether the resources are loaded. Any thread may read it.
        activation_error: Why the last activation failed, if it did.
        restart_state: The values that a replacement of this node receives after a crash.

    Raises:
        AquaError: If `use_sim_time` or `autostart` is not a boolean.
    """

    def __init__(self, name: str, config: NodeConfig) -> None:
        overrides = []
        for parameter_name in COMMON_PARAMETERS:
            value = config.get_parameter(parameter_name)
            if value is not None:
                overrides.append(Parameter(parameter_name, value=_require_boolean(parameter_name, value)))
        ros_arguments = ["--ros-args"]
        for rule in config.remap_rules:
            ros_arguments += ["-r", rule]
        super().__init__(name, cli_args=ros_arguments, parameter_overrides=overrides)

        autostart = self.declare_parameter("autostart", True, _AUTOSTART_DESCRIPTOR)
        self._should_autostart = _require_boolean("autostart", autostart.value)
        self.is_active = False
        self.activation_error: str | None = None
        self.restart_state = RestartState(config.restart_directory)
        wrap_change_state_handler(self, self._handle_change_state)

    @property
    def state_label(self) -> str:
        """The label of the current lifecycle state."""
        return get_lifecycle_status(self).state_label

    def get_logger(self) -> EscapingLogger:
        """Return the node's logger."""
        return EscapingLogger(super().get_logger().name)

    def load_resources(self) -> None:
        """Acquire what the node needs while it is active. An exception fails the activation."""

    def release_resources(self) -> None:
        """Release what `load_resources` acquired."""

    def restore_lifecycle_state(self) -> None:
        """Enter the state that the node had before a crash or, on its first start, the one that `autostart` selects.

        Raises:
            AquaError: If the activation fails.
        """
        initial_state = "active" if self._should_autostart else "unconfigured"
        target_state = self.restart_state.values.get("state", initial_state)
        for trigger_transition in _TRANSITIONS_TO_STATE[target_state]:
            trigger_transition(self)
        if self.activation_error:
            raise AquaError(self.activation_error)
        self.restart_state.update_values(state=self.state_label)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        watchdog.cancel_timeout()
        try:
            self.load_resources()
        except Exception as error:  # rclpy would discard it without logging
            self.activation_error = format_error(error)
            return TransitionCallbackReturn.FAILURE
        self.is_active = True
        self.activation_error = None
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.is_active = False
        self.release_resources()
        free_unused_memory()
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self.on_deactivate(state)

    def _handle_change_state(
        self, default_handler: ChangeStateHandler, request: ChangeState.Request, response: ChangeState.Response
    ) -> ChangeState.Response:
        """Reject an unavailable transition id, for which rclpy would raise and never respond."""
        transition = request.transition
        if transition.label or transition.id in get_lifecycle_status(self).available_transition_ids:
            response = default_handler(request, response)
            self.restart_state.update_values(state=self.state_label)
        if response.success:
            self.get_logger().info(f"lifecycle state changed to {self.state_label}")
        else:
            reason = self.activation_error or "the requested transition is not available"
            self.get_logger().error(f"lifecycle state remains {self.state_label}: {reason}")
        return response


def free_unused_memory() -> None:
    """Free the memory of a dropped model, including objects that `gc.freeze` has excluded from collection."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()
    release_gpu_memory()


def _require_boolean(parameter_name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise AquaError(f"parameter '{parameter_name}' cannot be {value!r}: it must be true or false")
    return value
