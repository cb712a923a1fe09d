"""Copy-paste augmentation.

Negatives alone teach that an unfamiliar site is empty, so objects are pasted into them. Distractors are pasted in
the same way, so that the seam is no cue.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from aqua_perception.core.box_ops import compute_intersection_matrix, get_box_sizes
from aqua_perception.core.image_ops import get_image_size, to_pixel_center_affine
from aqua_perception.training.augment import DataSource, Tile, sample_rotation_transform
from aqua_perception.training.cutout_selection import DISTRACTOR_CLASS_ID
from aqua_perception.training.cutouts import Cutout
from aqua_perception.training.paste_blending import LayerBlender, PasteLayer, compute_mean_color
from aqua_perception.training.paste_profiles import DISTRACTOR_PROFILE, PasteProfile

_OBJECT_PROBABILITY = 0.55  # that a cut-out is an object of a class and not a distractor
_MIN_OUTLINE_ALPHA = 100
_MAX_TILE_FRACTION = 0.95  # the object's length relative to the tile's shorter side
_MAX_SCALE = 3.2
_MIN_RENDERED_LENGTH_PIXELS = 70
_MAX_ALIASING_SCALE = 0.6  # a cut-out is blurred before it is reduced further than this
_MAX_OVERHANG_FRACTION = 0.1  # of the object's size may lie beyond each edge of the tile
_MARGIN_FRACTION = 0.15  # of the object's length, for its shadow and its feathered edge
_MIN_MARGIN_PIXELS = 2
_MIN_REGION_SIDE_PIXELS = 8


class _PreparedCutout(NamedTuple):
    cutout: Cutout
    profile: PasteProfile
    outline: np.ndarray  # (N, 2) the mask's convex hull
    surrounding_color: np.ndarray


class _CutoutSampler:
    """Draws a class and source by its weight, and then one of its cut-outs uniformly."""

    def __init__(self, groups: Sequence[Sequence[_PreparedCutout]]) -> None:
        self._groups = groups
        weights = np.array([group[0].profile.source_weights[group[0].cutout.source] for group in groups])
        self._probabilities = weights / weights.sum()

    def sample_cutout(self, rng: np.random.Generator) -> _PreparedCutout | None:
        if not self._groups:
            return None
        group = self._groups[rng.choice(len(self._groups), p=self._probabilities)]
        return group[int(rng.integers(len(group)))]


class CutoutPaster:
    """Pastes random cut-outs into tiles, at any rotation and a wide range of sizes.

    Args:
        cutouts: The objects and distractors, by descending clarity within a class and source.
        profiles: The profile of each class id.
        blender: Matches a cut-out to its background.
    """

    def __init__(self, cutouts: Sequence[Cutout], profiles: Sequence[PasteProfile], blender: LayerBlender) -> None:
        self._blender = blender
        groups: dict[tuple[int, DataSource], list[_PreparedCutout]] = defaultdict(list)
        for cutout in cutouts:
            profile = DISTRACTOR_PROFILE if cutout.class_id == DISTRACTOR_CLASS_ID else profiles[cutout.class_id]
            group = groups[cutout.class_id, cutout.source]
            if len(group) < profile.max_cutout_count:
                group.append(_prepare_cutout(cutout, profile))
        object_groups = [group for (class_id, _), group in groups.items() if class_id != DISTRACTOR_CLASS_ID]
        distractor_groups = [group for (class_id, _), group in groups.items() if class_id == DISTRACTOR_CLASS_ID]
        self._object_sampler = _CutoutSampler(object_groups)
        self._distractor_sampler = _CutoutSampler(distractor_groups)

    def paste_cutouts(self, tile: Tile, attempt_count: int, rng: np.random.Generator) -> Tile:
        """Paste into the pixels of `tile` in place, and return it with a box for each pasted object.

        An attempt is skipped if its cut-out would overlap a box or an earlier cut-out.
        """
        labels = tile.labels
        occupied_boxes = labels.boxes
        for _ in range(attempt_count):
            sampler = self._object_sampler if rng.random() < _OBJECT_PROBABILITY else self._distractor_sampler
            prepared = sampler.sample_cutout(rng)
            if prepared is None:
                continue
            box = self._paste_cutout(tile.pixels, prepared, occupied_boxes, rng)
            if box is None:
                continue
            occupied_boxes = np.vstack((occupied_boxes, box))
            class_id = prepared.cutout.class_id
            if class_id != DISTRACTOR_CLASS_ID:
                class_ids = np.append(labels.class_ids, class_id)
                labels = replace(labels, boxes=np.vstack((labels.boxes, box)), class_ids=class_ids)
        return Tile(tile.pixels, labels)

    def _paste_cutout(
        self, pixels: np.ndarray, prepared: _PreparedCutout, occupied_boxes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray | None:
        """Paste at a random position and return the xyxy box, or return `None` if that position is occupied."""
        tile_size = np.array(get_image_size(pixels))
        scale = _sample_scale(prepared, tile_size, rng)
        linear = sample_rotation_transform(scale, rng.uniform(0, 2 * np.pi), rng)
        outline = prepared.outline @ linear.T
        object_size = np.ptp(outline, axis=0)
        overhang = _MAX_OVERHANG_FRACTION * object_size
        top_left = rng.random(2) * (tile_size - object_size + 2 * overhang) - overhang
        box = np.concatenate((top_left, top_left + object_size))

        margin = _MARGIN_FRACTION * object_size.max() + _MIN_MARGIN_PIXELS
        region = np.concatenate((np.maximum(box[:2] - margin, 0), np.minimum(box[2:] + margin, tile_size))).astype(int)
        region_size = get_box_sizes(region)
        if region_size.min() < _MIN_REGION_SIDE_PIXELS or compute_intersection_matrix(box[None], occupied_boxes).any():
            return None

        matrix = np.column_stack((linear, top_left - outline.min(axis=0) - region[:2]))
        layer_pixels, alpha = _warp_cutout(prepared.cutout, matrix, scale, region_size)
        layer = PasteLayer(
            layer_pixels,
            alpha,
            length=object_size.max(),
            scale=scale,
            surrounding_color=prepared.surrounding_color,
            source=prepared.cutout.source,
            profile=prepared.profile,
        )
        left, top, right, bottom = region
        self._blender.blend_layer(pixels[top:bottom, left:right], layer, rng)
        return box


def _prepare_cutout(cutout: Cutout, profile: PasteProfile) -> _PreparedCutout:
    is_object = cutout.pixels[..., 3] > _MIN_OUTLINE_ALPHA
    outline = cv2.convexHull(cv2.findNonZero(is_object.view(np.uint8))).reshape(-1, 2) + 0.5
    return _PreparedCutout(cutout, profile, outline, compute_mean_color(cutout.pixels, ~is_object))


def _sample_scale(prepared: _PreparedCutout, tile_size: np.ndarray, rng: np.random.Generator) -> float:
    """Return a scale for which the object's length is log-uniformly distributed."""
    cutout = prepared.cutout
    length = np.ptp(prepared.outline, axis=0).max()
    max_length = min(_MAX_TILE_FRACTION * tile_size.min(), _MAX_SCALE * length)
    is_rendered = cutout.source is DataSource.RENDERED
    default_min_length = _MIN_RENDERED_LENGTH_PIXELS if is_rendered else prepared.profile.min_length
    min_length = min(default_min_length, cutout.original_length, max_length)
    return float(min_length * (max_length / min_length) ** rng.random() / length)


def _warp_cutout(cutout: Cutout, matrix: np.ndarray, scale: float, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the BGR pixels and the float32 alpha of `cutout`, after the (2, 3) transform `matrix`, at `size`."""
    pixels = cv2.cvtColor(cutout.pixels, cv2.COLOR_BGRA2BGR)
    if scale < _MAX_ALIASING_SCALE:
        blur_side = round(1 / scale)
        pixels = cv2.blur(pixels, (blur_side, blur_side))
    matrix = to_pixel_center_affine(matrix)
    pixels = cv2.warpAffine(pixels, matrix, size.tolist(), borderMode=cv2.BORDER_REPLICATE)
    alpha = cv2.warpAffine(cv2.extractChannel(cutout.pixels, 3), matrix, size.tolist())
    return pixels, alpha * np.float32(1 / 255)
