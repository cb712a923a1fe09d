"""Finds the water in a photo, and the objects that the water surrounds."""

import cv2
import numpy as np

from aqua_perception.core.image_ops import get_image_size
from aqua_perception.simulation.pond.cutouts import crop_to_alpha

_ANALYSIS_SIZE = (128, 96)
_FIRST_WATER_ROW = 36  # of the analysis image; nothing above it is classified as water
_REFERENCE_ROWS = slice(66, None)  # of the analysis image; assumed to be mostly water
_LAB_TOLERANCE = (20, 4, 4)
_MIN_ISLAND_AREA = 200  # pixels
_MAX_ISLAND_COUNT = 5


def estimate_water_mask(image: np.ndarray) -> np.ndarray:
    """Segment the regions that match the bottom of a photo in colour and smoothness, and are connected to it.

    Args:
        image: (H, W, 3) uint8 BGR photo.

    Returns:
        An (H, W) uint8 mask that is 1 on water and 0 elsewhere. The top 37.5% is always 0.
    """
    lab = cv2.cvtColor(cv2.resize(image, _ANALYSIS_SIZE, interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2Lab)

    # Waves have horizontal edges. Banks, plants and boats also have vertical ones.
    vertical_edges = cv2.blur(np.abs(cv2.Sobel(lab[..., 0], cv2.CV_32F, dx=1, dy=0)), (7, 5))
    is_smooth = vertical_edges < 1.5 * np.median(vertical_edges[_REFERENCE_ROWS]) + 6

    color = cv2.blur(lab, (5, 5)).astype(np.float32)
    color_deviation = np.abs(color - np.median(color[_REFERENCE_ROWS], axis=(0, 1)))
    max_deviation = 2.5 * np.median(color_deviation[_REFERENCE_ROWS], axis=(0, 1)) + _LAB_TOLERANCE
    has_water_color = (color_deviation < max_deviation).all(axis=2)

    candidates = (has_water_color & is_smooth).astype(np.uint8)
    candidates[:_FIRST_WATER_ROW] = 0
    candidates = cv2.morphologyEx(candidates, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))

    # Keep the components that cover more than a tenth of the reference rows.
    component_count, labels = cv2.connectedComponents(candidates)
    reference_labels = labels[_REFERENCE_ROWS].ravel()
    is_large = np.bincount(reference_labels, minlength=component_count) > reference_labels.size / 10
    is_water = is_large[labels] & (labels > 0)
    return cv2.resize(is_water.astype(np.uint8), get_image_size(image))


def extract_islands(image: np.ndarray, water_mask: np.ndarray) -> list[np.ndarray]:
    """Cut out the largest regions that are surrounded by water, such as birds, boats and people.

    Args:
        image: (H, W, 3) uint8 BGR photo.
        water_mask: (H, W) uint8 mask that is 1 on water and 0 elsewhere.

    Returns:
        Up to five BGRA cut-outs, in descending order of area.
    """
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(1 - water_mask)
    areas = statistics[:, cv2.CC_STAT_AREA]
    water_label = 0
    excluded_labels = {water_label, *labels[[0, -1]].ravel(), *labels[:, [0, -1]].ravel()}  # and the image's border
    island_labels = [
        label for label in np.argsort(-areas) if label not in excluded_labels and areas[label] >= _MIN_ISLAND_AREA
    ]
    islands = []
    for label in island_labels[:_MAX_ISLAND_COUNT]:
        alpha = np.where(labels == label, 255, 0).astype(np.uint8)
        islands.append(crop_to_alpha(np.dstack((image, alpha))).copy())
    return islands
