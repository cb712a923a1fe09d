"""Decodes `CameraInfo` messages and depth images."""

import numpy as np

from aqua_perception.core.image_ops import Size, validate_image_size
from aqua_perception.counting.settings import LocalizationSettings
from aqua_perception.errors import AquaError
from aqua_perception.mapping.camera_model import EDGE_POINTS, CameraModel
from aqua_perception.sensors.headers import Message, is_second_camera_frame

_ASPECT_TOLERANCE = 0.02
_ROTATION_TOLERANCE = 0.01
_MAX_BASELINE = 10.0  # metres
_DEPTH_ENCODINGS = {"16uc1": ("u2", 0.001), "mono16": ("u2", 0.001), "32fc1": ("f4", 1.0)}  # dtype and metres, REP 118


def create_camera_model(info: Message, image_size: Size | None, settings: LocalizationSettings) -> CameraModel:
    """Return the model of the published images: cropped to the region of interest, binned and scaled.

    Args:
        info: A `CameraInfo` message.
        image_size: The images' (width, height). Default: the size that `info` implies.
        settings: Gives `rectified` and `water_index`.

    Raises:
        AquaError: If the calibration is invalid, or has another aspect ratio than the images.
    """
    if not info.width or not info.height:
        raise AquaError("the camera is not calibrated: camera_info has no size")
    binning = np.maximum((info.binning_x, info.binning_y), 1)
    window_offset = np.array((info.roi.x_offset, info.roi.y_offset))
    window_size = np.array((info.roi.width or info.width, info.roi.height or info.height))
    if settings.rectified and info.roi.do_rectify:
        rectified_offset, rectified_size = _rectify_window(info, window_offset, window_size)
        # image_proc does not implement `do_rectify`: its output has the raw window's size and position.
        is_raw_window = image_size == tuple(window_size // binning) != tuple(rectified_size // binning)
        if not is_raw_window:
            window_offset, window_size = rectified_offset, rectified_size

    binned_size = (window_size // binning).clip(min=1)  # an incomplete bin is dropped
    width, height = image_size or binned_size.tolist()
    scale_x, scale_y = np.divide((width, height), binned_size)
    if abs(scale_x - scale_y) > _ASPECT_TOLERANCE * scale_x:
        raise AquaError(f"camera_info is for {binned_size[0]}x{binned_size[1]}, and the images are {width}x{height}")

    matrix = np.array(np.reshape(info.p, (3, 4))[:, :3] if settings.rectified else np.reshape(info.k, (3, 3)))
    matrix[:2, 2] += 0.5 - window_offset
    matrix[:2] *= np.divide((scale_x, scale_y), binning)[:, None]
    matrix[:2, 2] -= 0.5
    if settings.rectified:
        return CameraModel((width, height), matrix, water_index=settings.water_index)
    return CameraModel((width, height), matrix, np.array(info.d), info.distortion_model, settings.water_index)


def compute_camera_offset(info: Message, frame_id: str, is_rectified: bool) -> np.ndarray:
    """Return the transform (4, 4) from the frame of the camera model's rays to the images' TF frame.

    The TF frame is the physical camera's, from which `R` rotates the rectified image. The exception is the second
    camera of a stereo pair, which by convention is stamped with the frame that `P` projects from: the first camera's.
    `Tx` and `Ty` then give its position, unless `frame_id` names the second camera itself.

    Args:
        info: A `CameraInfo` message.
        frame_id: The images' TF frame.
        is_rectified: Whether the images are rectified.

    Raises:
        AquaError: If `R` is not a rotation, or the baseline is out of range.
    """
    offset = np.eye(4)
    projection = np.reshape(info.p, (3, 4))
    if projection[:2, 3].any() and not is_second_camera_frame(frame_id):
        focal_lengths = projection.diagonal()[:2]
        if not (np.abs(projection[:2, 3]) <= _MAX_BASELINE * focal_lengths).all() or not focal_lengths.all():
            raise AquaError(f"camera_info: Tx and Ty in p must give a stereo baseline of at most {_MAX_BASELINE:g} m")
        offset[:2, 3] = -projection[:2, 3] / focal_lengths
        if not is_rectified:
            offset[:3, :3] = _read_rectification(info)
    elif is_rectified:
        offset[:3, :3] = _read_rectification(info).T
    return offset


def decode_depth_image(image: Message) -> np.ndarray:
    """Return the float32 depths (H, W) of an `Image` message, in metres.

    Raises:
        AquaError: If the encoding is not a depth encoding, or the data is too short.
    """
    if image.encoding.lower() not in _DEPTH_ENCODINGS:
        raise AquaError(f"a depth image must be 16UC1 or 32FC1, not '{image.encoding[:40]}'")
    validate_image_size(image.width, image.height)
    type_code, metres_per_unit = _DEPTH_ENCODINGS[image.encoding.lower()]
    dtype = np.dtype(type_code).newbyteorder(">" if image.is_bigendian else "<")
    if image.step < image.width * dtype.itemsize or len(image.data) < image.height * image.step:
        raise AquaError(
            f"a {image.width}x{image.height} depth image does not fit step={image.step} and {len(image.data)} bytes"
        )
    samples = np.ndarray((image.height, image.width), dtype, image.data, strides=(image.step, dtype.itemsize))
    return samples * np.float32(metres_per_unit)


def _read_rectification(info: Message) -> np.ndarray:
    """Return the rotation (3, 3) from the raw to the rectified frame. Monocular drivers may leave `R` zeroed."""
    rotation = np.reshape(info.r, (3, 3))
    if not rotation.any():
        return np.eye(3)
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=_ROTATION_TOLERANCE):
        raise AquaError("camera_info: r is not a rotation matrix")
    return rotation


def _rectify_window(info: Message, offset: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the offset and size of the rectangle that is inscribed in a raw window's rectified outline (REP 104)."""
    full_size = (info.width, info.height)
    raw_model = CameraModel(full_size, np.reshape(info.k, (3, 3)), np.array(info.d), info.distortion_model)
    rectified_model = CameraModel(full_size, np.reshape(info.p, (3, 4))[:, :3])
    rays = raw_model.unproject_pixels(offset + EDGE_POINTS * size) @ _read_rectification(info).T
    projected = rays @ rectified_model.matrix.T
    top, right, bottom, left = (projected[:, :2] / projected[:, 2:] + 0.5).reshape(EDGE_POINTS.shape)
    start = np.round((left[:, 0].max(), top[:, 1].max())).clip(0, full_size).astype(int)
    stop = np.round((right[:, 0].min(), bottom[:, 1].min())).clip(0, full_size).astype(int)
    if (stop <= start).any():
        raise AquaError("camera_info: roi lies outside the rectified image")
    return start, stop - start
