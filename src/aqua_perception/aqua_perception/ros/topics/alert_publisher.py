"""The `alerts` topic."""

from collections import deque
from collections.abc import Mapping

from aqua_perception_msgs.msg import Alert as AlertMessage
from rclpy.node import Node
from std_msgs.msg import Header

from aqua_perception.counting.alerts import Alert
from aqua_perception.counting.settings import MAX_RULES
from aqua_perception.ros.topics.qos import create_transient_local_qos

_BASE_HISTORY_DEPTH = 4 * MAX_RULES
_SEVERITY_CODES = {"info": AlertMessage.INFO, "warning": AlertMessage.WARNING, "error": AlertMessage.ERROR}


class AlertPublisher:
    """Publishes alert transitions, and keeps every active alert in the history that a late subscriber receives.

    Args:
        node: The publishing node.
        active_alerts: A live view of the active alerts, by rule.
        max_object_alerts: The number of per-object alerts that can be active at once. It is added to the history depth.
    """

    def __init__(self, node: Node, active_alerts: Mapping[str, Alert], max_object_alerts: int = 0) -> None:
        self._history_depth = _BASE_HISTORY_DEPTH + max_object_alerts
        self._publisher = node.create_publisher(AlertMessage, "alerts", create_transient_local_qos(self._history_depth))
        self._logger = node.get_logger()
        self._active_alerts = active_alerts
        self._history: deque[tuple[Header, Alert]] = deque()  # mirrors the DDS history

    def publish(self, header: Header, alert: Alert) -> None:
        """Log and publish an alert that was raised or cleared."""
        transition = "raised" if alert.active else "cleared"
        self._logger.info(f"alert '{alert.rule}' {transition}: {alert.message}")

        # An active alert that is evicted from the history is published again, which may evict another.
        for _ in range(self._history_depth):
            self._publisher.publish(_build_alert_message(header, alert))
            self._history.append((header, alert))
            if len(self._history) <= self._history_depth:
                return
            header, alert = self._history.popleft()
            if self._active_alerts.get(alert.rule) is not alert:
                return


def _build_alert_message(header: Header, alert: Alert) -> AlertMessage:
    return AlertMessage(
        header=header,
        rule=alert.rule,
        class_id=alert.class_id,
        severity=_SEVERITY_CODES[alert.severity],
        active=alert.active,
        count=alert.count,
        message=alert.message,
    )
