"""Blends a cut-out into water.

Fish and decoys pass through the same steps, so that a detector cannot distinguish them by blending artefacts.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from aqua_perception.simulation.sprites import blend_colors, generate_noise

_MIN_BODY_ALPHA = 0.3  # a pixel above this opacity belongs in the object's box
_MIN_WATER_LEVEL = 0.02  # keeps ratios of the water's colour channels finite
_MIN_EMERGED_FRACTION = 0.45  # of the body's pixels
_MAX_CURVATURE = 0.45

RegionSlices = tuple[slice, slice]  # rows and columns


@dataclass(frozen=True)
class SceneConditions:
    """The viewing conditions that the objects in one image share."""

    water_color: np.ndarray  # (3,) BGR, 0 to 1
    brightness: float  # of a white object, where 1 is full scale
    foreshortening: float  # vertical scale of the water's plane: 1 from directly above, less at an oblique angle
    blur_sigma: float  # pixels


@dataclass(frozen=True)
class FloatingObject:
    """A rendered object with its reflection and ripples."""

    layer: np.ndarray  # (h, w, 4) premultiplied BGR from 0 to 255, and alpha from 0 to 1
    body_mask: np.ndarray  # (h, w) true where the object itself is visible

    def get_overlap_slices(self, image: np.ndarray, center: np.ndarray) -> tuple[RegionSlices, RegionSlices]:
        """Return the overlap of `image` and the layer centred at pixel `center` (x, y), as slices of each in turn."""
        # These vectors are (row, column).
        origin = np.round(center[::-1] - np.divide(self.body_mask.shape, 2)).astype(int)
        start = origin.clip(0, image.shape[:2])
        stop = (origin + self.body_mask.shape).clip(0, image.shape[:2])
        layer_start = np.maximum(start - origin, 0)
        return _make_slices(start, stop), _make_slices(layer_start, layer_start + (stop - start))

    def draw_on(self, image: np.ndarray, center: np.ndarray, opacity: float = 1) -> None:
        """Draw the layer in place on an (H, W, 3) uint8 BGR `image`, centred at pixel `center` (x, y)."""
        image_slices, layer_slices = self.get_overlap_slices(image, center)
        layer = self.layer[layer_slices] * np.float32(opacity)
        image[image_slices] = (image[image_slices] * (1 - layer[..., 3:]) + layer[..., :3]).clip(0, 255)


def render_floating_object(
    cutout: np.ndarray,
    length: float,
    conditions: SceneConditions,
    rng: Generator,
    is_upright: bool = False,
    should_bleach: bool = True,
) -> FloatingObject:
    """Scale, bleach, light, partly submerge, bend and rotate a cut-out, and add its reflection and ripples.

    Args:
        cutout: (H, W, 4) uint8 BGRA image of the object.
        length: The length of the cut-out's longer side after scaling, in pixels.
        conditions: The scene's water colour, brightness, viewing angle and blur.
        rng: The random number generator.
        is_upright: Whether the object stands on the water, as a bird does. An upright object is not bleached,
            submerged or foreshortened, and is rotated only slightly.
        should_bleach: Whether to fade the colours of an object that is not upright.
    """
    bgra = _resize_and_flip(cutout, length, rng, is_upright)
    color = bgra[..., :3]
    alpha = bgra[..., 3]
    if should_bleach and not is_upright:
        color = _bleach_colors(color, alpha, rng)
    color = _apply_scene_light(color, conditions, rng)

    if is_upright:
        angle = rng.normal(0, 0.08)
        foreshortening = 1.0
    else:
        color, alpha = _submerge_edges(color, alpha, conditions.water_color, rng)
        angle = rng.uniform(0, np.pi)
        foreshortening = conditions.foreshortening

    layer = np.dstack((color.clip(0, 1) * 255 * alpha[..., None], alpha)).astype(np.float32)
    layer = _warp_layer(layer, angle, foreshortening, rng)
    layer = cv2.GaussianBlur(layer, (0, 0), sigmaX=conditions.blur_sigma * rng.uniform(0.7, 1.3))
    body_mask = layer[..., 3] > min(_MIN_BODY_ALPHA, layer[..., 3].max() / 2)
    return FloatingObject(_add_reflection_and_ripples(layer, length, conditions, rng), body_mask)


def _make_slices(start: np.ndarray, stop: np.ndarray) -> RegionSlices:
    return slice(start[0], stop[0]), slice(start[1], stop[1])


def _resize_and_flip(cutout: np.ndarray, length: float, rng: Generator, is_upright: bool) -> np.ndarray:
    """Return the cut-out as float32 BGRA from 0 to 1, scaled to `length` and randomly mirrored."""
    height, width = cutout.shape[:2]
    scale = length / max(height, width)
    vertical_stretch = 1 if is_upright else rng.uniform(0.85, 1.45)
    size = (max(2, round(width * scale)), max(2, round(height * scale * vertical_stretch)))
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    bgra = cv2.resize(cutout, size, interpolation=interpolation) / np.float32(255)
    row_step = 1 if is_upright else rng.choice((-1, 1))
    column_step = rng.choice((-1, 1))
    return bgra[::row_step, ::column_step]


def _bleach_colors(color: np.ndarray, alpha: np.ndarray, rng: Generator) -> np.ndarray:
    """Desaturate and lighten `color`, and add pale patches, as decomposition does."""
    decay = rng.random()
    gray = color.mean(axis=2, keepdims=True)
    saturation = rng.uniform(0.3, 1) * (1.1 - 0.8 * decay)
    color = (gray + saturation * (color - gray)).clip(0.01, 1)

    # A gamma curve moves the mean level to the target, around which the contrast is then raised.
    mean_level = float(np.average(gray[..., 0], weights=alpha + 1e-6).clip(0.05, 0.9))
    target_level = max(0.9 * mean_level, 0.5 + 0.35 * decay)
    gamma = float(np.log(target_level) / np.log(mean_level))
    contrast = rng.uniform(1, 1.6)
    color = target_level + contrast * (color**gamma - target_level)

    patch_bias = rng.uniform(-0.5, 0.3)
    patch_size = alpha.shape[1] / rng.uniform(6, 25) + 1
    patch_weight = patch_bias + 0.3 * decay * generate_noise(rng, alpha.shape, patch_size)
    patch_color = np.array(0.92, np.float32)
    tint = rng.uniform((0.9, 0.97, 0.96), 1.03).astype(np.float32)
    return blend_colors(color, patch_color, patch_weight) * tint


def _apply_scene_light(color: np.ndarray, conditions: SceneConditions, rng: Generator) -> np.ndarray:
    """Scale `color` to the scene's brightness, with a slight cast of the water's hue."""
    water_color = conditions.water_color.clip(min=_MIN_WATER_LEVEL)
    color_cast = (water_color / water_color.mean()) ** rng.uniform(0, 0.2)
    gain = conditions.brightness * rng.uniform(0.85, 1.1)
    return color * (gain * color_cast).astype(np.float32)


def _submerge_edges(
    color: np.ndarray, alpha: np.ndarray, water_color: np.ndarray, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the colour and alpha of an object whose submerged parts are tinted and hidden by turbid water."""
    depth = _generate_depth_map(alpha, rng)
    surface_opacity = (depth * 25).clip(0, 1) * rng.uniform(0.05, 0.35)  # a step at the waterline
    attenuation = rng.uniform(0.5, 3)
    transmission = np.exp(-depth.clip(min=0) * attenuation)
    water_opacity = (surface_opacity + 1 - transmission).clip(0, 0.95).astype(np.float32)

    water_tint = np.sqrt(water_color / water_color.max().clip(min=_MIN_WATER_LEVEL)).astype(np.float32)
    kernel_side = alpha.shape[1] // 60 + 1
    submerged_color = cv2.blur(color, (kernel_side, kernel_side)) * water_tint
    return blend_colors(color, submerged_color, 1.5 * water_opacity), alpha * (1 - water_opacity)


