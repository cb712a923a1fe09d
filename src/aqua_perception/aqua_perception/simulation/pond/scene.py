"""Places objects on the water of a background, and records which fish is visible in each pixel."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from aqua_perception.core.image_ops import get_image_size
from aqua_perception.simulation.pond.backgrounds import Background
from aqua_perception.simulation.pond.blending import FloatingObject, SceneConditions, render_floating_object
from aqua_perception.simulation.pond.sampling import choose_item
from aqua_perception.simulation.sprites import blend_colors, generate_noise

_PLACEMENT_ATTEMPT_COUNT = 6
_SHRINK_FACTOR = 0.85  # per failed attempt
_MIN_OBJECT_LENGTH = 24  # pixels
_MIN_BOX_SIDE = 2  # pixels
_MIN_CONTRAST = 15  # grey levels, on smooth water
_UNBLEACHED_DECOY_PROBABILITY = 0.5
_WATER_SAMPLE_RADIUS = 20  # pixels
_SCUM_COLORS = ((50, 130, 90), (60, 100, 120), (170, 185, 190), (30, 40, 40))  # BGR green, brown, white, black

# Fractions of an object's body.
_MIN_IN_IMAGE_FRACTION = 0.7
_MIN_ON_WATER_FRACTION = 0.9
_MAX_FISH_OVERLAP_FRACTION = 0.4  # of a fish, over other fish
_MAX_DECOY_OVERLAP_FRACTION = 0.1  # of a decoy, over fish
_MIN_VISIBLE_FRACTION = 0.5


class CompositeScene:
    """A composite under construction.

    Args:
        background: The image to draw on, which may be modified in place, and its water mask.
        rng: The random number generator of all the scene's methods.

    Attributes:
        image: The current (H, W, 3) uint8 BGR image.
    """

    def __init__(self, background: Background, rng: Generator) -> None:
        self.image = background.image
        self._rng = rng
        self._size = get_image_size(background.image)
        self._water_mask = background.water_mask
        self._water_indices = np.flatnonzero(background.water_mask)
        self._instance_map = np.zeros(background.water_mask.shape, np.uint8)  # 1 + the index of the visible fish, or 0
        self._fish_areas: list[int] = []  # pixels, before occlusion

        highlight_level = np.quantile(background.image[::8, ::8].max(axis=2), 0.98) / 255
        blur_sigma = 0.3 + rng.random() ** 2 * 0.5 * max(1, background.scale)  # an enlarged photo is less sharp
        self._conditions = SceneConditions(
            water_color=np.zeros(3),  # measured around each object
            brightness=float(np.clip(highlight_level + 0.35, 0.75, 1.1)),
            foreshortening=rng.uniform(0.4, 1),
            blur_sigma=blur_sigma,
        )

    def sample_water_point(self) -> np.ndarray | None:
        """Return a random pixel (x, y) on the water, or None if there is no water."""
        if len(self._water_indices) == 0:
            return None
        y, x = divmod(self._rng.choice(self._water_indices), self._size[0])
        return np.array((x, y))

    def add_object(
        self,
        cutout: np.ndarray,
        length: float,
        is_fish: bool = False,
        is_upright: bool = False,
        cluster_center: np.ndarray | None = None,
        cluster_std: float = 0,
    ) -> None:
        """Draw an object at a random valid position on the water. It is omitted if every attempt fails.

        Args:
            cutout: (H, W, 4) uint8 BGRA image of the object.
            length: Its length in pixels. An object outside a cluster is shrunk after failed attempts.
            is_fish: Whether it is labelled.
            is_upright: Whether it stands on the water, as a bird does.
            cluster_center: The mean (x, y) of its position. If None, the position is uniform over the water.
            cluster_std: The horizontal standard deviation of its position around `cluster_center`, in pixels.
        """
        should_bleach = is_fish or self._rng.random() >= _UNBLEACHED_DECOY_PROBABILITY
        is_shrinkable = cluster_center is None
        floating_object = None
        for attempt in range(_PLACEMENT_ATTEMPT_COUNT):
            center = self._sample_center(cluster_center, cluster_std)
            if center is None:
                continue
            if floating_object is None or (is_shrinkable and attempt % 2 == 0):
                scale = _SHRINK_FACTOR**attempt if is_shrinkable else 1
                scaled_length = max(_MIN_OBJECT_LENGTH, length * scale)
                conditions = replace(self._conditions, water_color=self._measure_water_color(center))
                floating_object = render_floating_object(
                    cutout, scaled_length, conditions, self._rng, is_upright, should_bleach
                )
            if self._is_valid_placement(floating_object, center, is_fish):
                self._draw_object(floating_object, center, is_fish)
                return

    def add_sky_reflections(self) -> None:
        """Add bright, or occasionally dark, reflections on waves: streaks and lens shapes of the size of a fish."""
        rng = self._rng
        shape = self._water_mask.shape
        wave_size = float(np.exp(rng.uniform(1.4, 3.4)))
        horizontal_stretch = rng.uniform(2, 7)
        y, x = np.indices(shape, np.float32)
        shear = rng.normal(0, 0.15) * x
        undulation = rng.uniform(0.2, 1) * wave_size * generate_noise(rng, shape, 4 * wave_size)
        y += shear + undulation
        isotropic_waves = generate_noise(rng, shape, wave_size)
        waves = cv2.remap(isotropic_waves, x / horizontal_stretch, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

        regional_bias = 0.5 * generate_noise(rng, shape, 150)
        crest_threshold = rng.uniform(0.8, 2)
        waves += regional_bias - crest_threshold
        edge_sharpness = np.exp(rng.uniform(-0.5, 2.5))
        opacity = rng.uniform(0.35, 1)
        weight = (waves * edge_sharpness).clip(0, 1) * opacity * self._water_mask

        is_bright = rng.random() < 0.8
        level = rng.uniform(170, 255) if is_bright else 25
        color = level * rng.uniform((0.8, 0.9, 0.8), 1)
        self.image = blend_colors(self.image.astype(np.float32), color.astype(np.float32), weight).astype(np.uint8)

    def add_debris(self, litter: Sequence[np.ndarray]) -> None:
        """Add scum or weed, and a cluster of `litter` cut-outs. Wind collects these where it collects dead fish."""
        rng = self._rng
        shape = self._water_mask.shape
        particle_size = rng.uniform(1.5, 7)
        particles = generate_noise(rng, shape, particle_size)
        patches = generate_noise(rng, shape, feature_size=rng.uniform(30, 120))
        cover_threshold = rng.uniform(0.5, 2)
        weight = 2 * (particles + patches - cover_threshold) * self._water_mask

        scum_color = rng.choice(_SCUM_COLORS) * rng.uniform(0.7, 1.2)
        scum = scum_color.astype(np.float32) * (1 + 0.25 * generate_noise(rng, shape, particle_size))[..., None]
        self.image = blend_colors(self.image.astype(np.float32), scum, weight).clip(0, 255).astype(np.uint8)

        cluster_center = self.sample_water_point()
        length = rng.uniform(20, 110)
        for _ in range(rng.integers(0, 16)):
            self.add_object(choose_item(litter, rng), length, cluster_center=cluster_center, cluster_std=60 + length)

    def compute_labels(self) -> tuple[np.ndarray, tuple[int, ...]]:
        """Return the xyxy boxes (N, 4) of the visible part of each fish, and the rows of those mostly occluded."""
        boxes: list[tuple[int, int, int, int]] = []
        occluded_rows = []
        for instance_id, area in enumerate(self._fish_areas, start=1):
            visible_mask = (self._instance_map == instance_id).view(np.uint8)
            left, top, width, height = cv2.boundingRect(visible_mask)
            if min(width, height) < _MIN_BOX_SIDE:
                continue
            if cv2.countNonZero(visible_mask) < _MIN_VISIBLE_FRACTION * area:
                occluded_rows.append(len(boxes))
            boxes.append((left, top, left + width, top + height))
        return np.array(boxes, float).reshape(-1, 4), tuple(occluded_rows)

    def _sample_center(self, cluster_center: np.ndarray | None, cluster_std: float) -> np.ndarray | None:
        """Return a candidate position (x, y), or None if the sample is outside the image or there is no water."""
        if cluster_center is None:
            return self.sample_water_point()
        center = cluster_center + self._rng.normal(0, cluster_std, 2) * (1, self._conditions.foreshortening)
        is_inside = (center >= 0).all() and (center < self._size).all()
        return center if is_inside else None

    def _measure_water_color(self, center: np.ndarray) -> np.ndarray:
        """Return the mean BGR colour, from 0 to 1, around pixel `center` (x, y)."""
        left, top = np.maximum(center.astype(int) - _WATER_SAMPLE_RADIUS, 0)
        right, bottom = center.astype(int) + _WATER_SAMPLE_RADIUS
        return self.image[top:bottom:4, left:right:4].mean(axis=(0, 1)) / 255

    def _is_valid_placement(self, floating_object: FloatingObject, center: np.ndarray, is_fish: bool) -> bool:
        """Return whether the object would be in the image, on water, mostly clear of fish, and visible."""
        image_slices, layer_slices = floating_object.get_overlap_slices(self.image, center)
        body_mask = floating_object.body_mask[layer_slices]
        if body_mask.sum() <= _MIN_IN_IMAGE_FRACTION * floating_object.body_mask.sum():
            return False
        if self._water_mask[image_slices][body_mask].mean() < _MIN_ON_WATER_FRACTION:
            return False
        max_overlap = _MAX_FISH_OVERLAP_FRACTION if is_fish else _MAX_DECOY_OVERLAP_FRACTION
        if (self._instance_map[image_slices][body_mask] > 0).mean() > max_overlap:
            return False

        # An object needs more contrast to be visible on rough water. Every third pixel is sampled.
        water_pixels = self.image[image_slices][body_mask][::3]
        layer_pixels = floating_object.layer[layer_slices][body_mask][::3]
        contrast = np.abs(layer_pixels[:, :3] - water_pixels * layer_pixels[:, 3:]).mean()
        water_roughness = water_pixels[:, 1].std()
        return contrast >= _MIN_CONTRAST + 0.8 * water_roughness

    def _draw_object(self, floating_object: FloatingObject, center: np.ndarray, is_fish: bool) -> None:
        floating_object.draw_on(self.image, center)
        instance_id = 0
        if is_fish:
            self._fish_areas.append(int(floating_object.body_mask.sum()))
            instance_id = len(self._fish_areas)
        image_slices, layer_slices = floating_object.get_overlap_slices(self.image, center)
        self._instance_map[image_slices][floating_object.body_mask[layer_slices]] = instance_id
