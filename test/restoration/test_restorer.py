import itertools

import cv2
import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from aqua_perception.errors import AquaError
from aqua_perception.media.image_io import read_image
from aqua_perception.media.video_reader import VideoReader
from aqua_perception.restoration.restorer import Restorer
from aqua_perception.restoration.settings import RestorationSettings

PAPER_STEPS_ONLY = {"compensation": False, "levels": False, "balance": False}


def compute_absolute_error(first, second):
    return np.abs(first.astype(int) - second)


def compute_max_tone_change(frames):
    """Return the largest mean difference between the tone tables of consecutive frames."""
    tone_tables = np.array([frame.correction.tone_table for frame in frames], int)
    return np.abs(np.diff(tone_tables, axis=0)).mean(axis=(1, 2)).max()


def test_restorer_reduces_color_cast(seabed_image):
    restored = Restorer()(seabed_image).pixels
    assert np.ptp(restored.mean(axis=(0, 1))) < 0.6 * np.ptp(seabed_image.mean(axis=(0, 1)))


def test_restorer_increases_contrast_of_every_channel(seabed_image):
    restored = Restorer()(seabed_image).pixels
    assert (restored.std(axis=(0, 1)) > seabed_image.std(axis=(0, 1))).all()


def test_restorer_dehazes_with_paper_steps_only(seabed_image):
    restored = Restorer(dehaze=0.7, total_variation=True, **PAPER_STEPS_ONLY)(seabed_image).pixels
    assert restored.std(axis=(0, 1)).mean() > 1.3 * seabed_image.std(axis=(0, 1)).mean()


@pytest.mark.parametrize("options", [{"strength": 0}, {"dehaze": 0, **PAPER_STEPS_ONLY}])
def test_restorer_returns_input_when_disabled(seabed_image, options):
    assert np.array_equal(Restorer(**options)(seabed_image).pixels, seabed_image)


@pytest.mark.parametrize("level", [0, 7, 128, 255])
def test_restorer_preserves_level_of_uniform_gray_image(level):
    image = np.full((48, 64, 3), level, np.uint8)
    assert compute_absolute_error(Restorer()(image).pixels, image).max() <= 1


def test_restorer_adds_no_color_to_monochrome_image(seabed_image):
    monochrome_image = np.repeat(seabed_image[..., 1:2], 3, axis=2)
    restored = Restorer()(monochrome_image).pixels
    assert not np.ptp(restored, axis=2).any()


def test_restorer_ignores_black_borders(seabed_image):
    letterboxed_image = cv2.copyMakeBorder(seabed_image, 80, 80, 0, 0, cv2.BORDER_CONSTANT)
    restored = Restorer()(letterboxed_image).pixels[80:-80]
    expected = Restorer()(seabed_image).pixels
    assert compute_absolute_error(restored, expected).mean() < 8


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(25))
def test_restorer_preserves_shape_and_dtype_for_random_input(seed):
    rng = np.random.default_rng(seed)
    min_levels = rng.integers(0, 256, 3)
    height, width = np.exp(rng.uniform(0, 6, 2)).astype(int)
    max_levels = rng.integers(min_levels, 256)
    image = rng.integers(min_levels, max_levels + 1, (height, width, 3)).astype(np.uint8)
    step_flags = {name: bool(rng.integers(2)) for name in (*PAPER_STEPS_ONLY, "total_variation")}
    restored = Restorer(dehaze=rng.uniform(0, 0.95), **step_flags)(image).pixels
    assert restored.shape == image.shape
    assert restored.dtype == np.uint8


def test_restorer_flickers_less_on_stream_than_on_independent_images(dive):
    times = [index / 15 for index in range(40)]
    images = [dive.render_frame(time) for time in times]
    restorer = Restorer()
    stream_change = compute_max_tone_change(map(restorer, images, times))
    independent_change = compute_max_tone_change(Restorer()(image) for image in images)
    assert stream_change < 1
    assert stream_change < independent_change


@pytest.mark.parametrize(
    ("time", "dimming_factor"), [(10.1, 3), (5.0, 1.1), (60.0, 1.1)], ids=["lighting_change", "rewind", "gap"]
)
def test_restorer_skips_smoothing_at_new_scene(seabed_image, time, dimming_factor):
    dimmed_image = (seabed_image / dimming_factor).astype(np.uint8)
    restorer = Restorer()
    restorer(seabed_image, 10.0)
    assert np.array_equal(restorer(dimmed_image, time).pixels, Restorer()(dimmed_image).pixels)


def compute_clipped_fraction(image):
    return np.isin(image, (0, 255)).mean()


