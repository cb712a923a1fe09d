"""The `counter` node: subscribes to `detections`, and publishes `tracks`, `counts`, `alerts` and the map."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from aqua_perception_msgs.msg import Counts
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection2DArray, LabelInfo

from aqua_perception.core.detections import Detections
from aqua_perception.counting.association import MAX_TRACKS
from aqua_perception.counting.settings import BUILT_IN_RULES, CounterSettings
from aqua_perception.errors import AquaError
from aqua_perception.pipeline.label_map import LabelMap
from aqua_perception.pipeline.live_counter import ImageLookup, LiveCounter, StampedDetections
from aqua_perception.ros.conversions.counts import CountState, build_counts_message
from aqua_perception.ros.conversions.detections import create_detections_encoder, parse_label_info
from aqua_perception.ros.launching.node_config import NodeConfig
from aqua_perception.ros.launching.source_type import select_state_directory
from aqua_perception.ros.nodes.counter_inputs import LocalizationInputs
from aqua_perception.ros.runtime import watchdog
from aqua_perception.ros.runtime.diagnostics import NodeStatus
from aqua_perception.ros.runtime.parameters import NodeParameters
from aqua_perception.ros.runtime.pipeline_node import PipelineNode
from aqua_perception.ros.topics.alert_publisher import AlertPublisher
from aqua_perception.ros.topics.bus import IntraProcessBus
from aqua_perception.ros.topics.map_publisher import MAP_INTERVAL_SECONDS, MapPublisher
from aqua_perception.ros.topics.publisher import TopicPublisher
from aqua_perception.ros.topics.qos import RESULT_QUEUE_DEPTH, create_transient_local_qos
from aqua_perception.ros.topics.stamped_buffer import StampedBuffer
from aqua_perception.sensors.images import LazyFrame
from aqua_perception.sensors.pending_frames import PendingFrame
from aqua_perception.storage.webhook import redact_webhook_url

_MAINTENANCE_INTERVAL_SECONDS = 0.5
_IMAGE_BUFFER_LENGTH = 8
_MAX_LISTED_ALERTS = 20  # in the diagnostics


class CounterNode(PipelineNode):
    """Connects a `LiveCounter` to its topics and services."""

    has_results = True

    def __init__(self, bus: IntraProcessBus, config: NodeConfig) -> None:
        super().__init__("counter", bus, config)
        select_state_directory(config)
        parameters = NodeParameters(self, CounterSettings, config)
        settings = parameters.settings
        self._lock = threading.Lock()  # a detector in this process calls from its own thread
        self._is_stopped = False
        self._images = StampedBuffer[LazyFrame](_IMAGE_BUFFER_LENGTH)
        self.subscribe_detections("detections", self._on_detections)
        self._image_input = self.subscribe_images("image", self._images.append)
        self._sensors = (
            None if settings.fixed_camera else LocalizationInputs(self, settings, self._lock, self._count_frames)
        )
        localizer = self._sensors.localizer if self._sensors else None
        image_lookup = ImageLookup(self._images.find_match, self._images.get_latest)
        is_respawn = self.restart_state.is_restarted
        restart_directory = self.restart_state.directory
        self._live = LiveCounter(
            settings,
            self.get_namespace(),
            restart_directory,
            localizer,
            image_lookup,
            is_respawn,
            config.export_directory,
        )

        # Anyone on the network can read parameters, so the webhook's secrets are redacted.
        redacted_webhook = redact_webhook_url(settings.webhook) if settings.webhook else ""
        parameters.declare_parameters(self._on_settings, webhook=redacted_webhook)
        self._create_outputs(bus, settings)
        self.create_subscription(LabelInfo, "label_info", self._on_label_info, create_transient_local_qos(1))
        self.create_steady_timer(_MAINTENANCE_INTERVAL_SECONDS, self._run_maintenance)
        self.get_logger().info(f"alert rules: {', '.join((*settings.alerts, *BUILT_IN_RULES))}")
        if settings.state_folder:
            self.get_logger().info(f"totals, alerts and snapshots are stored in '{self._live.recorder.directory}'")
        else:  # the last log lines are not shown if the terminal is closed or the launcher is terminated
            self.get_logger().info(f"the totals and the map will be saved in '{self._live.recorder.directory}'")

    def on_process_start(self) -> None:
        self._live.reset_timeout()

    def on_process_stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            self._live.recorder.close()

    def poll(self) -> None:
        super().poll()
        if self._sensors:
            self._sensors.poll()
        self._count_frames()

    def get_status(self) -> NodeStatus:
        status = super().get_status()
        live = self._live
        with self._lock:
            warnings = live.get_warnings()
            error = live.localization_error
            notice = f"counting in 2D: {self._sensors.describe_error(error)}" if self._sensors and error else None
            if notice and self._map_publisher and (live.needs_positions or self._map_publisher.has_controller):
                warnings.append(notice)
            if live.counter.settings.fixed_camera and not self._images:
                warnings.append(f"no camera checks or snapshots: {self._image_input.diagnose_missing_input()}")
            positions = "on" if live.has_position else notice or "off"
            storage_warnings = live.recorder.get_warnings()
            class_counts = [f"{name} {count.visible}/{count.total}" for name, count in live.counter.counts.items()]
            active_rules = list(live.pipeline.active_alerts)[:_MAX_LISTED_ALERTS]
        summary = f"in view/total: {', '.join(class_counts) or 'nothing yet'}"
        return replace(
            status,
            idle_reason="; ".join((f"{status.idle_reason}; counts are stale ({summary})", *storage_warnings)),
            warnings=warnings,
            notice=notice,
            summary=summary,
            key_values={"active_alerts": ", ".join(active_rules), "positions": positions},
        )

    def _create_outputs(self, bus: IntraProcessBus, settings: CounterSettings) -> None:
        encode_tracks = create_detections_encoder()
        self._tracks = TopicPublisher(self, bus, "tracks", Detection2DArray, encode_tracks, RESULT_QUEUE_DEPTH)
        self._counts = TopicPublisher(self, bus, "counts", Counts, build_counts_message, RESULT_QUEUE_DEPTH)
        active_alerts = self._live.pipeline.active_alerts
        self._alerts = AlertPublisher(self, active_alerts, MAX_TRACKS if settings.fixed_camera else 0)
        for alert in active_alerts.values():
            self._alerts.publish(self.create_header(), alert)

        self.create_service(Trigger, "reset", partial(self._handle_request, self._live.reset_totals))
        self._map_publisher = None if settings.fixed_camera else MapPublisher(self, self._live.counter, self._lock)
        if self._map_publisher:
            self.create_steady_timer(MAP_INTERVAL_SECONDS, partial(self._publish_map, self._map_publisher))
            self.create_service(Trigger, "save_map", partial(self._handle_request, self._live.recorder.export_map))

    def _on_settings(self, settings: CounterSettings, changed_names: set[str]) -> None:
        with self._lock:
            self._live.update_settings(settings)

    def _on_label_info(self, message: LabelInfo) -> None:
        try:
            with self._lock:
                self._live.set_labels(LabelMap(parse_label_info(message)))
        except AquaError as error:
            self.fatal_error = error

    def _on_detections(self, header: Header, detections: Detections) -> None:
        arrival_time = time.monotonic()
        with self._lock, self.catch_frame_errors():
            self._live.add_detections(header, detections, arrival_time)
        self._count_frames()

    def _count_frames(self) -> None:
        with self._lock:
            if self._is_stopped:
                return
            for frame in self._live.pop_ready_frames():
                self.run_frame_callback(partial(self._count_frame, frame), [frame.arrival_time])

    def _count_frame(self, frame: PendingFrame[StampedDetections]) -> None:
        header = frame.payload.header
        result = self._live.count_frame(frame)
        if self._map_publisher and frame.view:
            self._map_publisher.set_view(header, frame.view)
        for alert in result.alerts:
            self._alerts.publish(header, alert)
        self._counts.publish(header, CountState(result.counts, self._live.pipeline.is_stale))
        self._tracks.publish(header, result.tracks)

    def _run_maintenance(self) -> None:
        live = self._live
        header = self.create_header()
        with self._lock:
            for alert in live.run_maintenance():
                self._alerts.publish(header, alert)
            if live.has_timed_out or not live.has_counted_frames or not self.is_active:
                self._counts.publish(header, CountState(live.counter.counts, is_stale=True))

    def _publish_map(self, publisher: MapPublisher) -> None:
        with self.catch_frame_errors():
            publisher.publish(self._live.pipeline.is_stale)

    def _handle_request(
        self, write_files: Callable[[], Path | None], request: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        watchdog.cancel_timeout()  # writing a large map can take longer
        try:
            with self._lock:
                path = write_files()
        except AquaError as error:
            return Trigger.Response(success=False, message=str(error))
        return Trigger.Response(success=True, message=str(path or ""))
