"""Restoration of single images and of video streams."""

import math
from concurrent.futures import Executor, Future
from time import sleep
from typing import Any

import cv2
import numpy as np

from aqua_perception.core.frame import Frame, ImageSource
from aqua_perception.core.image_ops import Size
from aqua_perception.restoration.estimate import (
    SceneEstimate,
    SceneParameters,
    estimate_frame_transmission,
    estimate_scene,
)
from aqua_perception.restoration.settings import RestorationSettings
from aqua_perception.restoration.thumbnail import Thumbnail

_ESTIMATE_INTERVAL_SECONDS = 0.5
_BACKGROUND_ESTIMATE_DELAY_SECONDS = 0.015
_MAX_FRAME_GAP_SECONDS = 2.0  # a longer gap between frames starts a new scene
_MAX_CHANNEL_MEAN_CHANGE = 0.1  # a larger change between frames starts a new scene, as when lamps switch on
_MAX_LEVEL_ERROR = 0.2  # the fraction of the output range by which smoothed parameters may lag behind the frames
_LEVEL_ERROR_AFTER_CATCH_UP = 0.1


class Restorer:
    """Removes haze and colour cast from the images of one camera. Not thread-safe.

    In a stream, the scene's colour parameters are estimated twice per second and smoothed, which prevents flicker.
    Their lag is bounded, so that a fade or a cut is not clipped to white or black.
    The transmission map is estimated for every frame, because an outdated one causes halos.

    Args:
        settings: The restoration settings. `None` selects the defaults.
        executor: Runs the periodic estimates in the background, so that they do not delay a frame. Without one they
            run in the calling thread, and the output is deterministic.
        **options: Fields of `RestorationSettings`, which override `settings`: `mode` (`underwater` or `surface`),
            `dehaze`, `total_variation`, `compensation`, `levels`, `balance`, `strength` and `smoothing`.

    Attributes:
        settings: The settings in use. They may be replaced between frames; a change starts a new scene.

    Raises:
        AquaError: If an option is unknown or its value is invalid.

    Example:
        Restore a single low-contrast image:

        >>> image = np.random.default_rng(0).integers((90, 120, 10), (140, 170, 40), (120, 160, 3), np.uint8)
        >>> restored = Restorer()(image).pixels
        >>> restored.shape
        (120, 160, 3)
        >>> bool(restored[..., 1].std() > image[..., 1].std())
        True

        For a video, reuse one restorer and pass the time of each frame:

        >>> restorer = Restorer(strength=0.8, smoothing=2.0)
        >>> frames = [restorer(image, time=index / 30) for index in range(3)]
        >>> frames[-1].size
        (160, 120)
    """

    def __init__(
        self, settings: RestorationSettings | None = None, executor: Executor | None = None, **options: Any
    ) -> None:
        if settings is None:
            settings = RestorationSettings.validate_values(**options)
        elif options:
            settings = settings.validate_values(**(settings.model_dump() | options))
        self.settings = settings
        self._executor = executor
        self._smoothed_parameters = SceneParameters()
        self._target_parameters = SceneParameters()
        self._pending_estimate: Future[SceneEstimate] | None = None
        self._last_estimate_time = -math.inf
        self._previous_time = -math.inf
        self._previous_channel_means = np.zeros(3)
        self._previous_configuration: tuple[Size, RestorationSettings] | None = None

    def __call__(self, image: ImageSource, time: float | None = None) -> Frame:
        """Estimate the restoration of an image.

        Args:
            image: A BGR uint8 array (H, W, 3) or a `ReducedJpeg`. It is neither modified nor copied.
            time: The frame's time in seconds, or `None` for an image that is independent of the others. A time that
                decreases or advances by more than 2 seconds starts a new scene.

        Returns:
            A frame to pass to a `Detector`. Its `pixels` are the restored image, which is computed on first access.

        Raises:
            AquaError: If `image` is not a BGR uint8 image of a valid size.
        """
        settings = self.settings  # another thread may replace the attribute
        raw_frame = Frame(image)
        thumbnail = Thumbnail.from_image(raw_frame.decoded_image)
        channel_means = np.array(cv2.mean(thumbnail.averaged)[:3])
        configuration = (raw_frame.size, settings)
        if time is not None and self._is_same_scene(configuration, channel_means, time):
            transmission = self._update_scene(thumbnail, settings, time)
        else:
            transmission = self._start_scene(thumbnail, settings, time or 0)
        self._previous_time = -math.inf if time is None else time
        self._previous_channel_means = channel_means
        self._previous_configuration = configuration
        return Frame(image, self._smoothed_parameters.create_correction(transmission, settings.strength))

    def reset(self) -> None:
        """Treat the next frame as the start of a new scene."""
        self._previous_configuration = None

    def _is_same_scene(
        self, configuration: tuple[Size, RestorationSettings], channel_means: np.ndarray, time: float
    ) -> bool:
        return (
            configuration == self._previous_configuration
            and np.abs(channel_means - self._previous_channel_means).max() <= _MAX_CHANNEL_MEAN_CHANGE
            and 0 <= time - self._previous_time <= _MAX_FRAME_GAP_SECONDS
        )

    def _start_scene(self, thumbnail: Thumbnail, settings: RestorationSettings, time: float) -> np.ndarray:
        """Replace the parameters with a new estimate, and return the frame's transmission map."""
        parameters, transmission = estimate_scene(thumbnail, settings)
        self._smoothed_parameters = parameters
        self._target_parameters = parameters
        self._pending_estimate = None
        self._last_estimate_time = time
        return transmission

    def _update_scene(self, thumbnail: Thumbnail, settings: RestorationSettings, time: float) -> np.ndarray:
        """Move the parameters exponentially towards the latest estimate, and return the frame's transmission map."""
        self._collect_estimate()
        if self._pending_estimate is None and time - self._last_estimate_time >= _ESTIMATE_INTERVAL_SECONDS:
            self._last_estimate_time = time
            self._pending_estimate = self._submit_estimate(thumbnail, settings)
        elapsed_seconds = time - self._previous_time
        weight = -math.expm1(-elapsed_seconds / settings.smoothing) if settings.smoothing else 1
        self._smoothed_parameters = self._smoothed_parameters.interpolate_towards(self._target_parameters, weight)
        self._limit_lag(thumbnail, settings, time)
        return estimate_frame_transmission(thumbnail, self._smoothed_parameters.background_light, settings)

    def _limit_lag(self, thumbnail: Thumbnail, settings: RestorationSettings, time: float) -> None:
        """If the parameters no longer fit the frame, estimate them at once and apply as much as is necessary."""
        level_error = self._smoothed_parameters.compute_level_error(thumbnail.compute_level_profile())
        if level_error <= _MAX_LEVEL_ERROR:
            return
        self._target_parameters = estimate_scene(thumbnail, settings, self._target_parameters).parameters
        self._pending_estimate = None
        self._last_estimate_time = time
        weight = 1 - _LEVEL_ERROR_AFTER_CATCH_UP / level_error
        self._smoothed_parameters = self._smoothed_parameters.interpolate_towards(self._target_parameters, weight)

    def _collect_estimate(self) -> None:
        future = self._pending_estimate
        if future is not None and future.done():
            self._pending_estimate = None  # cleared first, so that a failed estimate raises only once
            self._target_parameters = future.result().parameters

    def _submit_estimate(self, thumbnail: Thumbnail, settings: RestorationSettings) -> Future[SceneEstimate]:
        if self._executor is not None:
            return self._executor.submit(_estimate_scene_after_delay, thumbnail, settings, self._target_parameters)
        # A synchronous estimate also applies from the next frame, so that a recording is restored like a live stream.
        future: Future[SceneEstimate] = Future()
        future.set_result(estimate_scene(thumbnail, settings, self._target_parameters))
        return future


def create_restorer(surface: bool) -> Restorer:
    """Return a restorer with the default settings for a camera above water (`surface`) or under water."""
    return Restorer(mode="surface" if surface else "underwater")


def _estimate_scene_after_delay(
    thumbnail: Thumbnail, settings: RestorationSettings, previous_parameters: SceneParameters
) -> SceneEstimate:
    sleep(_BACKGROUND_ESTIMATE_DELAY_SECONDS)  # avoids competing for the GIL with the frame that submitted it
    return estimate_scene(thumbnail, settings, previous_parameters)
