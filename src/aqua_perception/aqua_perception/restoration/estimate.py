"""Estimation of a scene's slowly changing parameters and of a frame's transmission map."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aqua_perception.core.correction import IDENTITY_TONE_TABLE, Correction
from aqua_perception.restoration import haze, tone
from aqua_perception.restoration.exposure import estimate_exposure
from aqua_perception.restoration.settings import RestorationSettings
from aqua_perception.restoration.thumbnail import LEVEL_BIN_COUNT, Thumbnail

_INPUT_LEVELS = np.linspace(0, 1, 256)


class SceneParameters(NamedTuple):
    """The global restoration parameters of a scene. Channels are in BGR order. The defaults are the identity.

    Attributes:
        background_light: The colour of open water (3,), from 0 to 1.
        red_curve: The scale and exponent (2,) that derive the transmission of red from that of blue and green.
        compensation: The weight (3,) with which green is added to each channel.
        black_point: The input level (3,) that is mapped to 0.
        span: The range of input levels (3,) that is stretched to the full output range.
        gamma: The exponent (3,) that is applied after stretching.
        level_profile: The `Thumbnail.compute_level_profile` (3, 8) of the frame that the parameters fit.
    """

    background_light: np.ndarray = np.ones(3)
    red_curve: np.ndarray = np.ones(2)
    compensation: np.ndarray = np.zeros(3)
    black_point: np.ndarray = np.zeros(3)
    span: np.ndarray = np.ones(3)
    gamma: np.ndarray = np.ones(3)
    level_profile: np.ndarray = np.zeros((3, LEVEL_BIN_COUNT))

    def interpolate_towards(self, target: "SceneParameters", weight: float) -> "SceneParameters":
        """Return the linear interpolation between these parameters (`weight` 0) and `target` (`weight` 1)."""
        values = [start + weight * (end - start) for start, end in zip(self, target, strict=True)]
        return SceneParameters(*values)

    def compute_level_error(self, level_profile: np.ndarray) -> float:
        """Return how far the parameters misplace a frame's `level_profile`, as a fraction of the output range."""
        return float((np.abs(level_profile - self.level_profile) / self.span[:, None]).max())

    def create_correction(self, transmission: np.ndarray, strength: float) -> Correction:
        """Return the correction for a frame with the blue-green `transmission` map (H, W)."""
        output_levels = tone.apply_tone_curve(_INPUT_LEVELS, self.black_point, self.span, self.gamma)
        tone_table = np.rint(output_levels * 255).astype(np.uint8)
        gains = haze.compute_gains(transmission, self.red_curve)
        return Correction(gains, self.background_light, self.compensation, tone_table, strength)


class SceneEstimate(NamedTuple):
    """The parameters of a scene, and the blue-green transmission map (H, W) that they were estimated with."""

    parameters: SceneParameters
    transmission: np.ndarray


def estimate_frame_transmission(
    thumbnail: Thumbnail, background_light: np.ndarray, settings: RestorationSettings
) -> np.ndarray:
    """Return the blue-green transmission map (H, W). It is 1 everywhere in surface mode and for a monochrome image."""
    if settings.mode == "surface" or thumbnail.is_monochrome():
        return np.ones(thumbnail.sampled.shape[:2], np.float32)
    return haze.estimate_transmission(thumbnail.averaged, background_light, settings)


def estimate_scene(
    thumbnail: Thumbnail, settings: RestorationSettings, previous_parameters: SceneParameters | None = None
) -> SceneEstimate:
    """Estimate the parameters of the scene in a frame. A monochrome underwater image gets only the levels step.

    Args:
        thumbnail: The frame's thumbnail.
        settings: The mode and the enabled steps.
        previous_parameters: An earlier estimate of the same scene, from which the search for the red curve starts.
    """
    if settings.mode == "surface":
        return _estimate_surface_scene(thumbnail, settings)
    return _estimate_underwater_scene(thumbnail, settings, previous_parameters)


def _estimate_surface_scene(thumbnail: Thumbnail, settings: RestorationSettings) -> SceneEstimate:
    pixels = thumbnail.sampled.reshape(-1, 3).T / np.float32(255)
    black_point, span, gamma = estimate_exposure(pixels)
    parameters = SceneParameters(black_point=black_point, span=span, gamma=gamma)
    parameters = parameters._replace(level_profile=thumbnail.compute_level_profile())
    return SceneEstimate(parameters, estimate_frame_transmission(thumbnail, parameters.background_light, settings))


def _estimate_underwater_scene(
    thumbnail: Thumbnail, settings: RestorationSettings, previous_parameters: SceneParameters | None
) -> SceneEstimate:
    """Estimate each step's parameters from the output of the steps before it."""
    has_color = not thumbnail.is_monochrome()
    scene_mask = thumbnail.compute_scene_mask()
    scene_indices = np.flatnonzero(scene_mask)
    background_light = haze.estimate_background_light(thumbnail.averaged, scene_mask)
    transmission = estimate_frame_transmission(thumbnail, background_light, settings)
    parameters = SceneParameters(background_light, level_profile=thumbnail.compute_level_profile())

    if has_color and settings.dehaze > 0:
        initial_curve = None if previous_parameters is None else previous_parameters.red_curve
        scene_colors = thumbnail.averaged.reshape(-1, 3).take(scene_indices, axis=0)
        red_curve = haze.fit_red_curve(scene_colors, transmission.take(scene_indices), background_light, initial_curve)
        parameters = parameters._replace(red_curve=red_curve)
    gains = haze.compute_gains(transmission, parameters.red_curve)
    correction = Correction(gains, background_light, parameters.compensation, IDENTITY_TONE_TABLE)

    if settings.compensation:
        compensation = tone.estimate_compensation(_correct_scene_pixels(thumbnail, scene_indices, correction))
        parameters = parameters._replace(compensation=compensation)
        correction = replace(correction, compensation=compensation)
    pixels = _correct_scene_pixels(thumbnail, scene_indices, correction)

    if settings.levels:
        black_point, span = tone.estimate_levels(pixels, thumbnail.compute_caption_mask().take(scene_indices))
        parameters = parameters._replace(black_point=black_point, span=span)
    if has_color and settings.balance:
        stretched_pixels = tone.apply_tone_curve(pixels, parameters.black_point, parameters.span, parameters.gamma)
        parameters = parameters._replace(gamma=tone.estimate_balance_gamma(stretched_pixels))
    return SceneEstimate(parameters, transmission)


def _correct_scene_pixels(thumbnail: Thumbnail, scene_indices: np.ndarray, correction: Correction) -> np.ndarray:
    """Return the pixels (3, N) at the flat `scene_indices`, from 0 to 1, after dehazing and compensation."""
    channels = correction.apply_without_tone_mapping(thumbnail.sampled)
    return np.reshape(channels, (3, -1)).take(scene_indices, axis=1) / np.float32(255)
