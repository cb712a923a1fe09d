"""Alerts, and the set of active ones."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType

from aqua_perception.counting.settings import Severity


@dataclass(frozen=True)
class Alert:
    """A transition of one alert: raised if `active`, otherwise cleared. The field names are a stored format."""

    rule: str
    class_id: str
    severity: Severity
    active: bool
    count: int
    message: str
    pond: str = ""
    box: tuple[float, ...] = ()  # xyxy in pixels, if the alert is about one object
    snapshot: str = ""  # the path of the image that was saved when it was raised


def create_built_in_alert(rule: str, is_active: bool, message: str) -> Alert:
    """Return a transition of `stale` or of a camera alert."""
    return Alert(rule, class_id="", severity="error", active=is_active, count=0, message=message)


class AlertManager:
    """The only owner of the active alerts. Evaluators, publishers and storage read `active`."""

    def __init__(self) -> None:
        self._active: dict[str, Alert] = {}
        self.active: Mapping[str, Alert] = MappingProxyType(self._active)  # by rule, oldest first

    def apply_transitions(self, transitions: Iterable[Alert]) -> None:
        """Add the raised alerts to the active set, and remove the cleared ones."""
        for alert in transitions:
            self._active.pop(alert.rule, None)
            if alert.active:
                self._active[alert.rule] = alert
