"""An animated pond under a fixed camera, for the demo and for evaluating alerts."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from aqua_perception.core.detections import Detections
from aqua_perception.core.image_ops import Size
from aqua_perception.simulation.pond.birds import render_duck, render_gull
from aqua_perception.simulation.pond.blending import FloatingObject, SceneConditions, render_floating_object
from aqua_perception.simulation.pond.cutouts import CutoutRenderer
from aqua_perception.simulation.pond.fish import render_fish
from aqua_perception.simulation.pond.lighting import add_glints
from aqua_perception.simulation.pond.litter import render_foam, render_leaf
from aqua_perception.simulation.pond.water import Water
from aqua_perception.simulation.sprites import generate_noise

_SEED_SALT = 0xF15  # makes the water's random stream independent of the objects' streams
_FADE_SECONDS = 0.3
_BOBBING_AMPLITUDE_PIXELS = 1.5
_BOBBING_ANGULAR_FREQUENCIES = np.array((1.3, 2.1))  # x and y, in radians per second
_OBJECT_CACHE_SIZE = 64
_DEAD_FISH_TYPE = "dead"


@dataclass(frozen=True)
class _PondObjectType:
    """A type of object, of which one instance appears in each period."""

    render: CutoutRenderer
    period_seconds: float
    duration_range: tuple[float, float]  # seconds
    length_range: tuple[float, float]  # frame widths
    speed_range: tuple[float, float]  # object lengths per second
    is_upright: bool = False


# The order is the drawing order, and a type's index is part of its objects' seeds.
_OBJECT_TYPES = {
    "leaf": _PondObjectType(render_leaf, 40, (60, 120), (0.03, 0.06), (0, 0.08)),
    _DEAD_FISH_TYPE: _PondObjectType(render_fish, 100, (50, 130), (0.07, 0.13), (0, 0.02)),
    "surfacing": _PondObjectType(render_fish, 25, (1, 6), (0.06, 0.12), (0, 0.6)),
    "splash": _PondObjectType(render_foam, 7, (0.6, 2), (0.04, 0.12), (0, 0)),
    "resting duck": _PondObjectType(render_duck, 170, (30, 90), (0.08, 0.12), (0, 0.05), is_upright=True),
    "duck": _PondObjectType(render_duck, 30, (10, 25), (0.08, 0.12), (0.5, 1.2), is_upright=True),
    "gull": _PondObjectType(render_gull, 17, (3, 6), (0.08, 0.16), (2, 4), is_upright=True),
}


@dataclass(frozen=True)
class _PondObject:
    """One object's appearance, lifetime and motion."""

    period_index: int
    start_time: float
    end_time: float
    midpoint: np.ndarray  # (x, y) pixels, halfway through its lifetime
    velocity: np.ndarray  # pixels per second
    appearance: FloatingObject

    def get_center(self, time: float) -> np.ndarray:
        """Return the position (x, y) in pixels, including the bobbing on the waves."""
        bobbing = _BOBBING_AMPLITUDE_PIXELS * np.sin(_BOBBING_ANGULAR_FREQUENCIES * time + self.period_index)
        middle_time = (self.start_time + self.end_time) / 2
        return self.midpoint + self.velocity * (time - middle_time) + bobbing

    def get_opacity(self, time: float) -> float:
        """Return the opacity, which fades in after `start_time` and out before `end_time`."""
        return min(1, (time - self.start_time) / _FADE_SECONDS, (self.end_time - time) / _FADE_SECONDS)

    def get_box(self, time: float) -> np.ndarray:
        """Return the xyxy box (4,) of the body, in pixels."""
        mask_xy = self.appearance.body_mask.T
        points = np.argwhere(mask_xy) + self.get_center(time) - np.divide(mask_xy.shape, 2)
        return np.concatenate((points.min(axis=0), points.max(axis=0) + 1))


