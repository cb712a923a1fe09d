"""The `detector` node: subscribes to `image` and publishes `detections` and `label_info`, for each camera."""

import time
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import partial

from pydantic import Field
from vision_msgs.msg import Detection2DArray, LabelInfo, VisionClass

from aqua_perception.detection.detector import Detector
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.errors import AquaError, format_error
from aqua_perception.models.exports import read_model_info
from aqua_perception.models.model_file import find_model
from aqua_perception.pipeline.domain_monitor import DomainMonitor
from aqua_perception.ros.conversions.detections import create_detections_encoder
from aqua_perception.ros.launching.node_config import MAX_CAMERAS, NodeConfig
from aqua_perception.ros.launching.wiring import UNRESTORED_IMAGE_TOPIC, add_camera_prefix
from aqua_perception.ros.runtime.diagnostics import NodeStatus
from aqua_perception.ros.runtime.lifecycle import free_unused_memory
from aqua_perception.ros.runtime.parameters import NodeParameters
from aqua_perception.ros.runtime.pipeline_node import CameraFrame, PipelineNode
from aqua_perception.ros.topics.bus import IntraProcessBus
from aqua_perception.ros.topics.publisher import TopicPublisher
from aqua_perception.ros.topics.qos import RESULT_QUEUE_DEPTH, create_transient_local_qos
from aqua_perception.ros.topics.subscription import TopicSubscription
from aqua_perception.utils.concurrency import run_in_daemon_thread

_CAMERA_TIMEOUT_SECONDS = 5.0  # without results for one camera while others have them
_MODEL_LOAD_WAIT_SECONDS = 1.0  # a parameter request blocks this long, so that its response can report a load error
_LOAD_ERROR_DISPLAY_SECONDS = 30.0
_MAX_CONSECUTIVE_FAILURES = 30  # of inference, after which the model is reloaded
_DOMAIN_WINDOW_LENGTH = 60  # samples, at one per second
_CAMERA_NAME_PATTERN = "[A-Za-z_][A-Za-z0-9_]*"


class DetectorNodeSettings(DetectorSettings):
    """The detector settings, and the cameras to subscribe to."""

    cameras: str = Field(
        "",
        frozen=True,
        pattern=f"^({_CAMERA_NAME_PATTERN}(,{_CAMERA_NAME_PATTERN}){{0,{MAX_CAMERAS - 1}}})?$",
        description="Camera names, such as front,down. Each prefixes its own topics: front/image, front/detections.",
    )


