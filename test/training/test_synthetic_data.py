from dataclasses import replace

from aqua_perception.training.cutout_selection import DISTRACTOR_CLASS_ID
from aqua_perception.training.synthetic_data import create_pasted_images, render_cutouts
from helpers.fixtures import CLASSES


def test_create_pasted_images_keeps_crowd_flag_on_original_box(cached_image, tmp_path):
    images = create_pasted_images([replace(cached_image, crowd_indices=(0,))], 6, CLASSES, tmp_path)
    assert {image.crowd_indices for image in images if len(image.boxes) == 2} == {(0,)}
    assert all(image.is_not_crowd[-1] for image in images)


def test_render_cutouts_uses_class_ids_of_data_set():
    cutouts = render_cutouts(8, ["crab", *reversed(CLASSES)])
    assert [cutout.class_id for cutout in cutouts] == [4, 4, 4, 4, 3, 2, 1, DISTRACTOR_CLASS_ID]
    assert all(0.05 < (cutout.pixels[..., 3] > 127).mean() < 0.9 for cutout in cutouts)