def _generate_depth_map(alpha: np.ndarray, rng: Generator) -> np.ndarray:
    """Return the depth of each pixel below the waterline. The thin parts, one end and one side are the deepest."""
    height, width = alpha.shape
    padded_mask = np.pad(alpha > 0.5, 1).astype(np.uint8)
    edge_distance = cv2.distanceTransform(padded_mask, cv2.DIST_L2, 3)[1:-1, 1:-1]
    thickness = np.sqrt(edge_distance / max(1, edge_distance.max()))
    edge_depth = rng.uniform(-0.3, 0.55)
    depth = edge_depth - thickness * rng.uniform(0.3, 0.9)

    pitch = rng.normal(0, 0.3) * np.linspace(-1, 1, width)
    roll = rng.normal(0, 0.35) * np.linspace(-1, 1, height)[:, None]
    waves = 0.08 * generate_noise(rng, alpha.shape, width / 8 + 1)
    depth = depth + pitch + roll + waves

    body_depths = depth[alpha >= alpha.max() / 2]
    return depth - max(0, np.quantile(body_depths, _MIN_EMERGED_FRACTION))


def _warp_layer(layer: np.ndarray, angle: float, foreshortening: float, rng: Generator) -> np.ndarray:
    """Bend, rotate, foreshorten and distort a layer. The result has a margin for the reflection and ripples."""
    height, width = layer.shape[:2]
    cos = np.cos(angle)
    sin = np.sin(angle)
    # A body has volume, so it is foreshortened less across its axis than a flat shape would be.
    thickness_scale = max(foreshortening, rng.uniform(0.6, 1))
    object_to_image = np.array(((cos, -sin * thickness_scale), (sin * foreshortening, cos * thickness_scale)))

    bend_margin = width / 12
    ripple_margin = width / 8
    half_size = np.abs(object_to_image) @ (width / 2, height / 2 + bend_margin) + ripple_margin + 3
    half_width, half_height = half_size.astype(int).tolist()
    image_y, image_x = np.mgrid[-half_height:half_height, -half_width:half_width].astype(np.float32)
    wave_amplitude = rng.uniform(0, width / 120)
    image_x = image_x + wave_amplitude * generate_noise(rng, (len(image_x), 1), width / 30 + 1)

    image_to_object = np.linalg.inv(object_to_image).tolist()
    object_x = image_to_object[0][0] * image_x + image_to_object[0][1] * image_y
    object_y = image_to_object[1][0] * image_x + image_to_object[1][1] * image_y
    curvature = float(np.clip(rng.normal(0, 0.2), -_MAX_CURVATURE, _MAX_CURVATURE))
    object_y -= curvature * (object_x**2 / width - width / 8)
    return cv2.remap(layer, object_x + width / 2, object_y + height / 2, cv2.INTER_LINEAR)


