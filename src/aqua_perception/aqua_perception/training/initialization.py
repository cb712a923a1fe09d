"""Initialisation of the network to train: from a model file, from an ImageNet backbone or at random."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from aqua_perception.core.image_ops import Size
from aqua_perception.errors import AquaError
from aqua_perception.models.model_file import DEFAULT_MODEL, find_model, read_model
from aqua_perception.models.networks import ARCHITECTURES, load_network
from aqua_perception.models.networks.head import Network
from aqua_perception.models.networks.mobilenet import MobileNet
from aqua_perception.training.freezing import freeze_stem_convolution
from aqua_perception.training.pretrained import BACKBONE_REPOSITORY, load_imagenet_backbone
from aqua_perception.training.settings import TrainingSettings

_log = logging.getLogger(__name__)
_DEFAULT_INPUT_SIZE = (640, 384)


@dataclass(frozen=True)
class InitialNetwork:
    """A network that is ready for training, and the source of its weights."""

    network: Network
    architecture: str
    input_size: Size
    has_pretrained_backbone: bool  # whether every tensor of the backbone was loaded
    provenance: dict[str, Any]  # stored in the model file; empty for random weights


def initialize_network(settings: TrainingSettings, classes: Sequence[str]) -> InitialNetwork:
    """Build the network for `classes` that `settings.model` and `settings.architecture` select.

    Raises:
        AquaError: If the model or architecture is unknown, or `settings.freeze` lacks a pretrained backbone.
    """
    if settings.architecture and not settings.model:
        initial = _initialize_from_architecture(settings.architecture, settings, classes)
    else:
        initial = _initialize_from_model(find_model(settings.model or DEFAULT_MODEL), settings, classes)
    if settings.freeze and not initial.has_pretrained_backbone:
        raise AquaError(f"--freeze needs a trained backbone: pass a --model of the architecture {initial.architecture}")
    return initial


def _initialize_from_architecture(
    architecture: str, settings: TrainingSettings, classes: Sequence[str]
) -> InitialNetwork:
    network = _create_network(architecture, len(classes), settings.seed)
    has_imagenet_weights = isinstance(network.backbone, MobileNet)
    provenance = {}
    if has_imagenet_weights:
        load_imagenet_backbone(network)
        freeze_stem_convolution(network)
        provenance = {"backbone": BACKBONE_REPOSITORY}
    return InitialNetwork(network, architecture, settings.size or _DEFAULT_INPUT_SIZE, has_imagenet_weights, provenance)


def _initialize_from_model(path: Path, settings: TrainingSettings, classes: Sequence[str]) -> InitialNetwork:
    source_info, _ = read_model(path)
    architecture = settings.architecture or source_info.architecture
    network = _create_network(architecture, len(classes), settings.seed)
    source = load_network(path)
    unmatched_names = _transfer_weights(source, source_info.classes, network, classes)
    if unmatched_names:
        _log.warning(
            "%d of %d tensors have no match in '%s' and are initialised at random, such as %s",
            len(unmatched_names),
            len(network.state_dict()),
            path.name,
            unmatched_names[0],
        )
    if isinstance(source.backbone, MobileNet) and isinstance(network.backbone, MobileNet):
        freeze_stem_convolution(network)
    return InitialNetwork(
        network,
        architecture,
        input_size=settings.size or source_info.input_size,
        has_pretrained_backbone=not any(name.startswith("backbone") for name in unmatched_names),
        provenance={"model": path.stem, "training": source_info.training},
    )


def _create_network(architecture: str, class_count: int, seed: int) -> Network:
    if architecture not in ARCHITECTURES:
        raise AquaError(f"architecture '{architecture}' is not one of {', '.join(ARCHITECTURES)}")
    torch.manual_seed(seed)
    return ARCHITECTURES[architecture](class_count)


def _transfer_weights(
    source: Network, source_classes: Sequence[str], target: Network, target_classes: Sequence[str]
) -> list[str]:
    """Copy the tensors that match by name and shape, and return the names of the others.

    Of the head's output layers, only the channels of the box and of the classes in both networks are copied.
    """
    source_channels, target_channels = _match_output_channels(
        source_classes, target_classes, target.head.class_agnostic_value_count
    )
    has_same_head_type = type(source.head) is type(target.head)
    per_prediction_shape = (target.head.predictions_per_cell, -1)
    source_state = source.state_dict()
    unmatched_names = []
    for name, tensor in target.state_dict().items():
        source_tensor = source_state.get(name)
        is_output_layer = name.startswith("head.outputs")
        if source_tensor is None:
            unmatched_names.append(name)
        elif is_output_layer and has_same_head_type and source_tensor.shape[1:] == tensor.shape[1:]:
            source_values = source_tensor.unflatten(0, per_prediction_shape)[:, source_channels]
            tensor.unflatten(0, per_prediction_shape)[:, target_channels] = source_values
        elif not is_output_layer and source_tensor.shape == tensor.shape:
            tensor.copy_(source_tensor)
        else:
            unmatched_names.append(name)
    return unmatched_names


def _match_output_channels(
    source_classes: Sequence[str], target_classes: Sequence[str], box_channel_count: int
) -> tuple[list[int], list[int]]:
    """Return the corresponding channels of a source and a target prediction. Class names match in any case."""
    source_names = [name.casefold() for name in source_classes]
    source_channels = list(range(box_channel_count))
    target_channels = list(range(box_channel_count))
    for target_id, name in enumerate(target_classes):
        if name.casefold() in source_names:
            source_channels.append(box_channel_count + source_names.index(name.casefold()))
            target_channels.append(box_channel_count + target_id)
    return source_channels, target_channels