class Pond:
    """An endless, deterministic scene in which dead fish appear and are removed, among distractors and glints.

    Args:
        seed: Seeds the water and every object.
        size: (width, height) of a frame, in pixels.
        excluded_types: Object types that are not drawn, out of `leaf`, `dead`, `surfacing` (a live fish), `splash`,
            `resting duck`, `duck` and `gull`.
    """

    def __init__(self, seed: int = 0, size: Size = (960, 540), excluded_types: Collection[str] = ()) -> None:
        rng = np.random.default_rng((seed, _SEED_SALT))
        width, height = size
        self.size = size
        self._seed = seed
        self._water = Water(rng, size)
        self._glint_density = (0.35 * generate_noise(rng, (height, width), width / 3) + 0.1).clip(0, 0.65)
        self._glint_height = width / 250
        self._conditions = SceneConditions(self._water.color / 255, brightness=1, foreshortening=0.7, blur_sigma=0.6)
        self._type_names = [name for name in _OBJECT_TYPES if name not in excluded_types]
        self._get_object = lru_cache(_OBJECT_CACHE_SIZE)(self._create_object)

    def render_frame(self, time: float) -> np.ndarray:
        """Return the (H, W, 3) uint8 BGR frame at `time` seconds."""
        image = self._water.render_frame(time)
        sun_intensity = min(1, np.sin(time / 23) + 0.3)  # negative while a cloud passes
        if sun_intensity > 0:
            rng = np.random.default_rng((self._seed, round(1000 * time)))
            image = add_glints(image, self._glint_density * np.float32(sun_intensity), self._glint_height, rng)
        for type_name in self._type_names:
            for pond_object in self._find_present_objects(type_name, time):
                pond_object.appearance.draw_on(image, pond_object.get_center(time), pond_object.get_opacity(time))
        return image

    def get_ground_truth(self, time: float) -> Detections:
        """Return the dead fish that are present at `time` seconds. Each keeps its value in `track_ids` over time."""
        dead_fish = self._find_present_objects(_DEAD_FISH_TYPE, time)
        return Detections(
            boxes=np.array([fish.get_box(time) for fish in dead_fish]).reshape(-1, 4),
            scores=np.ones(len(dead_fish)),
            class_ids=np.zeros(len(dead_fish), int),
            classes=("dead_fish",),
            track_ids=np.array([fish.period_index for fish in dead_fish], int),
        )

    def _find_present_objects(self, type_name: str, time: float) -> list[_PondObject]:
        object_type = _OBJECT_TYPES[type_name]
        earliest_start_time = time - object_type.duration_range[1]
        first_index = max(0, int(earliest_start_time // object_type.period_seconds) - 1)
        last_index = int(time // object_type.period_seconds)
        candidates = [self._get_object(type_name, index) for index in range(first_index, last_index + 1)]
        return [candidate for candidate in candidates if candidate.start_time <= time < candidate.end_time]

    def _create_object(self, type_name: str, period_index: int) -> _PondObject:
        object_type = _OBJECT_TYPES[type_name]
        rng = np.random.default_rng((self._seed, list(_OBJECT_TYPES).index(type_name), period_index))

        # The first object of each type is present from the first frame.
        delay_periods = rng.uniform(0, 0.5)
        start_time = (period_index + delay_periods) * object_type.period_seconds if period_index > 0 else 0.0

        length = rng.uniform(*object_type.length_range) * self.size[0]
        heading = rng.normal(0, 0.2) + np.pi * rng.integers(2)  # roughly to the right or to the left
        speed = rng.uniform(*object_type.speed_range) * length
        velocity = speed * np.array((np.cos(heading), np.sin(heading)))
        cutout = object_type.render(rng)
        appearance = render_floating_object(cutout, length, self._conditions, rng, object_type.is_upright)
        midpoint = rng.uniform((0.22, 0.35), (0.78, 0.85)) * self.size
        end_time = start_time + rng.uniform(*object_type.duration_range)
        return _PondObject(period_index, start_time, end_time, midpoint, velocity, appearance)
