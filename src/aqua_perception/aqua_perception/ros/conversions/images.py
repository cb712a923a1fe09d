"""Conversion of images to `sensor_msgs` messages. `aqua_perception.sensors.images` decodes them."""

import array

import cv2
import numpy as np
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from aqua_perception.core.image_ops import get_image_size

_JPEG_QUALITY = 92


def build_image_message(header: Header, image: np.ndarray) -> Image:
    """Return a BGR uint8 `image` (height, width, 3) as a `bgr8` message."""
    width, height = get_image_size(image)
    return Image(header=header, width=width, height=height, step=3 * width, encoding="bgr8", data=_copy_bytes(image))


def build_compressed_image_message(header: Header, image: np.ndarray) -> CompressedImage:
    """Return a BGR uint8 `image` (height, width, 3) as a JPEG message in image_transport's format."""
    _, jpeg = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))
    return CompressedImage(header=header, format="bgr8; jpeg compressed bgr8", data=_copy_bytes(jpeg))


def _copy_bytes(values: np.ndarray) -> array.array:
    data = array.array("B")  # rclpy validates any other sequence type element by element
    data.frombytes(np.ascontiguousarray(values).reshape(-1).data)
    return data
