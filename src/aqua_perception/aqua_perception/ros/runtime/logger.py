"""The ROS logger of the nodes."""

from typing import Any

from rclpy.impl.rcutils_logger import RcutilsLogger

from aqua_perception.utils.control_characters import escape_control_characters


class EscapingLogger(RcutilsLogger):
    """Escapes the control characters in file names, class names and frame ids. It does not throttle."""

    def log(self, message: str, severity: int, **kwargs: Any) -> bool:
        # A logger allows one severity per call site, and every message passes through this one.
        return RcutilsLogger(self.name).log(escape_control_characters(message), severity, **kwargs)
