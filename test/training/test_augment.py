from dataclasses import replace

import numpy as np

from aqua_perception.training.augment import CropDataset, SamplePool


def sample_crops(image, class_count, crop_count, rng):
    dataset = CropDataset([SamplePool([image], 1)], class_count, crop_size=192, batch_size=1, seed=[0])
    return [dataset.sample_crop(rng) for _ in range(crop_count)]


def test_sample_crop_keeps_targets_on_their_objects(cached_image, rng):
    bright_fractions = []
    for crop in sample_crops(cached_image, class_count=2, crop_count=60, rng=rng):
        for left, top, right, bottom in crop.targets[:, 1:].round().astype(int):
            brightness = crop.pixels[top:bottom, left:right].max(axis=2)
            bright_fractions.append((brightness > 90).mean())
    assert len(bright_fractions) > 30
    assert np.percentile(bright_fractions, 10) > 0.9


def test_sample_crop_masks_unlabelled_class_everywhere(cached_image, rng):
    crops = sample_crops(replace(cached_image, non_exhaustive_class_ids=(1,)), class_count=2, crop_count=10, rng=rng)
    loss_weights = np.array([crop.loss_weights for crop in crops])
    assert not loss_weights[:, 1].any()
    assert loss_weights[:, 0].mean() > 0.8


def test_sample_crop_treats_crowd_as_neither_target_nor_background(cached_image, rng):
    crops = sample_crops(replace(cached_image, crowd_indices=(0,)), class_count=1, crop_count=10, rng=rng)
    assert all(len(crop.targets) == 0 for crop in crops)
    assert 0.3 < np.mean([crop.loss_weights for crop in crops]) < 0.95
