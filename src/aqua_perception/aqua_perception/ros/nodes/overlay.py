"""The `overlay` node: subscribes to `image`, `tracks` and `counts`, and publishes `image_overlay`."""

import threading
import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from aqua_perception_msgs.msg import Counts
from std_msgs.msg import Header

from aqua_perception.core.detections import Detections
from aqua_perception.core.drawing import draw_overlay
from aqua_perception.core.frame import Frame
from aqua_perception.ros.conversions.counts import CountState, parse_counts_message
from aqua_perception.ros.launching.node_config import NodeConfig
from aqua_perception.ros.runtime.diagnostics import NodeStatus
from aqua_perception.ros.runtime.parameters import NodeParameters
from aqua_perception.ros.runtime.pipeline_node import PipelineNode
from aqua_perception.ros.runtime.worker import LatestItemWorker
from aqua_perception.ros.topics.bus import IntraProcessBus
from aqua_perception.ros.topics.image_publisher import ImagePublisher
from aqua_perception.ros.topics.qos import RESULT_QUEUE_DEPTH
from aqua_perception.ros.topics.stamped_buffer import StampedBuffer
from aqua_perception.ros.topics.subscription import MessageDecoder
from aqua_perception.sensors.images import LazyFrame
from aqua_perception.utils.settings import Settings

_BUFFER_CAPACITY = 20  # unmatched images, and unmatched tracks
_TRACKS_TIMEOUT_SECONDS = 2.0


class _OverlayJob(NamedTuple):
    header: Header
    image: LazyFrame
    tracks: Detections | None
    count_state: CountState


class OverlayNode(PipelineNode):
    """Draws tracks on the image with the same stamp. It subscribes and draws only while it has a subscriber."""

    def __init__(self, bus: IntraProcessBus, config: NodeConfig) -> None:
        super().__init__("overlay", bus, config)
        NodeParameters(self, Settings, config)  # the node has no settings, so this only reports unknown parameters
        self._drawing_worker = LatestItemWorker("overlay", self._process_jobs)
        self.worker = self._drawing_worker
        self._unmatched_images = StampedBuffer[LazyFrame](_BUFFER_CAPACITY)
        self._unmatched_tracks = StampedBuffer[Detections](_BUFFER_CAPACITY)
        self._matching_lock = threading.Lock()  # images and tracks may arrive on different threads
        self._count_state = CountState({}, is_stale=False)
        self._last_tracks_time = 0.0

        self._overlay_publisher = ImagePublisher(self, bus, "image_overlay")
        self._image_input = self.subscribe_images("image", self._on_image, self._has_subscribers)
        self._tracks_input = self.subscribe_detections("tracks", self._on_tracks, self._has_subscribers)
        counts_decoder = MessageDecoder(Counts, parse_counts_message)
        self.subscribe_topic("counts", counts_decoder, self._on_counts, RESULT_QUEUE_DEPTH, self._has_subscribers)

    def poll(self) -> None:
        super().poll()
        if not (self.is_active and self._has_subscribers()):
            self._unmatched_images.clear()

    def get_status(self) -> NodeStatus:
        return replace(super().get_status(), idle_reason=self._get_idle_reason())

    def _get_idle_reason(self) -> str | None:
        if not self._has_subscribers():
            return None
        if not self._unmatched_images:
            return self._image_input.diagnose_missing_input()
        if not self._unmatched_tracks:
            return self._tracks_input.diagnose_missing_input()
        return f"no stamp on {self._tracks_input.topic} matches a recent image on {self._image_input.topic}"

    def _has_subscribers(self) -> bool:
        return self._overlay_publisher.has_subscribers

    def _have_tracks_stopped(self) -> bool:
        """Return whether images should be drawn without tracks. During a camera alert, tracks still arrive."""
        return self._count_state.is_stale and time.monotonic() - self._last_tracks_time > _TRACKS_TIMEOUT_SECONDS

    def _on_counts(self, header: Header, count_state: CountState) -> None:
        self._count_state = count_state

    def _on_image(self, header: Header, image: LazyFrame) -> None:
        with self._matching_lock:
            tracks = self._unmatched_tracks.pop_match(header)
            if tracks is None:
                self._unmatched_images.append(header, image)
            else:
                self._unmatched_images.clear()
        if tracks is not None or self._have_tracks_stopped():
            self._drawing_worker.submit_item(_OverlayJob(header, image, tracks, self._count_state))

    def _on_tracks(self, header: Header, tracks: Detections) -> None:
        self._last_tracks_time = time.monotonic()
        with self._matching_lock:
            image = self._unmatched_images.pop_match(header)
            if image is None:
                self._unmatched_tracks.append(header, tracks)
                return
            self._unmatched_tracks.clear()
        self._drawing_worker.submit_item(_OverlayJob(header, image, tracks, self._count_state))

    def _process_jobs(self, jobs: list[_OverlayJob]) -> None:
        for job in jobs:
            self.run_frame_callback(partial(self._publish_overlay, job))

    def _publish_overlay(self, job: _OverlayJob) -> None:
        frame = job.image.get_frame(needs_full_resolution=True)
        overlay = draw_overlay(frame.pixels, job.tracks, job.count_state.counts, job.count_state.is_stale)
        self._overlay_publisher.publish(job.header, Frame(overlay))
