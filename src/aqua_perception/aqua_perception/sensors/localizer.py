"""Computes each frame's camera view from a calibration, a pose and a range to the seabed."""

from collections import deque
from dataclasses import replace

import numpy as np

from aqua_perception.core.image_ops import Size
from aqua_perception.counting.settings import DEFAULT_FIXED_FRAME, CalibrationSettings, LocalizationSettings
from aqua_perception.errors import format_error
from aqua_perception.mapping.camera_model import CameraModel
from aqua_perception.mapping.camera_view import CameraView
from aqua_perception.sensors.altimeter import Altimeter
from aqua_perception.sensors.calibration import CalibrationSource
from aqua_perception.sensors.camera_info import compute_camera_offset, create_camera_model, decode_depth_image
from aqua_perception.sensors.headers import Message, find_nearest_message
from aqua_perception.sensors.localization_error import LocalizationError
from aqua_perception.sensors.tf_buffer import TfBuffer
from aqua_perception.sensors.vehicle_poses import VehiclePoses

_MAX_DEPTH_AGE_SECONDS = 0.2


class Localizer:
    """Buffers recent sensor messages. Not thread-safe.

    Args:
        camera_info_topic: The topic's name, for error messages.
        altitude_topic: Likewise.
        odometry_topic: Likewise. Empty if there is none.
        calibration_settings: The alternatives to `camera_info` messages.

    Attributes:
        fixed_frame: The frame of all views. Unless the caller sets it, the first view determines it.

    Raises:
        AquaError: If the calibration file is missing or invalid.
    """

    def __init__(
        self,
        camera_info_topic: str,
        altitude_topic: str,
        odometry_topic: str = "",
        calibration_settings: CalibrationSettings | None = None,
    ) -> None:
        self.tf_buffer = TfBuffer()
        self.poses = VehiclePoses(self.tf_buffer, odometry_topic)
        self.altimeter = Altimeter(self.poses, altitude_topic)
        self.calibration_source = CalibrationSource(calibration_settings or CalibrationSettings())
        self.fixed_frame = ""
        self._camera_info_topic = camera_info_topic
        self._depth_images: deque[Message] = deque(maxlen=20)
        self._calibration: tuple[CameraModel, np.ndarray] | None = None
        self._calibration_key: tuple[object, ...] = ()

    def add_depth_image(self, message: Message) -> None:
        """Store a depth `Image` message."""
        self._depth_images.append(message)

    def locate_camera(
        self,
        frame_id: str,
        stamp: float,
        image_size: Size | None,
        settings: LocalizationSettings,
        arrival_time: float = 0.0,
    ) -> CameraView:
        """Return the camera's view for one image.

        Args:
            frame_id: The image's frame. If empty, that of `camera_info` is used.
            stamp: The image's stamp in seconds. 0 selects the odometry at `arrival_time`, or the latest TF.
            image_size: The image's (width, height), if known.
            settings: The counter's parameters.
            arrival_time: In seconds, on the clock of the odometry's arrival times.

        Raises:
            LocalizationError: If an input is missing or invalid.
        """
        try:
            view = self._compute_view(frame_id, stamp, image_size, settings, arrival_time)
        except LocalizationError:
            raise
        except Exception as error:  # a malformed message must not stop the counting
            raise LocalizationError(format_error(error)) from error
        self.fixed_frame = view.fixed_frame
        return view

    def _compute_view(
        self, frame_id: str, stamp: float, image_size: Size | None, settings: LocalizationSettings, arrival_time: float
    ) -> CameraView:
        info = self.calibration_source.find_camera_info(stamp, image_size)
        if info is None:
            missing = "no image for field_of_view" if settings.field_of_view else "no camera_info_url or field_of_view"
            raise LocalizationError(f"no camera_info on {self._camera_info_topic}, and {missing}")
        latest_message = self.calibration_source.latest_message
        camera_frame = frame_id or (latest_message.header.frame_id if latest_message else "")
        camera_model, camera_offset = self._get_calibration(info, camera_frame, image_size, settings)

        fixed_frame = self.fixed_frame or settings.fixed_frame
        if not self.fixed_frame and fixed_frame == DEFAULT_FIXED_FRAME:
            fixed_frame = self.poses.select_fixed_frame(camera_frame)
        stamp = stamp or self.poses.estimate_stamp(arrival_time, camera_frame, fixed_frame)
        pose = self.poses.lookup_camera_pose(camera_frame, fixed_frame, stamp, settings.camera_mount_values)
        view = self._create_view(camera_model, pose @ camera_offset, fixed_frame, stamp, settings)
        return replace(view, fixed_frame=fixed_frame)

    def _get_calibration(
        self, info: Message, frame_id: str, image_size: Size | None, settings: LocalizationSettings
    ) -> tuple[CameraModel, np.ndarray]:
        """Return the camera model, and the transform (4, 4) from its frame to `frame_id`."""
        geometry = (info.width, info.height, info.binning_x, info.binning_y, info.roi)
        intrinsics = (bytes(info.k), bytes(info.r), bytes(info.p), bytes(info.d), info.distortion_model)
        key = (geometry, intrinsics, frame_id, image_size, settings.water_index)
        if self._calibration is None or key != self._calibration_key:
            if getattr(info, "includes_refraction", False):
                settings = settings.model_copy(update={"water_index": 1.0})
            camera_model = create_camera_model(info, image_size, settings)
            self._calibration = (camera_model, compute_camera_offset(info, frame_id, settings.rectified))
            self._calibration_key = key
        return self._calibration

    def _create_view(
        self,
        camera_model: CameraModel,
        pose: np.ndarray,
        fixed_frame: str,
        stamp: float,
        settings: LocalizationSettings,
    ) -> CameraView:
        """Take the seabed's height from the first available of `seabed_z`, a depth image and the altimeter."""
        if not isinstance(settings.seabed_z, str):
            return CameraView(camera_model, pose, settings.seabed_z)
        depth_message = find_nearest_message(self._depth_images, stamp, _MAX_DEPTH_AGE_SECONDS)
        view = depth_message and CameraView.from_depth_image(camera_model, pose, decode_depth_image(depth_message))
        return view or CameraView(camera_model, pose, self.altimeter.measure_seabed_z(pose, fixed_frame, stamp))
