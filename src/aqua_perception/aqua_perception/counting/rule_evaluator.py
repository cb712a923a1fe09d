"""Threshold rules with hysteresis, hold time and cool-down."""

import math

from aqua_perception.counting.alerts import Alert
from aqua_perception.counting.settings import AlertRule

_TIME_TOLERANCE_SECONDS = 1e-6
_MESSAGE_TEMPLATES = {
    "visible": "{value} {class_name} in view",
    "total": "{value} {class_name} counted",
    "density": "{value:.3g} {class_name} per square metre",
    "distance": "{value:.2f} m to the nearest {class_name}",
}


class RuleEvaluator:
    """The timers of one rule. Whether its alert is active is stored in `AlertManager`."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._change_start_time: float | None = None
        self._clear_time = -math.inf
        self._has_reached_threshold = False  # since the stream started

    def reset_hold(self) -> None:
        """Restart the hold timer, so that a period without input does not count towards it."""
        self._change_start_time = None

    def rewind(self) -> None:
        """Reset all timers, including the cool-down."""
        self._change_start_time = None
        self._clear_time = -math.inf
        self._has_reached_threshold = False

    def update(self, rule: AlertRule, value: float, time: float, is_active: bool) -> Alert | None:
        """Return the transition, if any, that the metric's `value` at `time` seconds causes."""
        excess = rule.threshold - value if rule.count == "distance" else value - rule.threshold
        self._has_reached_threshold |= excess >= 0
        min_excess = -rule.hysteresis if is_active else 0
        should_be_active = excess >= min_excess
        if should_be_active == is_active:
            self._change_start_time = None
            return None

        if self._change_start_time is None:
            self._change_start_time = time
        if time - self._change_start_time < rule.hold - _TIME_TOLERANCE_SECONDS:
            return None
        if is_active:
            self._clear_time = time if self._has_reached_threshold else -math.inf
        elif time - self._clear_time < rule.cool_down:
            return None

        self._change_start_time = None
        count = 0 if rule.uses_map else int(value)
        return Alert(self._name, rule.class_id, rule.severity, should_be_active, count, _format_message(rule, value))


def _format_message(rule: AlertRule, value: float) -> str:
    template = _MESSAGE_TEMPLATES[rule.count] if math.isfinite(value) else "no {class_name} nearby"
    measurement = template.format(value=value, class_name=rule.class_id or "animals")
    return f"{measurement} (threshold {rule.threshold:.10g})"
