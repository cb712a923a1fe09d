"""Selects the images and labels on which a model is scored."""

import logging
from pathlib import Path

from aqua_perception.datasets.dataset import Dataset, LabelledImage
from aqua_perception.errors import AquaError
from aqua_perception.evaluation.unseen_images import NoUnseenImagesError, select_default_split, select_unseen_images
from aqua_perception.models.model_file import ModelInfo

_log = logging.getLogger(__name__)


def select_evaluation_images(
    dataset: Dataset, split: str, model_info: ModelInfo, model_path: Path
) -> list[LabelledImage]:
    """Return the images of a split, with the model's class IDs.

    Args:
        dataset: The labelled data.
        split: `train`, `val`, `test`, `all` or `auto`. If the model was trained on images of `dataset`, `auto` selects
            by `select_unseen_images`. Otherwise it selects the first of `val`, `test` and `all` that is not empty.
        model_info: The model's metadata.
        model_path: The model file.

    Raises:
        AquaError: If the split is empty or has no box of the model's classes, or if `auto` finds no unseen image.
    """
    images = _select_auto_split(dataset, model_info, model_path) if split == "auto" else _select_split(dataset, split)
    return remap_to_model_classes(Dataset(dataset.classes, images), model_info)


def remap_to_model_classes(dataset: Dataset, model_info: ModelInfo) -> list[LabelledImage]:
    """Return the images of `dataset` with the model's class IDs, matching class names case-insensitively.

    The boxes of other classes are dropped, with a warning.

    Raises:
        AquaError: If `dataset` has no box of the model's classes.
    """
    model_classes = {name.casefold() for name in model_info.classes}
    used_classes = dataset.get_used_classes()
    unknown_classes = [name for name in used_classes if name.casefold() not in model_classes]
    if unknown_classes == used_classes:
        raise AquaError(
            f"the model detects {', '.join(model_info.classes)}, "
            f"but the images to score have {', '.join(used_classes) or 'no boxes'}"
        )
    if unknown_classes:
        _log.warning("these classes are not scored, because the model lacks them: %s", ", ".join(unknown_classes))
    return dataset.remap_classes(model_info.classes).images


def _select_auto_split(dataset: Dataset, model_info: ModelInfo, model_path: Path) -> list[LabelledImage]:
    try:
        images = select_unseen_images(dataset, model_info, model_path)
    except NoUnseenImagesError as error:
        raise AquaError(f"{error}; pass other images, or --split all to score these regardless") from error
    if images is None:
        return select_default_split(dataset.images)
    _log.info(
        "scoring the %d of %d images that were held out or are new to the model", len(images), len(dataset.images)
    )
    return images


def _select_split(dataset: Dataset, split: str) -> list[LabelledImage]:
    images = dataset.images if split == "all" else dataset.get_split(split)
    if not images:
        raise AquaError(f"the data set has no {split} split")
    return images
