import cv2
import numpy as np
import pytest

from aqua_perception.models.appearance import AppearanceProfile, fit_appearance_profile
from aqua_perception.pipeline.domain_monitor import DomainMonitor


def make_site_image(rng, color=(60, 140, 50), grain=12):
    """Return a mottled image whose colour and texture vary around the given ones."""
    noise = rng.normal(0, rng.uniform(8, 20), (192 // grain, 320 // grain, 1))
    pixels = (noise + rng.normal(color, 8)).clip(0, 255).astype(np.uint8)
    return cv2.resize(pixels, (320, 192), interpolation=cv2.INTER_CUBIC)


@pytest.fixture(scope="module")
def profile():
    rng = np.random.default_rng(1)
    fitted = fit_appearance_profile(make_site_image(rng) for _ in range(150))
    return AppearanceProfile.model_validate_json(fitted.model_dump_json())


@pytest.mark.parametrize(
    ("site", "is_shift_expected"), [({}, False), ({"color": (170, 100, 30)}, True), ({"grain": 2}, True)]
)
def test_monitor_reports_another_colour_or_texture(profile, rng, site, is_shift_expected):
    monitor = DomainMonitor(profile)
    for time in range(20):
        monitor.update(make_site_image(rng, **site), time)
    assert (monitor.describe_shift() is not None) == is_shift_expected


def test_report_ends_when_familiar_images_fill_the_window(profile, rng):
    monitor = DomainMonitor(profile, window_length=9)
    messages = []
    for time in range(30):
        monitor.update(make_site_image(rng, grain=2 if time < 20 else 12), time)
        messages.append(monitor.describe_shift())
    assert "100% of the sampled images" in messages[19]
    assert messages[-1] is None
