"""An executor that minimises the time for which it holds the GIL."""

import time
from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.service import Service
from rclpy.waitable import Waitable
from sensor_msgs.msg import Image

_SERVICE_POLL_INTERVAL_SECONDS = 0.1
_IMAGE_BACKOFF_SECONDS = 0.012


class ThrottlingExecutor(SingleThreadedExecutor):
    """A single-threaded executor that throttles services, QoS events and raw images.

    rclpy rebuilds its wait set for every message, and each node has a dozen services. Services and QoS events are
    therefore included only periodically, so a request may wait until the next timer fires.

    rclpy also copies every image while it holds the GIL, so a camera that is much faster than the detector would
    starve it. Raw images are therefore left in their queue for a short time after a frame is skipped.
    """

    def __init__(self) -> None:
        super().__init__()
        self._should_poll_services = True
        self._next_service_poll_time = 0.0
        self._is_backing_off = False
        self._backoff_end_time = 0.0

    def run_next_callback(self, has_skipped_frames: bool) -> None:
        """Wait for one callback and run it.

        Args:
            has_skipped_frames: Whether a node has skipped a frame since the previous call.
        """
        now = time.monotonic()
        if has_skipped_frames and now >= self._backoff_end_time:
            self._backoff_end_time = now + _IMAGE_BACKOFF_SECONDS
        self._is_backing_off = now < self._backoff_end_time
        self.spin_once(self._backoff_end_time - now if self._is_backing_off else None)

    def get_nodes(self) -> list[Node]:
        """Return the nodes. rclpy calls this once per wait set, so it also decides whether that includes services."""
        now = time.monotonic()
        self._should_poll_services = now >= self._next_service_poll_time
        if self._should_poll_services:
            self._next_service_poll_time = now + _SERVICE_POLL_INTERVAL_SECONDS
        return super().get_nodes()

    def can_execute(self, entity: Any) -> bool:
        """Return whether `entity` belongs in the current wait set."""
        if self._is_backing_off and getattr(entity, "msg_type", None) is Image:
            return False
        if not self._should_poll_services and isinstance(entity, Service | Waitable):
            return False
        return super().can_execute(entity)
