"""A node's status on `/diagnostics` (REP 107) and on the console."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from rclpy.qos import QoSCompatibility, qos_check_compatible
from std_msgs.msg import Header

from aqua_perception.ros.runtime.frame_statistics import Throughput
from aqua_perception.utils.control_characters import escape_control_characters

REPORT_INTERVAL_SECONDS = 1.0

_QUEUE_DEPTH = 10
_FIRST_LOGGED_REPORT = 3
_REPORTS_PER_LOG_LINE = 5
_SKIP_HISTORY_REPORTS = 4
_MAX_SKIPPED_FRACTION = 0.2
_MAX_TRANSIENT_SKIP_COUNT = 5  # a brief stall can cause this many
_SLOW_FRAME_SECONDS = 1.0
_SYSTEM_TOPIC_PREFIXES = ("/parameter_events", "/diagnostics", "/tf")


@dataclass(frozen=True)
class NodeStatus:
    """A snapshot of everything that a node reports.

    Attributes:
        state: The label of the lifecycle state.
        activation_error: Why the last activation failed, if it did.
        throughput: The recent frame rate and latency.
        processed_count: Frames processed since the start.
        skipped_count: Frames replaced by a newer one before processing.
        failed_count: Frames dropped because of an error.
        recent_error: The error of the latest such frame, if it is recent.
        busy_seconds: The time spent so far on the current frame.
        idle_reason: The explanation to report if no frames are processed. None if being idle is normal.
        warnings: Problems to report while frames are processed.
        notice: Information to append while frames are processed. It does not raise the level.
        summary: A line to log periodically while frames are processed.
        key_values: Additional entries for the diagnostic message.
    """

    state: str
    activation_error: str | None = None
    throughput: Throughput = field(default_factory=Throughput)
    processed_count: int = 0
    skipped_count: int = 0
    failed_count: int = 0
    recent_error: str | None = None
    busy_seconds: float = 0.0
    idle_reason: str | None = None
    warnings: Sequence[str] = ()
    notice: str | None = None
    summary: str | None = None
    key_values: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_processing(self) -> bool:
        """Whether frames have been completed recently."""
        return self.throughput.rate_hz > 0

    def format_throughput(self) -> str:
        """Return the frame rate, latency and skipped count as text."""
        rate_hz, latency_ms = self.throughput
        return f"{rate_hz:.1f} frames/s, {latency_ms:.1f} ms latency, {self.skipped_count} skipped"


class Diagnostics:
    """Reports the status that `get_status` returns, and any QoS mismatch on the outputs of `node`."""

    def __init__(self, node: Node, get_status: Callable[[], NodeStatus]) -> None:
        self._node = node
        self._get_status = get_status
        self._report_count = 0
        self._recent_statuses: deque[NodeStatus] = deque(maxlen=_SKIP_HISTORY_REPORTS)
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", _QUEUE_DEPTH)

    def publish_report(self) -> None:
        """Publish one report, and log every fifth. Call this every `REPORT_INTERVAL_SECONDS`."""
        status = self._get_status()
        if status.is_processing:
            self._recent_statuses.append(status)
        else:
            self._recent_statuses.clear()
        level, message = self._evaluate_status(status)
        self._publisher.publish(self._build_message(status, level, message))

        self._report_count += 1
        if self._report_count % _REPORTS_PER_LOG_LINE == _FIRST_LOGGED_REPORT:
            if level != DiagnosticStatus.OK:
                self._node.get_logger().warning(message)
            if status.is_processing and status.summary:
                self._node.get_logger().info(status.summary)

    def _build_message(self, status: NodeStatus, level: bytes, message: str) -> DiagnosticArray:
        key_values = {
            "state": status.state,
            "rate_hz": f"{status.throughput.rate_hz:.2f}",
            "latency_ms": f"{status.throughput.latency_ms:.2f}",
            "frames": status.processed_count,
            "skipped_frames": status.skipped_count,
            "failed_frames": status.failed_count,
            **status.key_values,
        }
        entry = DiagnosticStatus(
            level=level,
            name=f"{self._node.get_fully_qualified_name().lstrip('/')}: pipeline",
            message=escape_control_characters(message),
            hardware_id=self._node.get_namespace(),
            values=[
                KeyValue(key=key, value=escape_control_characters(str(value))) for key, value in key_values.items()
            ],
        )
        return DiagnosticArray(header=Header(stamp=self._node.get_clock().now().to_msg()), status=[entry])

    def _evaluate_status(self, status: NodeStatus) -> tuple[bytes, str]:
        """Return the diagnostic level and message."""
        if status.activation_error:
            return DiagnosticStatus.ERROR, f"activation failed: {status.activation_error}"
        if status.state != "active":
            return DiagnosticStatus.WARN, f"{status.state}: no frames are read until the node is activated"

        frame_problems = list(self._find_frame_problems(status))
        problems = [*frame_problems, *self._find_qos_mismatches()]
        if not status.is_processing:
            if not problems:
                return DiagnosticStatus.OK, "idle"
            level = DiagnosticStatus.ERROR if frame_problems else DiagnosticStatus.WARN
            return level, _join_unique(problems)
        notices = [status.notice] if status.notice else []
        if problems:
            return DiagnosticStatus.WARN, _join_unique([*problems, *notices])
        return DiagnosticStatus.OK, _join_unique([status.format_throughput(), *notices])

    def _find_frame_problems(self, status: NodeStatus) -> Iterator[str]:
        if status.recent_error:
            yield f"skipping frames: {status.recent_error}"
        if status.is_processing:
            oldest_status = self._recent_statuses[0]
            skipped_count = status.skipped_count - oldest_status.skipped_count
            frame_count = skipped_count + status.processed_count - oldest_status.processed_count
            if skipped_count > max(_MAX_TRANSIENT_SKIP_COUNT, _MAX_SKIPPED_FRACTION * frame_count):
                rate_hz = status.throughput.rate_hz
                yield f"too slow: {skipped_count / frame_count:.0%} of frames are skipped, at {rate_hz:.1f} frames/s"
            yield from status.warnings
        elif status.busy_seconds > _SLOW_FRAME_SECONDS:
            yield f"too slow: one frame has taken {status.busy_seconds:.0f} s so far"
        elif status.idle_reason and not status.recent_error:
            yield f"no input: {status.idle_reason}"

    def _find_qos_mismatches(self) -> Iterator[str]:
        """Describe each subscriber that receives nothing because it requests more than a publisher offers."""
        node = self._node
        for publisher in node.publishers:
            topic = publisher.topic_name
            if topic.startswith(_SYSTEM_TOPIC_PREFIXES):
                continue
            # The offered profile is read from the graph, since the publisher's own copy leaves its durations unset.
            publisher_infos = node.get_publishers_info_by_topic(topic)
            own_info = next((info for info in publisher_infos if info.node_name == node.get_name()), None)
            if own_info is None:
                continue
            for subscriber_info in node.get_subscriptions_info_by_topic(topic):
                compatibility, reason = qos_check_compatible(own_info.qos_profile, subscriber_info.qos_profile)
                if compatibility == QoSCompatibility.ERROR:
                    cause = reason.removeprefix("ERROR: ").partition(";")[0]
                    yield f"mismatched QoS: '{subscriber_info.node_name}' receives no messages on {topic} ({cause})"


def _join_unique(messages: Sequence[str]) -> str:
    return "; ".join(dict.fromkeys(messages))
