"""Encodes the images that are embedded in results and in the report."""

import base64

import cv2
import numpy as np

from aqua_perception.core.box_ops import clip_boxes, get_box_centers, get_box_sizes
from aqua_perception.core.frame import Frame
from aqua_perception.core.image_ops import fit_size, get_image_size, resize_image

_MAX_CROP_SIZE = (160, 160)
_CROP_RADIUS_RATIO = 0.75  # half of a crop's side, relative to the box's longer side
_MIN_CROP_RADIUS_PIXELS = 8
_JPEG_QUALITY = 80


def crop_with_context(frame: Frame, box: np.ndarray) -> np.ndarray:
    """Return a BGR crop of the surroundings of an xyxy `box` (4,), restored if the detector's input was."""
    radius = max(_CROP_RADIUS_RATIO * get_box_sizes(box).max(), _MIN_CROP_RADIUS_PIXELS)
    center = get_box_centers(box)
    window = clip_boxes(np.concatenate((center - radius, center + radius)), frame.size)
    normalized_window = window / np.tile(frame.size, 2)

    image = frame.decoded_image  # may be smaller than frame.size
    top_left, bottom_right = normalized_window.reshape(2, 2) * get_image_size(image)
    left, top = top_left.astype(int)
    right, bottom = np.ceil(bottom_right).astype(int)
    crop = image[top:bottom, left:right]
    crop = resize_image(crop, fit_size(get_image_size(crop), _MAX_CROP_SIZE))
    if frame.correction is None:
        return crop
    return frame.correction.crop_to_window(normalized_window).apply(crop)


def encode_base64_jpeg(image: np.ndarray) -> str:
    """Return a BGR image as a JPEG file in base64."""
    _, content = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))
    return base64.b64encode(content).decode()


def encode_base64_png(image: np.ndarray) -> str:
    """Return a BGR or BGRA image as a PNG file in base64."""
    _, content = cv2.imencode(".png", image)
    return base64.b64encode(content).decode()


def decode_base64_image(text: str) -> np.ndarray:
    """Return the BGR image of a JPEG or PNG file in base64."""
    return cv2.imdecode(np.frombuffer(base64.b64decode(text), np.uint8), cv2.IMREAD_COLOR)