@pytest.mark.parametrize("mode", ["underwater", "surface"])
@pytest.mark.parametrize("transition", ["fade_in", "fade_out", "cut_with_equal_means"])
def test_restorer_does_not_clip_during_transition(seabed_image, mode, transition):
    image = cv2.resize(seabed_image, (160, 90))
    mean_color = image.mean(axis=(0, 1))
    gains = np.linspace(0.2, 1.3, 15)
    images = {
        "fade_in": [image * gain for gain in gains],
        "fade_out": [image * gain for gain in reversed(gains)],
        "cut_with_equal_means": [mean_color + contrast * (image - mean_color) for contrast in (0.3, 2, 2)],
    }[transition]
    restorer = Restorer(mode=mode)
    for index, values in enumerate(images):
        frame_image = values.clip(0, 255).astype(np.uint8)
        expected_fraction = compute_clipped_fraction(Restorer(mode=mode)(frame_image).pixels)
        assert compute_clipped_fraction(restorer(frame_image, index / 25).pixels) < expected_fraction + 0.1


def test_restorer_does_not_clip_real_video_after_title(research_data):
    restorer = Restorer()
    with VideoReader(str(research_data / "clips" / "seabed-2.mp4")) as video:
        frames = [restorer(image, time) for time, image in itertools.islice(video, 120, 181)]
    assert max((frame.pixels == 255).mean() for frame in frames[30:]) < 0.05


@pytest.mark.parametrize("caption_color", [(130, 0, 0), (0, 0, 200), (0, 160, 0), (0, 230, 230)])
def test_restorer_takes_no_color_cast_from_caption(seabed_image, caption_color):
    image = cv2.addWeighted(seabed_image, 0.5, np.full_like(seabed_image, 170), 0.5, 0)
    captioned_image = cv2.putText(image.copy(), "DIVE 12  DEPTH 14.5 M  12:30", (10, 45), 0, 1.5, caption_color, 7)
    color_offset = np.mean(Restorer()(captioned_image).pixels[80:], axis=(0, 1)) - np.mean(
        Restorer()(image).pixels[80:], axis=(0, 1)
    )
    assert np.ptp(color_offset) < 15


def test_restorer_adds_no_green_cast_to_real_video_with_caption(research_data):
    with VideoReader(str(research_data / "clips" / "seabed-1.mp4")) as video:
        _, image = next(iter(video))
    blue, green, _ = Restorer()(image).pixels.mean(axis=(0, 1))
    assert abs(green - blue) < 15


def test_restorer_skips_smoothing_after_reset(seabed_image):
    dimmed_image = (seabed_image / 1.1).astype(np.uint8)
    restorer = Restorer()
    restorer(seabed_image, 10.0)
    restorer.reset()
    assert np.array_equal(restorer(dimmed_image, 10.1).pixels, Restorer()(dimmed_image).pixels)


def test_restorer_options_override_settings():
    restorer = Restorer(RestorationSettings(dehaze=0.5, strength=0.9), mode="Surface", strength=0.3)
    assert restorer.settings == RestorationSettings(mode="surface", dehaze=0.5, strength=0.3)


@pytest.mark.parametrize("settings", [None, RestorationSettings()], ids=["without_settings", "with_settings"])
@pytest.mark.parametrize(
    ("options", "expected_message"),
    [({"strength": 2}, "'strength' cannot be 2"), ({"strenght": 1}, "'strenght' is not a known setting")],
)
def test_restorer_rejects_invalid_option(settings, options, expected_message):
    with pytest.raises(AquaError, match=expected_message):
        Restorer(settings, **options)


@pytest.mark.parametrize(
    ("image", "expected_message"),
    [
        (None, "BGR uint8 array .* not NoneType"),
        (np.zeros((4, 4), np.uint8), r"BGR uint8 array .* not uint8 \(4, 4\)"),
        (np.zeros((4, 4, 3)), "BGR uint8 array .* not float64"),
        (np.zeros((0, 4, 3), np.uint8), "4x0 is out of range"),
    ],
)
def test_restorer_rejects_invalid_image(image, expected_message):
    with pytest.raises(AquaError, match=expected_message):
        Restorer()(image)


def test_restorer_reaches_target_psnr_and_ssim_on_real_images(research_data):
    dataset_directory = research_data / "restoration"
    psnr_values = []
    ssim_values = []
    for path in sorted((dataset_directory / "raw").iterdir()):
        reference = read_image(dataset_directory / "reference" / path.name)
        restored = Restorer()(read_image(path)).pixels
        psnr_values.append(peak_signal_noise_ratio(reference, restored))
        ssim_values.append(structural_similarity(reference, restored, channel_axis=2))
    assert np.mean(psnr_values) >= 23
    assert np.mean(ssim_values) >= 0.88
