"""Combines the alert rules of a user's parameter file with the bundled ones."""

from collections.abc import Iterable

from aqua_perception.ros.launching.node_config import NodeConfig

RULE_PREFIX = "alerts."
_DEFINING_KEYS = ("count", "threshold")  # a rule with neither is incomplete


def merge_alert_rules(config: NodeConfig, bundled_config: NodeConfig, should_add_bundled: bool) -> None:
    """Add the bundled rules to a counter's `config`, and remove each rule that is set to `false`.

    A complete rule replaces the bundled rule of its name. An incomplete one changes only the keys that it sets.

    Args:
        config: The counter's parameters from the user's file.
        bundled_config: Its parameters from the bundled file.
        should_add_bundled: Whether the bundled rules apply. Their names can be set to `false` in either case.
    """
    bundled_parameters = bundled_config.node_parameters
    if should_add_bundled:
        user_names = {*config.shared_parameters, *config.node_parameters}
        for name, value in bundled_parameters.items():
            rule = name.rpartition(".")[0]
            is_replaced = any(f"{rule}.{key}" in user_names for key in _DEFINING_KEYS)
            if name.startswith(RULE_PREFIX) and not is_replaced and name not in user_names:
                config.node_parameters[name] = value

    known_rules = _list_rules((*bundled_parameters, *config.shared_parameters, *config.node_parameters))
    disabled_rules = {rule for rule in known_rules if config.get_parameter(rule) is False}
    for parameters in (config.shared_parameters, config.node_parameters):
        for name in list(parameters):
            is_switch = name in known_rules and isinstance(parameters[name], bool)
            if is_switch or name.rpartition(".")[0] in disabled_rules:
                del parameters[name]


def _list_rules(parameter_names: Iterable[str]) -> set[str]:
    """Return the dotted name of each rule, such as `alerts.dead_fish`."""
    group_names = {name.rpartition(".")[0] for name in parameter_names}
    return {name for name in group_names if name.startswith(RULE_PREFIX)}
