"""Fits the appearance profiles that a model stores, from its training images."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.media.image_io import read_reduced_image
from aqua_perception.models.appearance import MIN_PROFILE_IMAGES, AppearanceProfile, fit_appearance_profile
from aqua_perception.pipeline.preprocessing import Preprocessor
from aqua_perception.utils.concurrency import map_ordered

_MAX_SAMPLE_SIZE = 2000
_SAMPLE_IMAGE_SIZE = (320, 192)


def fit_appearance_profiles(images: Sequence[LabelledImage], is_surface: bool) -> dict[str, AppearanceProfile]:
    """Return the `raw` and the `restored` profile of `images`, or no profile if there are too few."""
    if len(images) < MIN_PROFILE_IMAGES:
        return {}
    sample = images[:: math.ceil(len(images) / _MAX_SAMPLE_SIZE)]
    profiles = {}
    for detect_on in ("raw", "restored"):
        read_sample_image = partial(_read_sample_image, Preprocessor(detect_on, is_surface))
        profiles[detect_on] = fit_appearance_profile(map_ordered(read_sample_image, sample))
    return profiles


def _read_sample_image(preprocessor: Preprocessor, image: LabelledImage) -> np.ndarray:
    frame = preprocessor.process_image(read_reduced_image(image.path))
    return frame.get_resized_image(_SAMPLE_IMAGE_SIZE)