def _add_reflection_and_ripples(
    layer: np.ndarray, length: float, conditions: SceneConditions, rng: Generator
) -> np.ndarray:
    """Composite `layer` over its reflection, which also darkens the waterline, and over concentric ripples."""
    reflection_offset = length * rng.uniform(0.01, 0.09) * (1.2 - conditions.foreshortening)
    translation = np.array(((1, 0, 0), (0, 1, reflection_offset)))
    kernel_side = int(length / 25) + 1
    underlay = cv2.blur(cv2.warpAffine(layer, translation, layer.shape[1::-1]), (kernel_side, kernel_side))
    reflectance = rng.uniform(0, 0.8) ** 2
    reflection_opacity = rng.uniform(0, 0.7)
    underlay *= np.array((reflectance, reflectance, reflectance, 1), np.float32) * reflection_opacity

    # The distance is unbounded if no pixel is opaque enough to be part of the body, hence the clip.
    body_distance = cv2.distanceTransform((layer[..., 3] < _MIN_BODY_ALPHA).astype(np.uint8), cv2.DIST_L2, 3)
    relative_distance = body_distance.clip(max=length) / np.float32(length)
    ripple_frequency = rng.uniform(60, 160)
    ripple_amplitude = rng.uniform(-0.1, 0.12)
    envelope = (1 - relative_distance * 8).clip(0, 1)
    ripples = np.sin(relative_distance * ripple_frequency) * envelope * ripple_amplitude
    underlay[..., :3] += (ripples * 255 * float(conditions.water_color.mean()))[..., None]
    return layer + underlay * (1 - layer[..., 3:])
