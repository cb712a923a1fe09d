from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.errors import AquaError
from aqua_perception.training import segmentation
from aqua_perception.training.augment import DataSource
from aqua_perception.training.cutout_selection import (
    DISTRACTOR_CLASS_ID,
    CutoutCandidate,
    select_background_boxes,
    select_clear_objects,
)
from aqua_perception.training.cutouts import create_cutout
from aqua_perception.training.paste_profiles import create_paste_profiles
from aqua_perception.training.segmentation import ObjectMask, Segmenter, extract_window
from helpers.fixtures import CLASSES, write_file

BOXES = {
    "blurred": (10, 10, 70, 70),
    "sharp": (100, 10, 160, 70),
    "small": (200, 10, 220, 30),
    "at the border": (260, 0, 320, 60),
    "overlapping": (10, 100, 70, 160),
    "overlapped": (40, 100, 100, 160),
    "crowd": (150, 100, 210, 160),
}


@pytest.fixture
def image(tmp_path, rng):
    pixels = rng.integers(0, 255, (200, 320, 3), np.uint8)
    pixels[:80, :80] = 128
    boxes = np.array(list(BOXES.values()), float)
    path = write_file(tmp_path / "image.png", pixels)
    return LabelledImage(path, boxes, np.zeros(len(boxes), int), crowd_indices=(6,), size=(320, 200))


def test_select_clear_objects_ranks_isolated_objects_by_size_and_sharpness(image):
    candidates = select_clear_objects([image], DataSource.MAIN, create_paste_profiles(["crab"], is_seabed=False))
    assert [tuple(candidate.box) for candidate in candidates] == [BOXES["sharp"], BOXES["blurred"], BOXES["small"]]


def test_select_background_boxes_avoids_labelled_and_possibly_unlabelled_objects(image):
    left_half_labelled = replace(image, boxes=np.array([[0.0, 0, 160, 200]]))
    non_exhaustive = replace(image, boxes=np.zeros((0, 4)), non_exhaustive_class_ids=(0,))
    candidates = select_background_boxes([left_half_labelled, non_exhaustive] * 30, [], seed=0)
    assert len(candidates) > 5
    assert all(candidate.image is left_half_labelled and candidate.box[0] >= 160 for candidate in candidates)


def test_paste_profiles_treat_seabed_classes_specially_only_on_request():
    assert all(profile == create_paste_profiles("abcd", False)[0] for profile in create_paste_profiles(CLASSES, False))
    assert [profile.is_camouflaged for profile in create_paste_profiles(CLASSES, True)] == [True, False, False, True]


@pytest.mark.parametrize("box", [(40, 30, 80, 50), (0, 0, 30, 30), (100, 100, 500, 300)])
def test_extract_window_keeps_box_on_object(box):
    pixels = np.zeros((400, 600, 3), np.uint8)
    pixels[box[1] : box[3], box[0] : box[2]] = 255
    window = extract_window(pixels, np.array(box, float))
    left, top, right, bottom = (window.box * len(window.pixels)).round().astype(int)
    assert len(window.pixels) <= 256
    assert window.pixels[top:bottom, left:right].mean() > 250
    assert window.pixels[bottom + 1 :].max() == window.pixels[:, right + 1 :].max() == 0


@pytest.mark.parametrize(
    ("class_id", "radius", "quality", "is_expected"),
    [(0, 30, 0.9, True), (0, 30, 0.3, False), (0, 18, 0.9, False), (-1, 18, 0.3, True), (-1, 5, 0.9, False)],
)
def test_create_cutout_rejects_implausible_mask(class_id, radius, quality, is_expected, image):
    assert DISTRACTOR_CLASS_ID == -1
    candidate = CutoutCandidate(image, image.boxes[1], class_id, DataSource.MAIN)
    window = extract_window(cv2.imread(str(image.path)), candidate.box)
    mask = cv2.circle(np.zeros(window.pixels.shape[:2], np.uint8), (42, 42), radius, 1, cv2.FILLED) > 0
    cutout = create_cutout(candidate, window, ObjectMask(mask, quality), input_size=(160, 128))
    assert (cutout is not None) == is_expected
    if is_expected:
        assert cutout.original_length == 30
        np.testing.assert_array_equal(cutout.pixels[..., 3] > 0, mask)


def test_segmenter_names_model_that_cannot_be_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(segmentation, "SAM_REPOSITORY", str(tmp_path))
    with pytest.raises(AquaError, match=f"cannot download the model {tmp_path}"):
        Segmenter(torch.device("cpu"))


def test_segmenter_returns_mask_of_each_window_at_its_size(tmp_path, monkeypatch, image):
    from transformers import Sam2Config, Sam2Model

    backbone_config = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": 8,
        "embed_dim_per_stage": [8, 16, 32, 64],
        "num_attention_heads_per_stage": [1, 1, 1, 1],
        "blocks_per_stage": [1, 1, 1, 1],
        "global_attention_blocks": [],
    }
    config = Sam2Config(
        vision_config={
            "backbone_config": backbone_config,
            "backbone_channel_list": [64, 32, 16, 8],
            "fpn_hidden_size": 32,
        },
        prompt_encoder_config={"hidden_size": 32},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 32, "num_attention_heads": 1},
    )
    Sam2Model(config).save_pretrained(tmp_path / "sam")
    monkeypatch.setattr(segmentation, "SAM_REPOSITORY", str(tmp_path / "sam"))
    windows = [extract_window(cv2.imread(str(image.path)), box) for box in image.boxes[1:3]]
    masks = Segmenter(torch.device("cpu")).segment_windows(windows)
    assert [mask.is_object.shape for mask in masks] == [(84, 84), (28, 28)]
    assert all(0 <= mask.quality <= 1 for mask in masks)