class DetectorNode(PipelineNode):
    """Publishes one array per processed frame, even if it is empty. The model can be replaced at run time.

    If `unrestored_image` is remapped, a model that was trained on raw images reads it instead of `image`.
    """

    def __init__(self, bus: IntraProcessBus, config: NodeConfig) -> None:
        super().__init__("detector", bus, config)
        self._node_parameters = NodeParameters(self, DetectorNodeSettings, config)
        settings = self._node_parameters.settings
        _validate_model(settings.model)  # fails at start-up even if the node is activated later
        self._node_parameters.declare_parameters(self._apply_settings)

        self._detector: Detector | None = None
        self._pending_detector: Future[Detector] | None = None
        self._consecutive_failure_count = 0
        self._load_error: str | None = None
        self._load_error_time = 0.0
        self._domain_monitors: dict[str, DomainMonitor] = {}  # by topic

        camera_names = list(dict.fromkeys(settings.cameras.split(",")))
        self._label_publishers = [
            self.create_publisher(LabelInfo, add_camera_prefix(name, "label_info"), create_transient_local_qos(1))
            for name in camera_names
        ]
        detections_topics = [add_camera_prefix(name, "detections") for name in camera_names]
        self._detections_publishers = [
            TopicPublisher(self, bus, topic, Detection2DArray, create_detections_encoder(), RESULT_QUEUE_DEPTH)
            for topic in detections_topics
        ]
        self._last_result_times = [time.monotonic()] * len(camera_names)
        self.start_frame_worker(self._detect_objects)
        unrestored_topic = add_camera_prefix(camera_names[0], UNRESTORED_IMAGE_TOPIC)
        unmapped_topic = self.resolve_topic_name(unrestored_topic, only_expand=True)
        has_unrestored_input = self.resolve_topic_name(unrestored_topic) != unmapped_topic
        topics = ("image", UNRESTORED_IMAGE_TOPIC) if has_unrestored_input else ("image",)
        self._inputs_by_topic = {topic: self._subscribe_cameras(camera_names, topic) for topic in topics}
        self.inputs = self._inputs_by_topic["image"]

    def load_resources(self) -> None:
        self._install_detector(_create_detector(self._node_parameters.settings))

    def release_resources(self) -> None:
        self._detector = None
        self._pending_detector = None
        if self.worker:
            self.worker.cancel_pending_items()

    def poll(self) -> None:
        super().poll()
        if self._detector is None:
            return
        if self._pending_detector is None and self._consecutive_failure_count >= _MAX_CONSECUTIVE_FAILURES:
            self._pending_detector = run_in_daemon_thread(_create_detector, self._node_parameters.settings)
            self._consecutive_failure_count = 0
        if self._pending_detector and self._pending_detector.done():
            self._finish_model_swap(self._pending_detector, previous_model=self._detector.settings.model)

    def get_status(self) -> NodeStatus:
        status = super().get_status()
        detector = self._detector
        if detector is None:
            return status
        now = time.monotonic()
        warnings = list(status.warnings)
        for subscription, last_result_time in zip(self.inputs, self._last_result_times, strict=True):
            if now - last_result_time > _CAMERA_TIMEOUT_SECONDS:
                warnings.append(subscription.diagnose_missing_input())
        if self._load_error and now - self._load_error_time < _LOAD_ERROR_DISPLAY_SECONDS:
            warnings.append(self._load_error)
        return replace(
            status,
            warnings=warnings,
            notice=self._describe_domain_shift(),
            summary=f"{_describe_detector(detector)}: {status.format_throughput()}",
            key_values={"model": detector.path.stem, "device": detector.backend.description},
        )

    def _describe_domain_shift(self) -> str | None:
        messages = [monitor.describe_shift() for monitor in self._domain_monitors.copy().values()]
        return next(filter(None, messages), None)

    def _subscribe_cameras(self, camera_names: list[str], topic: str) -> list[TopicSubscription]:
        is_needed = partial(self._is_topic_selected, topic)
        return [
            self.subscribe_camera(add_camera_prefix(name, topic), camera_index, is_needed)
            for camera_index, name in enumerate(camera_names)
        ]

    def _is_topic_selected(self, topic: str) -> bool:
        detector = self._detector
        return detector is not None and topic == self._select_topic(detector)

    def _select_topic(self, detector: Detector) -> str:
        is_raw = detector.info.detect_on == "raw" and UNRESTORED_IMAGE_TOPIC in self._inputs_by_topic
        return UNRESTORED_IMAGE_TOPIC if is_raw else "image"

    def _apply_settings(self, settings: DetectorNodeSettings, changed_names: set[str]) -> None:
        """Apply thresholds immediately. A new model loads on another thread while the current one keeps running."""
        is_model_changed = "model" in changed_names
        if is_model_changed:
            _validate_model(settings.model)
        if self._detector is None:
            return
        if is_model_changed:
            self._start_model_swap(settings)
        self._detector.settings = settings.model_copy(update={"model": self._detector.settings.model})
        self._publish_labels(self._detector)

    def _start_model_swap(self, settings: DetectorNodeSettings) -> None:
        if self._pending_detector:
            raise AquaError("another model is still being loaded")
        future = run_in_daemon_thread(_create_detector, settings)
        wait([future], _MODEL_LOAD_WAIT_SECONDS)
        if future.done():
            future.result()  # raises a load error, which rejects the change
        self._pending_detector = future

    def _finish_model_swap(self, future: Future[Detector], previous_model: str) -> None:
        self._pending_detector = None
        self._load_error = None
        error = future.exception()
        if error:
            self._load_error = f"keeping the model '{previous_model}': {format_error(error)}"
            self._load_error_time = time.monotonic()
            self.get_logger().error(self._load_error)
            self._node_parameters.revert_parameters(model=previous_model)
        else:
            self._install_detector(future.result())
            free_unused_memory()

    def _install_detector(self, detector: Detector) -> None:
        detector.settings = self._node_parameters.settings  # thresholds may have changed while it was loading
        self._detector = detector
        self._domain_monitors = {}
        self.inputs = self._inputs_by_topic[self._select_topic(detector)]
        self._publish_labels(detector)
        topics = ", ".join(subscription.topic for subscription in self.inputs)
        self.get_logger().info(f"{_describe_detector(detector)}, reading {topics}")

    def _publish_labels(self, detector: Detector) -> None:
        class_map = [VisionClass(class_id=index, class_name=name) for index, name in enumerate(detector.info.classes)]
        message = LabelInfo(header=self.create_header(), class_map=class_map, threshold=detector.confidence)
        for publisher in self._label_publishers:
            publisher.publish(message)

    def _detect_objects(self, camera_frames: list[CameraFrame]) -> None:
        detector = self._detector  # read once, since the executor thread may replace it
        if detector is None:
            return
        inputs = self._inputs_by_topic[self._select_topic(detector)]
        # A frame that was queued before a model swap may come from the other topic.
        camera_frames = [frame for frame in camera_frames if frame.topic == inputs[frame.camera_index].topic]
        if not camera_frames:
            return
        try:
            batch_detections = detector.batch([camera_frame.frame for camera_frame in camera_frames])
        except RuntimeError:  # from the back end, for example when a GPU is out of memory
            self._consecutive_failure_count += 1
            raise
        self._consecutive_failure_count = 0

        # DDS subscribers come first, since a counter in this process runs on this thread and would delay them.
        results = list(zip(camera_frames, batch_detections, strict=True))
        for camera_frame, detections in results:
            self._detections_publishers[camera_frame.camera_index].publish_to_dds(camera_frame.header, detections)
            self._last_result_times[camera_frame.camera_index] = time.monotonic()
        for camera_frame, detections in results:
            self._detections_publishers[camera_frame.camera_index].publish_in_process(camera_frame.header, detections)
            if not detector.info.surface:
                self.check_image_quality(camera_frame)
            self._update_domain_monitor(detector, camera_frame)

    def _update_domain_monitor(self, detector: Detector, camera_frame: CameraFrame) -> None:
        monitors = self._domain_monitors
        topic = camera_frame.topic
        if topic not in monitors:
            # A frame from a restoration node in this process still holds its raw pixels.
            has_restored_pixels = camera_frame.is_from_restoration and camera_frame.frame.correction is None
            profile = detector.info.appearance.get("restored" if has_restored_pixels else "raw")
            monitors[topic] = DomainMonitor(profile, _DOMAIN_WINDOW_LENGTH)
        monitors[topic].update(camera_frame.frame.decoded_image, camera_frame.arrival_time)


def _validate_model(model: str) -> None:
    """Raise `AquaError` if the model is missing or corrupt. Its network is not built."""
    read_model_info(find_model(model))


def _create_detector(settings: DetectorSettings) -> Detector:
    return Detector(settings, is_video=True)


def _describe_detector(detector: Detector) -> str:
    return f"{detector.path.stem} on {detector.backend.description}"
