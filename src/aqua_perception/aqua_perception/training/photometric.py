"""Photometric augmentation. Every function takes a (H, W, 3) uint8 BGR image."""

import cv2
import numpy as np

from aqua_perception.core.image_ops import get_image_size

_SATURATION_RANGE = (0.55, 1.35)
_LOG_CONTRAST_RANGE = (-0.4, 0.4)
_LOG_BRIGHTNESS_RANGE = (-0.35, 0.25)
_SURFACE_LOG_TINT_STD = 0.03
_UNDERWATER_LOG_TINT_STD = 0.07
_CHANNEL_PERMUTATION_PROBABILITY = 0.1
_BLUR_PROBABILITY = 0.1
_MAX_BLUR_KERNEL_SIZE = 5

_TURBID_WATER_PROBABILITY = 0.12
_TURBID_WATER_CONTRAST_BGR = (0.7, 0.8, 0.45)
_TURBID_WATER_MEAN_RANGE_BGR = ((50, 110, 20), (140, 170, 90))
_LAMP_LIGHT_PROBABILITY = 0.18
_LAMP_LIGHT_GAIN_RANGE_BGR = ((0.6, 0.9, 0.9), (1.1, 1.05, 1.3))  # lamps at close range restore the red channel

# A negative amount, or a gamma above 1, is clamped and leaves the image unchanged.
_SHARPEN_AMOUNT_RANGE = (-0.5, 2)
_GAMMA_RANGE = (0.5, 1.3)
_SHARPEN_KERNEL_SIZE = (9, 9)

_CAPTION_CHARACTERS = list("0123456789:./ DEPTHmVC")
_CAPTION_LENGTH_RANGE = (4, 16)
_CAPTION_OFFSET_PIXELS = (30, 0)  # lets a caption start left of the image
_CAPTION_FONT_SCALE_RANGE = (0.35, 0.9)
_CAPTION_COLORS_BGR = ((255, 255, 255), (0, 255, 255), (0, 0, 255), (0, 255, 0), (0, 0, 0))
_BOLD_CAPTION_PROBABILITY = 0.5

_MAX_MONOCHROME_SATURATION = 0.3
_MONOCHROME_WEIGHTS_BGR = (0.2, 0.6, 0.2)
_MONOCHROME_LOG_TINT_STD = 0.04

_MAX_DOT_COUNT = 3
_MAX_DOT_OFFSET_PIXELS = 12
_DOT_RADIUS_RANGE_PIXELS = (2, 12)
_DOT_THICKNESSES = (cv2.FILLED, cv2.FILLED, 2)
_DOT_BASE_COLOR_BGR = (30, 55, 55)
_DOT_CHANNEL_INCREMENT = 200

_RESOLUTION_SCALE_RANGE = (0.45, 0.8)


