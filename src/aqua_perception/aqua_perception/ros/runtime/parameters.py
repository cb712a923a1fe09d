"""A `Settings` class exposed as a node's ROS parameters."""

import difflib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, TypeVar, get_args, get_origin

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.parameter import Parameter

from aqua_perception.errors import AquaError, format_error
from aqua_perception.ros.launching.node_config import COMMON_PARAMETERS, MISSPELLING_SIMILARITY, NodeConfig
from aqua_perception.ros.runtime.lifecycle import AutostartLifecycleNode
from aqua_perception.ros.runtime.rclpy_adapters import get_parameter_overrides
from aqua_perception.utils.settings import Settings

_Settings = TypeVar("_Settings", bound=Settings)
_RESERVED_NAMES = (*COMMON_PARAMETERS, "start_type_description_service")
_AMBIGUOUS_NAMES = {"cameras", "mode", "model", "device", "source"}  # other nodes have similar parameters


class NodeParameters(Generic[_Settings]):
    """Validates a node's initial parameter values, declares them, and validates every later change.

    An unknown name in the node's own section of a parameter file is an error. Wildcard sections and command-line
    arguments may be intended for other nodes, so an unknown name there only causes a warning, unless it is a
    misspelling of a known one.

    Attributes:
        settings: The current values. A change replaces the object.

    Raises:
        AquaError: If an initial value is invalid.
    """

    def __init__(self, node: AutostartLifecycleNode, settings_class: type[_Settings], config: NodeConfig) -> None:
        self._node = node
        self._settings_class = settings_class
        self._on_change: Callable[[_Settings, set[str]], None] | None = None
        self._is_reverting = False

        values = {}
        for name, value in (get_parameter_overrides(node) | config.shared_parameters).items():
            if name.partition(".")[0] in settings_class.model_fields:
                values[name] = value
            elif name not in _RESERVED_NAMES:
                _reject_misspelling(name.partition(".")[0], settings_class)
                node.get_logger().warning(f"ignoring '{name}', which is not a parameter of this node")
        for name, value in config.node_parameters.items():
            if name not in _RESERVED_NAMES:
                values[name] = value
        self.settings = self._build_settings(values | self._get_saved_changes())

    def declare_parameters(
        self, on_change: Callable[[_Settings, set[str]], None] | None = None, **reported_values: Any
    ) -> None:
        """Declare each setting as a ROS parameter, with dotted names for nested settings.

        Args:
            on_change: Called with the new settings and the changed names. It may raise to reject the change.
            **reported_values: Values to expose instead of the real ones, such as a URL without its password.
        """
        self._on_change = on_change
        for name, value, field in _flatten_settings(self.settings):
            descriptor = _build_descriptor(field, value)
            self._node.declare_parameter(name, reported_values.get(name, value), descriptor, ignore_override=True)
        self._node.add_on_set_parameters_callback(self._on_set_parameters)

    def revert_parameters(self, **previous_values: Any) -> None:
        """Undo a change that was accepted but failed later. `on_change` is not called."""
        self._commit_changes(self.settings.model_copy(update=previous_values), previous_values)
        self._is_reverting = True
        self._node.set_parameters([Parameter(name, value=value) for name, value in previous_values.items()])
        self._is_reverting = False

    def _on_set_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        values = {name: value for name, value, _ in _flatten_settings(self.settings)}
        changes = {parameter.name: parameter.value for parameter in parameters if parameter.name in values}
        if self._is_reverting or not changes:
            return SetParametersResult(successful=True)
        try:
            settings = self._build_settings(values | changes)
            if self._on_change:
                self._on_change(settings, set(changes))
        except Exception as error:
            return SetParametersResult(successful=False, reason=format_error(error))
        self._commit_changes(settings, changes)
        return SetParametersResult(successful=True)

    def _get_saved_changes(self) -> dict[str, Any]:
        """Return the parameters that were set at run time, including before a restart."""
        return self._node.restart_state.values.get("parameters", {})

    def _commit_changes(self, settings: _Settings, changes: dict[str, Any]) -> None:
        self.settings = settings
        self._node.restart_state.update_values(parameters=self._get_saved_changes() | changes)

    def _build_settings(self, values: Mapping[str, Any]) -> _Settings:
        nested_values = _nest_values(values, self._settings_class)
        try:
            return self._settings_class.validate_values(**nested_values)
        except AquaError as error:
            raise AquaError(f"parameter {error}") from error


def _reject_misspelling(name: str, settings_class: type[Settings]) -> None:
    known_names = {*settings_class.model_fields, *COMMON_PARAMETERS} - _AMBIGUOUS_NAMES
    similar_names = difflib.get_close_matches(name.lower(), known_names, cutoff=MISSPELLING_SIMILARITY)
    if similar_names:
        raise AquaError(f"parameter '{name}' is not a known setting; expected '{similar_names[0]}'")


def _split_name(name: str, settings_class: type[Settings]) -> list[str]:
    """Split a dotted name into keys. The name of a dictionary's entry may contain dots, as in `ponds.No. 1`."""
    field_name, _, remainder = name.partition(".")
    field = settings_class.model_fields.get(field_name)
    if not remainder or field is None or get_origin(field.annotation) is not dict:
        return [name]
    _, entry_type = get_args(field.annotation)
    has_nested_settings = get_origin(entry_type) is None and issubclass(entry_type, Settings)
    return [field_name, *remainder.rsplit(".", 1)] if has_nested_settings else [field_name, remainder]


def _nest_values(values: Mapping[str, Any], settings_class: type[Settings]) -> dict[str, Any]:
    """Convert values with dotted names to nested dictionaries."""
    nested_values: dict[str, Any] = {}
    for name, value in values.items():
        *group_names, leaf_name = _split_name(name, settings_class)
        group = nested_values
        for group_name in group_names:
            group = group.setdefault(group_name, {})
            if not isinstance(group, dict):
                raise AquaError(f"parameter '{group_name}' is given both as a value and as a group")
        if leaf_name in group:
            raise AquaError(f"parameter '{leaf_name}' is given both as a value and as a group")
        group[leaf_name] = value
    return nested_values


def _flatten_settings(settings: Settings, prefix: str = "") -> Iterator[tuple[str, Any, FieldInfo]]:
    """Yield the dotted name, value and field of each parameter. A dictionary field yields one group per key."""
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if not isinstance(value, dict):
            yield f"{prefix}{name}", value, field
            continue
        for key, entry in value.items():
            if isinstance(entry, Settings):
                yield from _flatten_settings(entry, f"{prefix}{name}.{key}.")
            else:
                yield f"{prefix}{name}.{key}", entry, field


def _build_descriptor(field: FieldInfo, value: Any) -> ParameterDescriptor:
    # Dynamic typing accepts `1` for `1.0`. The settings class validates the type.
    descriptor = ParameterDescriptor(description=field.description, read_only=bool(field.frozen), dynamic_typing=True)
    minimum = next((constraint.ge for constraint in field.metadata if hasattr(constraint, "ge")), None)
    maximum = next((constraint.le for constraint in field.metadata if hasattr(constraint, "le")), None)
    if minimum is None or maximum is None:
        return descriptor
    if isinstance(value, float):
        descriptor.floating_point_range = [FloatingPointRange(from_value=float(minimum), to_value=float(maximum))]
    else:
        descriptor.integer_range = [IntegerRange(from_value=minimum, to_value=maximum, step=1)]
    return descriptor
