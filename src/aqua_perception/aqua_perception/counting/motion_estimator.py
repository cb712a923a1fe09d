"""Estimates the camera's motion from consecutive images."""

from collections.abc import Callable

import cv2
import numpy as np

from aqua_perception.core.frame import Frame
from aqua_perception.core.image_ops import fit_size_any_orientation, resize_image

Warp = Callable[[np.ndarray], np.ndarray]  # maps points (N, 2) of the previous frame to the current one, in pixels

_THUMBNAIL_SIZE = (192, 192)
_MIN_THUMBNAIL_SIDE = 32
_FLOW_GRID = np.stack(np.meshgrid(np.linspace(0.1, 0.9, 7), np.linspace(0.15, 0.85, 5)), -1).reshape(-1, 2)
_FLOW_WINDOW = (13, 13)
_FLOW_PYRAMID_LEVELS = 3
_FLOW_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.05)
_RANSAC_THRESHOLD = 2.0  # thumbnail pixels
_MIN_FLOW_INLIERS = 12
_MIN_FEATURE_INLIERS = 8


class MotionEstimator:
    """Fits an affine transform between thumbnails. RANSAC rejects burnt-in text and swimming animals."""

    def __init__(self) -> None:
        self._previous_thumbnail: np.ndarray | None = None

    def reset(self) -> None:
        """Discard the previous frame."""
        self._previous_thumbnail = None

    def estimate(self, frame: Frame) -> Warp | None:
        """Return the motion from the previous frame to `frame`, or None if it cannot be estimated."""
        size = fit_size_any_orientation(frame.size, _THUMBNAIL_SIZE)
        gray = cv2.cvtColor(resize_image(frame.decoded_image, size), cv2.COLOR_BGR2GRAY)
        # The lamps move with the camera, so a high-pass filter removes their pattern.
        current = cv2.addWeighted(gray, 4, cv2.blur(gray, (21, 21)), -4, 128)
        previous = self._previous_thumbnail
        self._previous_thumbnail = current
        if previous is None or previous.shape != current.shape or min(size) < _MIN_THUMBNAIL_SIDE:
            return None

        affine = _estimate_from_optical_flow(previous, current)
        if affine is None:
            affine = _estimate_from_features(previous, current)
        if affine is None:
            return None
        scale = np.divide(frame.size, size)
        return lambda points: ((points / scale) @ affine[:, :2].T + affine[:, 2]) * scale


def _estimate_from_optical_flow(previous: np.ndarray, current: np.ndarray) -> np.ndarray | None:
    """Return the affine transform (2, 3) of a point grid, tracked with Lucas-Kanade."""
    start_points = (_FLOW_GRID * previous.shape[::-1]).astype(np.float32)
    end_points, status, _ = cv2.calcOpticalFlowPyrLK(
        previous,
        current,
        start_points,
        None,
        winSize=_FLOW_WINDOW,
        maxLevel=_FLOW_PYRAMID_LEVELS,
        criteria=_FLOW_CRITERIA,
    )
    is_tracked = status.ravel() > 0
    if is_tracked.sum() < _MIN_FLOW_INLIERS:
        return None
    affine, inliers = cv2.estimateAffine2D(
        start_points[is_tracked], end_points[is_tracked], ransacReprojThreshold=_RANSAC_THRESHOLD, maxIters=100
    )
    return None if affine is None or inliers.sum() < _MIN_FLOW_INLIERS else affine


def _estimate_from_features(previous: np.ndarray, current: np.ndarray) -> np.ndarray | None:
    """Return the similarity transform (2, 3) of ORB matches, which is slower but handles any displacement."""
    orb = cv2.ORB_create(200, nlevels=2, edgeThreshold=12, patchSize=21, fastThreshold=10)
    previous_keypoints, previous_descriptors = orb.detectAndCompute(previous, None)
    current_keypoints, current_descriptors = orb.detectAndCompute(current, None)
    if min(len(previous_keypoints), len(current_keypoints)) < _MIN_FEATURE_INLIERS:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(previous_descriptors, current_descriptors)
    start_points = np.array([previous_keypoints[match.queryIdx].pt for match in matches], np.float32)
    end_points = np.array([current_keypoints[match.trainIdx].pt for match in matches], np.float32)
    affine, inliers = cv2.estimateAffinePartial2D(
        start_points, end_points, ransacReprojThreshold=2 * _RANSAC_THRESHOLD, maxIters=500
    )
    if affine is None or inliers.sum() < _MIN_FEATURE_INLIERS:
        return None
    zoom = np.hypot(*affine[0, :2])
    return affine if 0.5 < zoom < 2 else None