def jitter_colors(
    pixels: np.ndarray, should_permute_channels: bool, is_surface: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return the image with random saturation, contrast, tint and brightness, and occasionally blurred.

    Args:
        pixels: The image.
        should_permute_channels: Whether the colour channels may be permuted around the mean colour.
        is_surface: Whether the camera is above water. If not, turbid water and lamp light are simulated too.
        rng: The random number generator.
    """
    source_mean = np.array(cv2.mean(pixels)[:3])
    saturation = rng.uniform(*_SATURATION_RANGE)
    contrast = np.exp(rng.uniform(*_LOG_CONTRAST_RANGE))
    color_matrix = contrast * create_saturation_matrix(saturation)
    log_tint_std = _SURFACE_LOG_TINT_STD if is_surface else _UNDERWATER_LOG_TINT_STD
    target_mean = source_mean * np.exp(rng.normal(0, log_tint_std, 3))
    if not is_surface:
        effect_sample = rng.random()
        if effect_sample < _TURBID_WATER_PROBABILITY:
            color_matrix *= np.array(_TURBID_WATER_CONTRAST_BGR)[:, None]
            target_mean = rng.uniform(*_TURBID_WATER_MEAN_RANGE_BGR)
        elif effect_sample < _TURBID_WATER_PROBABILITY + _LAMP_LIGHT_PROBABILITY:
            target_mean = source_mean.mean() * rng.uniform(*_LAMP_LIGHT_GAIN_RANGE_BGR)
    if should_permute_channels and rng.random() < _CHANNEL_PERMUTATION_PROBABILITY:
        color_matrix = color_matrix[rng.permutation(3)]
    brightness = np.exp(rng.uniform(*_LOG_BRIGHTNESS_RANGE))
    offset = target_mean - color_matrix @ source_mean
    pixels = cv2.transform(pixels, brightness * np.column_stack((color_matrix, offset)))
    if rng.random() < _BLUR_PROBABILITY:
        kernel_size = rng.integers(1, _MAX_BLUR_KERNEL_SIZE + 1, 2).tolist()
        pixels = cv2.blur(pixels, kernel_size)
    return pixels


def simulate_close_range_lighting(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sharpen an enlarged image and brighten its shadows, because an object near the lamps is sharp and bright."""
    amount = max(0, rng.uniform(*_SHARPEN_AMOUNT_RANGE))
    sharpened = cv2.addWeighted(pixels, 1 + amount, cv2.blur(pixels, _SHARPEN_KERNEL_SIZE), -amount, 0)
    gamma = min(1, rng.uniform(*_GAMMA_RANGE))
    lookup_table = (255 * np.linspace(0, 1, 256) ** gamma).round().astype(np.uint8)
    return cv2.LUT(sharpened, lookup_table)


def create_saturation_matrix(saturation: float) -> np.ndarray:
    """Return the (3, 3) colour matrix that scales the distance from grey by `saturation`."""
    return saturation * np.eye(3) + (1 - saturation) / 3


def sample_hue_matrix(rng: np.random.Generator) -> np.ndarray:
    """Return a (3, 3) colour matrix that rotates around the grey axis by a uniformly random angle."""
    rotation_vector = np.full(3, rng.uniform(0, 2 * np.pi) / np.sqrt(3))
    matrix, _ = cv2.Rodrigues(rotation_vector)
    return matrix


def simulate_monochrome(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the image nearly without colour, as under white lamps."""
    saturation = rng.uniform(0, _MAX_MONOCHROME_SATURATION)
    tint = np.exp(rng.normal(0, _MONOCHROME_LOG_TINT_STD, (3, 1)))
    return cv2.transform(pixels, saturation * np.eye(3) + (1 - saturation) * tint * _MONOCHROME_WEIGHTS_BGR)


def reduce_resolution(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the image scaled down by a random factor and up again."""
    scale = rng.uniform(*_RESOLUTION_SCALE_RANGE)
    reduced = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.resize(reduced, get_image_size(pixels))


def add_jpeg_artifacts(pixels: np.ndarray, quality: int) -> np.ndarray:
    """Return the image after JPEG compression at `quality`, from 0 to 100."""
    _, jpeg = cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, quality))
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR)


def draw_random_dots(pixels: np.ndarray, rng: np.random.Generator) -> None:
    """Draw a cluster of saturated discs and rings in place, like scaling lasers and logos."""
    cluster_center = rng.integers(0, get_image_size(pixels))
    for _ in range(rng.integers(1, _MAX_DOT_COUNT + 1)):
        center = cluster_center + rng.integers(-_MAX_DOT_OFFSET_PIXELS, _MAX_DOT_OFFSET_PIXELS, 2)
        radius = int(rng.integers(*_DOT_RADIUS_RANGE_PIXELS))
        color = _DOT_CHANNEL_INCREMENT * rng.integers(0, 2, 3) + _DOT_BASE_COLOR_BGR
        cv2.circle(pixels, center.tolist(), radius, color.tolist(), int(rng.choice(_DOT_THICKNESSES)), cv2.LINE_AA)


def draw_random_caption(pixels: np.ndarray, rng: np.random.Generator) -> None:
    """Draw random text in place, like the depth, heading and time that vehicles overlay on their video."""
    length = rng.integers(*_CAPTION_LENGTH_RANGE)
    text = "".join(rng.choice(_CAPTION_CHARACTERS, length))
    origin = (rng.random(2) * get_image_size(pixels) - _CAPTION_OFFSET_PIXELS).astype(int).tolist()
    color = rng.choice(_CAPTION_COLORS_BGR).tolist()
    font_scale = rng.uniform(*_CAPTION_FONT_SCALE_RANGE)
    thickness = 2 if rng.random() < _BOLD_CAPTION_PROBABILITY else 1
    cv2.putText(pixels, text, origin, cv2.FONT_HERSHEY_SIMPLEX, font_scale, color, thickness)
