"""A statistical profile of a model's training images, for detecting domain shift."""

from collections.abc import Iterable
from typing import Annotated

import cv2
import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from aqua_perception.core.image_ops import resize_image

_THUMBNAIL_SIZE = (160, 96)
_COLOR_QUANTILES = (0.05, 0.5, 0.95)
_PYRAMID_LEVELS = 3
_DESCRIPTOR_LENGTH = 3 * (len(_COLOR_QUANTILES) + _PYRAMID_LEVELS)
_MAX_PROTOTYPES = 64
_IMAGES_PER_PROTOTYPE = 20
_COVARIANCE_REGULARIZATION = 0.02  # relative to each feature's variance
_INLIER_QUANTILE = 0.99
_STORED_DECIMALS = 4
MIN_PROFILE_IMAGES = 100  # fewer do not define a covariance in this many dimensions

_Vector = Annotated[list[FiniteFloat], Field(min_length=_DESCRIPTOR_LENGTH, max_length=_DESCRIPTOR_LENGTH)]


class AppearanceProfile(BaseModel, frozen=True):
    """The k-means prototypes of the training images' descriptors. The field names are stored in model files.

    Attributes:
        whitening: The matrix that decorrelates a descriptor (row vector) and scales it to unit variance.
        prototypes: The cluster centres, after whitening.
        max_distance: The distance from the nearest prototype within which 99% of the training images lie.
    """

    whitening: list[_Vector] = Field(min_length=_DESCRIPTOR_LENGTH, max_length=_DESCRIPTOR_LENGTH)
    prototypes: list[_Vector] = Field(min_length=1, max_length=_MAX_PROTOTYPES)
    max_distance: FiniteFloat

    def is_outlier(self, image: np.ndarray) -> bool:
        """Return whether the BGR uint8 `image` (H, W, 3) is unlike the training images."""
        whitened = compute_appearance_descriptor(image) @ np.array(self.whitening)
        return bool(np.linalg.norm(np.array(self.prototypes) - whitened, axis=1).min() > self.max_distance)


def compute_appearance_descriptor(image: np.ndarray) -> np.ndarray:
    """Return the Lab colour quantiles of a BGR uint8 `image`, and its log contrast at three scales."""
    width, height = _THUMBNAIL_SIZE
    thumbnail = cv2.pyrDown(resize_image(image, (2 * width, 2 * height)))
    level = cv2.cvtColor(thumbnail, cv2.COLOR_BGR2Lab).astype(np.float32)
    features = [np.quantile(level[::2, ::2].reshape(-1, 3), _COLOR_QUANTILES, axis=0).ravel()]
    for _ in range(_PYRAMID_LEVELS):
        coarser_level = cv2.pyrDown(level)
        contrasts = cv2.mean(cv2.absdiff(level, cv2.pyrUp(coarser_level)))[:3]
        features.append(np.log(np.add(contrasts, 0.1)))
        level = coarser_level
    return np.concatenate(features)


def fit_appearance_profile(images: Iterable[np.ndarray]) -> AppearanceProfile:
    """Return the profile of at least `MIN_PROFILE_IMAGES` BGR uint8 images."""
    from scipy.cluster.vq import kmeans, vq  # slow to import, and needed only after training

    descriptors = np.array([compute_appearance_descriptor(image) for image in images])
    scaling = np.diag(1 / descriptors.std(axis=0).clip(min=0.01))
    variances, axes = np.linalg.eigh(np.cov(descriptors @ scaling, rowvar=False))
    whitening = (scaling @ axes / np.sqrt(variances + _COVARIANCE_REGULARIZATION)).round(_STORED_DECIMALS)
    whitened = descriptors @ whitening

    prototype_count = min(_MAX_PROTOTYPES, len(descriptors) // _IMAGES_PER_PROTOTYPE)
    prototypes, _ = kmeans(whitened, prototype_count, iter=3, seed=0)
    _, distances = vq(whitened, prototypes)
    return AppearanceProfile(
        whitening=whitening.tolist(),
        prototypes=prototypes.round(_STORED_DECIMALS).tolist(),
        max_distance=round(float(np.quantile(distances, _INLIER_QUANTILE)), _STORED_DECIMALS),
    )
