"""Selects a camera's calibration from a file, its `camera_info` messages or its field of view."""

import math
import os
from collections import deque
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import yaml
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from aqua_perception.core.image_ops import Size
from aqua_perception.counting.settings import CalibrationSettings, LocalizationSettings
from aqua_perception.errors import AquaError, get_first_line
from aqua_perception.media.uri import parse_local_path, redact_source
from aqua_perception.sensors.camera_info import create_camera_model
from aqua_perception.sensors.headers import Message, get_stamp_seconds

_PACKAGE_SCHEME = "package://"
_MAX_FILE_BYTES = 1 << 20
_FULL_IMAGE_ROI = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0, do_rectify=False)


class _Coefficients(BaseModel):
    data: list[FiniteFloat]


class _Matrix3x3(BaseModel):
    data: list[FiniteFloat] = Field(min_length=9, max_length=9)


class _Matrix3x4(BaseModel):
    data: list[FiniteFloat] = Field(min_length=12, max_length=12)


class _CalibrationFile(BaseModel):
    """The YAML format of ROS's `camera_calibration_parsers`."""

    image_width: int = Field(gt=0)
    image_height: int = Field(gt=0)
    camera_matrix: _Matrix3x3
    distortion_model: str = "plumb_bob"
    distortion_coefficients: _Coefficients
    rectification_matrix: _Matrix3x3 | None = None
    projection_matrix: _Matrix3x4 | None = None


class CalibrationSource:
    """Provides `CameraInfo` fields from the first available of `camera_info_url`, messages and `field_of_view`.

    Raises:
        AquaError: If the file of `camera_info_url` is missing or invalid.
    """

    def __init__(self, settings: CalibrationSettings) -> None:
        self._file_info = read_calibration_file(settings.camera_info_url) if settings.camera_info_url else None
        self._field_of_view = settings.field_of_view
        self._messages: deque[Message] = deque(maxlen=100)

    @property
    def latest_message(self) -> Message:
        """The latest `CameraInfo` message, or None."""
        return self._messages[-1] if self._messages else None

    def add_message(self, message: Message) -> None:
        """Store a `CameraInfo` message. Earlier ones still apply to the images of their time."""
        self._messages.append(message)

    def find_camera_info(self, stamp: float, image_size: Size | None) -> Message:
        """Return the calibration of an image, or None if there is none. `field_of_view` needs the `image_size`."""
        if self._file_info:
            return _scale_camera_info(self._file_info, image_size) if image_size else self._file_info
        message = self._find_message(stamp)
        is_calibrated = message is not None and message.k[0] > 0  # an uncalibrated driver publishes zeros
        if self._field_of_view and image_size and not is_calibrated:
            return _create_pinhole_info(image_size, self._field_of_view)
        return message

    def _find_message(self, stamp: float) -> Message:
        """Return the last message up to `stamp`, since binning and the region of interest may change at any frame."""
        messages = self._messages.copy()  # another thread may add one
        earlier_messages = (info for info in reversed(messages) if get_stamp_seconds(info.header) <= stamp)
        return next(earlier_messages, self.latest_message) if stamp else self.latest_message


def read_calibration_file(url: str) -> Message:
    """Return the `CameraInfo` fields of a ROS calibration YAML, given as a path, `file://` or `package://` URL.

    Raises:
        AquaError: If the file is missing or invalid.
    """
    path = resolve_calibration_path(url)
    try:
        calibration = _CalibrationFile.model_validate(yaml.safe_load(path.read_bytes()))
        size = (calibration.image_width, calibration.image_height)
        info = _create_camera_info(size, np.array(calibration.camera_matrix.data))
        info.distortion_model = calibration.distortion_model
        info.d = np.array(calibration.distortion_coefficients.data)
        if calibration.rectification_matrix:
            info.r = np.array(calibration.rectification_matrix.data)
        if calibration.projection_matrix:
            info.p = np.array(calibration.projection_matrix.data)
        create_camera_model(info, None, LocalizationSettings())
    except ValidationError as error:
        details = error.errors()[0]
        reason = f"{'.'.join(map(str, details['loc']))}: {details['msg']}" if details["loc"] else "it is not a mapping"
        raise AquaError(f"'{path}' is not a ROS camera calibration YAML: {reason}") from error
    except (AquaError, OSError, RecursionError, ValueError, yaml.YAMLError) as error:
        raise AquaError(f"'{path}' is not a ROS camera calibration YAML: {get_first_line(error)}") from error
    return info


def resolve_calibration_path(url: str) -> Path:
    """Return the absolute path of the file of `camera_info_url`, or raise `AquaError` if it is missing or too large."""
    if url.startswith(_PACKAGE_SCHEME):
        prefixes = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
        candidates = [Path(prefix, "share", url.removeprefix(_PACKAGE_SCHEME)) for prefix in prefixes if prefix]
    else:
        candidates = [parse_local_path(url)]
    path = next(filter(os.path.isfile, candidates), None)
    if path is None:
        name = url if url.startswith(_PACKAGE_SCHEME) else redact_source(url)
        raise AquaError(f"the calibration '{name}' is not a file; expected a path, or a file:// or package:// URL")
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise AquaError(f"the calibration '{path}' is larger than {_MAX_FILE_BYTES} bytes")
    return path.resolve()


def _scale_camera_info(info: Message, image_size: Size) -> Message:
    """Return the calibration for `image_size`, or `info` itself if that has another aspect ratio."""
    width, height = image_size
    if info.width * height != info.height * width:
        return info
    scale = width / info.width
    scaling = np.array(((scale, 0, (scale - 1) / 2), (0, scale, (scale - 1) / 2), (0, 0, 1)))
    matrices = {"k": (scaling @ info.k.reshape(3, 3)).ravel(), "p": (scaling @ info.p.reshape(3, 4)).ravel()}
    return SimpleNamespace(**vars(info) | matrices | {"width": width, "height": height})


def _create_pinhole_info(image_size: Size, field_of_view_degrees: float) -> Message:
    width, height = image_size
    focal_length = width / 2 / math.tan(math.radians(field_of_view_degrees) / 2)
    matrix = np.array((focal_length, 0, (width - 1) / 2, 0, focal_length, (height - 1) / 2, 0, 0, 1))
    info = _create_camera_info(image_size, matrix)
    info.includes_refraction = True  # `water_index` does not apply
    return info


def _create_camera_info(image_size: Size, camera_matrix: np.ndarray) -> Message:
    """Return the fields of an undistorted monocular camera with the row-major `camera_matrix` (9,)."""
    return SimpleNamespace(
        width=image_size[0],
        height=image_size[1],
        distortion_model="plumb_bob",
        d=np.zeros(5),
        k=camera_matrix,
        r=np.eye(3).ravel(),
        p=np.column_stack((camera_matrix.reshape(3, 3), np.zeros(3))).ravel(),
        binning_x=0,
        binning_y=0,
        roi=_FULL_IMAGE_ROI,
    )
