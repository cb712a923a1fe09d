"""Exposure correction for a camera above water."""

import numpy as np
import pytest

from aqua_perception.restoration.restorer import create_restorer
from aqua_perception.simulation.pond.pond import Pond


@pytest.fixture(scope="module")
def daylight_image():
    return Pond().render_frame(20)


@pytest.fixture(params=["underexposed", "overexposed"])
def degraded_image(request, daylight_image):
    if request.param == "underexposed":
        return daylight_image // 5
    return 150 + daylight_image // 3


def restore_image(image):
    return create_restorer(surface=True)(image).pixels


def rank_channels(image):
    return image.mean(axis=(0, 1)).argsort().tolist()


def test_surface_mode_corrects_brightness(daylight_image, degraded_image):
    error_before = abs(degraded_image.mean() - daylight_image.mean())
    error_after = abs(restore_image(degraded_image).mean() - daylight_image.mean())
    assert error_after < 0.6 * error_before


def test_surface_mode_raises_contrast(degraded_image):
    assert restore_image(degraded_image).std() > 1.4 * degraded_image.std()


def test_surface_mode_preserves_hue(daylight_image, degraded_image):
    assert rank_channels(restore_image(degraded_image)) == rank_channels(daylight_image)


@pytest.mark.parametrize("level", [0, 255])
def test_surface_mode_leaves_a_black_or_white_image_unchanged(daylight_image, level):
    assert (restore_image(np.full_like(daylight_image, level)) == level).all()
