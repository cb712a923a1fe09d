from dataclasses import replace

import numpy as np
import pytest

from aqua_perception.core.box_ops import compute_intersection_matrix
from aqua_perception.training.augment import DataSource, SamplePool, Tile
from aqua_perception.training.copy_paste import CutoutPaster
from aqua_perception.training.cross_site_augment import CrossSiteCropDataset
from aqua_perception.training.cutout_selection import DISTRACTOR_CLASS_ID
from aqua_perception.training.cutouts import Cutout
from aqua_perception.training.paste_blending import LayerBlender
from aqua_perception.training.paste_profiles import create_paste_profiles
from helpers.fixtures import CLASSES

RED = (40, 40, 230)
BLUE = (230, 40, 40)
GREY = (110, 110, 110)


def make_cutout(color, class_id, source):
    """Return a rectangle of `color` on a grey background."""
    pixels = np.full((70, 70, 4), (*GREY, 0), np.uint8)
    pixels[20:50, 10:60] = (*color, 255)
    return Cutout(pixels, class_id, source, original_length=50)


def create_paster(cutouts, is_seabed=False, is_surface=False):
    return CutoutPaster(cutouts, create_paste_profiles(CLASSES, is_seabed), LayerBlender(is_seabed, is_surface))


def make_tile(labels, size):
    return Tile(np.full((size[1], size[0], 3), GREY, np.uint8), labels)


def sample_crops(image, source, rng, paster=None, should_change_hues=False, crop_count=60):
    pools = [SamplePool([image], 1, source)]
    dataset = CrossSiteCropDataset(
        paster, pools=pools, class_count=2, crop_size=128, batch_size=1, seed=[0], should_change_hues=should_change_hues
    )
    return [dataset.sample_crop(rng) for _ in range(crop_count)]


@pytest.fixture
def negative(cached_image, tmp_path):
    path = tmp_path / "negative.npy"
    np.save(path, np.full((360, 640, 3), GREY, np.uint8))
    return replace(cached_image, path=path, boxes=np.zeros((0, 4)), class_ids=np.zeros(0, int))


@pytest.mark.parametrize("source", [DataSource.MAIN, DataSource.EXTRA])
def test_paste_cutouts_returns_tight_box(source, negative, rng):
    paster = create_paster([make_cutout(RED, 1, source)])
    relative_errors = []
    for _ in range(40):
        tile = paster.paste_cutouts(make_tile(negative, (200, 160)), 1, rng)
        redness = tile.pixels[..., 2].astype(int) - tile.pixels[..., 0]
        for box in tile.labels.boxes:
            rows, columns = np.nonzero(redness > 0.8 * redness.max())
            pixel_box = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
            relative_errors.append(np.abs(box.clip(0, (200, 160, 200, 160)) - pixel_box).max() / (box[2] - box[0]))
            assert tile.labels.class_ids.tolist() == [1]
    assert len(relative_errors) > 10
    assert max(relative_errors) < 0.1


def test_paste_cutouts_gives_distractor_no_box(negative, rng):
    paster = create_paster([make_cutout(RED, DISTRACTOR_CLASS_ID, DataSource.NEGATIVE)])
    tile = paster.paste_cutouts(make_tile(negative, (200, 160)), 10, rng)
    assert tile.pixels.std() > 5
    assert len(tile.labels.boxes) == 0


@pytest.mark.parametrize(("is_seabed", "is_surface"), [(False, False), (True, False), (False, True)])
def test_paste_cutouts_never_overlaps_boxes_in_tiles_of_any_size(is_seabed, is_surface, cached_image, rng):
    sources = (DataSource.MAIN, DataSource.EXTRA, DataSource.RENDERED)
    paster = create_paster([make_cutout(RED, 0, source) for source in sources], is_seabed, is_surface)
    labels = replace(cached_image, boxes=np.array([[0.0, 0, 20, 20]]))
    pasted_count = 0
    for size in rng.integers(8, 300, (40, 2)):
        boxes = paster.paste_cutouts(make_tile(labels, size), 6, rng).labels.boxes
        assert not np.triu(compute_intersection_matrix(boxes, boxes), k=1).any()
        pasted_count += len(boxes) - 1
    assert pasted_count > 20


@pytest.mark.parametrize("is_seabed", [False, True])
def test_sample_crop_changes_hue_of_pasted_object_only_for_seabed_classes(is_seabed, negative, rng):
    sources = (DataSource.MAIN, DataSource.EXTRA)
    cutouts = [make_cutout(color, class_id, source) for class_id, color in enumerate((BLUE, RED)) for source in sources]
    has_own_hue = []
    for crop in sample_crops(negative, DataSource.NEGATIVE, rng, create_paster(cutouts, is_seabed), is_seabed, 150):
        redness = crop.pixels[..., 2].astype(int) - crop.pixels[..., 0]
        for class_id, left, top, right, bottom in crop.targets.astype(int):
            # The corners of a rotated rectangle's box show the background.
            values = redness[top:bottom, left:right]
            difference = values[len(values) // 2, values.shape[1] // 2] - np.median(values[[0, -1]][:, [0, -1]])
            if abs(difference) > 20:
                has_own_hue.append((difference > 0) == (class_id == 1))
    assert len(has_own_hue) > 30
    assert np.mean(has_own_hue) < 0.9 if is_seabed else np.mean(has_own_hue) > 0.97


def test_sample_crop_doubles_weight_of_negative_except_on_pasted_objects(negative, rng):
    crops = sample_crops(negative, DataSource.NEGATIVE, rng, create_paster([make_cutout(RED, 0, DataSource.MAIN)]))
    assert sum(len(crop.targets) for crop in crops) > 10
    for crop in crops:
        assert len(crop.targets) or (crop.loss_weights == 2).all()
        for _, left, top, right, bottom in (crop.targets / 8).round().astype(int):
            assert (crop.loss_weights[:, top:bottom, left:right] == 1).all()


def test_sample_crop_keeps_targets_on_rotated_objects_of_other_site(cached_image, rng):
    bright_fractions = []
    for crop in sample_crops(cached_image, DataSource.EXTRA, rng):
        assert crop.loss_weights.max() <= 1
        for left, top, right, bottom in crop.targets[:, 1:].round().astype(int):
            bright_fractions.append((crop.pixels[top:bottom, left:right].max(axis=2) > 90).mean())
    assert len(bright_fractions) > 30
    assert np.percentile(bright_fractions, 10) > 0.85
