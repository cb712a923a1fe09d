"""The `restoration` node: subscribes to `image` and publishes `image_restored`, also compressed, and `camera_info`."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aqua_perception.core.clock import StreamClock
from aqua_perception.core.frame import Frame
from aqua_perception.counting.settings import CalibrationSettings, CameraInfoTopicSettings
from aqua_perception.restoration.restorer import Restorer
from aqua_perception.restoration.settings import RestorationSettings
from aqua_perception.ros.launching.node_config import NodeConfig
from aqua_perception.ros.launching.wiring import validate_topic_parameters
from aqua_perception.ros.nodes.camera_info_topics import CameraInfoRelay
from aqua_perception.ros.runtime.diagnostics import NodeStatus
from aqua_perception.ros.runtime.parameters import NodeParameters
from aqua_perception.ros.runtime.pipeline_node import CameraFrame, PipelineNode
from aqua_perception.ros.topics.bus import IntraProcessBus
from aqua_perception.ros.topics.image_publisher import ImagePublisher
from aqua_perception.sensors.headers import get_stamp_seconds
from aqua_perception.utils.devices import Device, create_on_device


class RestorationNodeSettings(CalibrationSettings, CameraInfoTopicSettings, RestorationSettings):
    """The restoration settings, the device that restores full-resolution images, and the calibration to publish."""

    device: Device = "auto"


class _CorrectionBackend(NamedTuple):
    device: str
    apply_correction: Callable[[Frame], np.ndarray]  # returns the restored image at full resolution


class RestorationNode(PipelineNode):
    """Estimates each frame's correction, and applies it at full resolution only for a DDS subscriber.

    Nodes in the same process receive the frame with its correction, and apply it at the size that they need.
    """

    def __init__(self, bus: IntraProcessBus, config: NodeConfig) -> None:
        super().__init__("restoration", bus, config)
        parameters = NodeParameters(self, RestorationNodeSettings, config)
        self._requested_device = parameters.settings.device
        self._backend = _create_cpu_backend()
        self._restorer = Restorer(parameters.settings, ThreadPoolExecutor(1))
        self._stream_clock = StreamClock()
        parameters.declare_parameters(self._apply_settings)
        self._image_publisher = ImagePublisher(self, bus, "image_restored", self._render_image)
        self.start_frame_worker(self._restore_frames, lambda: self._image_publisher.has_dds_subscribers)
        self.subscribe_camera("image", has_subscribers=self._has_subscribers)
        settings = parameters.settings
        validate_topic_parameters(settings.model_dump())
        self._camera_info_relay = CameraInfoRelay(self, "image_restored", settings.camera_info_topic, settings)

    def poll(self) -> None:
        super().poll()
        self._camera_info_relay.poll()

    def load_resources(self) -> None:
        self._backend = create_on_device(self._requested_device, _create_gpu_backend, _create_cpu_backend)

    def release_resources(self) -> None:
        self._backend = _create_cpu_backend()

    def get_status(self) -> NodeStatus:
        return replace(super().get_status(), key_values={"device": self._backend.device})

    def _has_subscribers(self) -> bool:
        return self._image_publisher.has_subscribers or self._camera_info_relay.has_subscribers

    def _apply_settings(self, settings: RestorationNodeSettings, changed_names: set[str]) -> None:
        self._restorer.settings = settings

    def _render_image(self, frame: Frame) -> np.ndarray:
        return self._backend.apply_correction(frame)

    def _restore_frames(self, camera_frames: list[CameraFrame]) -> None:
        camera_frame = camera_frames[0]  # the node has one camera
        stream_time = self._stream_clock.update(get_stamp_seconds(camera_frame.header), time.monotonic())
        if stream_time.is_rewound:
            self._restorer.reset()
        restored_frame = self._restorer(camera_frame.frame.source, stream_time.time)
        self._camera_info_relay.publish(camera_frame.header, restored_frame.size)
        self._image_publisher.publish(camera_frame.header, restored_frame)
        if self._restorer.settings.mode == "underwater":
            self.check_image_quality(camera_frame)


def _create_cpu_backend() -> _CorrectionBackend:
    return _CorrectionBackend("cpu", lambda frame: frame.pixels)


def _create_gpu_backend(device: str) -> _CorrectionBackend:
    from aqua_perception.restoration.gpu import GpuCorrector  # imports torch

    return _CorrectionBackend(device, GpuCorrector(device))
