"""Pretrained weights from the Hugging Face Hub: the MobileNet backbone, and models of `transformers`."""

import os
from collections.abc import Iterable
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from aqua_perception.errors import AquaError, get_first_line
from aqua_perception.models.networks.blocks import Conv
from aqua_perception.models.networks.head import Network

BACKBONE_REPOSITORY = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
_IMAGENET_MEAN_RGB = (0.485, 0.456, 0.406)
_IMAGENET_STD_RGB = (0.229, 0.224, 0.225)
_LAYER_ORDER = ("conv", "dw_start", "pw_exp", "dw_mid", "pw_proj")  # within one of timm's blocks


def load_imagenet_backbone(network: Network) -> None:
    """Download the ImageNet weights and copy them into the `MobileNet` backbone of `network`.

    Raises:
        AquaError: If the download fails.
    """
    weights = _download_weights()
    _fold_input_normalization(weights)
    layers = [module for module in network.backbone.modules() if isinstance(module, Conv)]
    # A shortened backbone has fewer layers than the source.
    for layer, (conv_name, norm_name) in zip(layers, _list_layer_names(weights), strict=False):
        layer.conv.load_state_dict({"weight": weights[f"{conv_name}.weight"]})
        layer.norm.load_state_dict({name: weights[f"{norm_name}.{name}"] for name in layer.norm.state_dict()})


def load_transformers_model(class_name: str, repository: str) -> Any:
    """Return the float32 model of the Hub's `repository` as the `transformers` class `class_name`.

    Raises:
        AquaError: If `transformers` is not installed, or the model is not cached and its download fails.
    """
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    try:
        import transformers  # takes seconds
    except ModuleNotFoundError as error:
        raise AquaError(f"{repository} needs {error.name}; in the checkout, run pip install '.[train]'") from error

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model_class = getattr(transformers, class_name)
    try:
        return model_class.from_pretrained(repository, use_safetensors=True, dtype=torch.float32)
    except Exception as error:  # the exception types depend on the HTTP library of the installed version
        raise AquaError(f"cannot download the model {repository}: {get_first_line(error)}") from error


def standardize_images(images: Tensor) -> Tensor:
    """Convert BGR images (N, 3, H, W) with values 0-255 to float32 RGB with ImageNet's mean and deviation removed."""
    # Scalar operands need no upload, which the capture of a CUDA graph would reject.
    rgb_planes = reversed(images.float().unbind(dim=1))
    statistics = zip(rgb_planes, _IMAGENET_MEAN_RGB, _IMAGENET_STD_RGB, strict=True)
    return torch.stack([(plane - 255 * mean) / (255 * std) for plane, mean, std in statistics], dim=1)


def _download_weights() -> dict[str, Tensor]:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    try:
        return load_file(hf_hub_download(BACKBONE_REPOSITORY, "model.safetensors"))
    except Exception as error:  # the exception types depend on the HTTP library of the installed version
        raise AquaError(f"cannot download the backbone {BACKBONE_REPOSITORY}: {get_first_line(error)}") from error


def _fold_input_normalization(weights: dict[str, Tensor]) -> None:
    """Convert the stem, in place, from standardised RGB input to BGR input with values from 0 to 255."""
    stem_weight = weights["conv_stem.weight"] / torch.tensor(_IMAGENET_STD_RGB).view(3, 1, 1)
    weights["bn1.running_mean"] += (stem_weight * torch.tensor(_IMAGENET_MEAN_RGB).view(3, 1, 1)).sum(dim=(1, 2, 3))
    weights["conv_stem.weight"] = stem_weight.flip(1) / 255


def _list_layer_names(tensor_names: Iterable[str]) -> list[tuple[str, str]]:
    """Return timm's name of every convolution and of its batch norm, in execution order."""
    layers = []
    for tensor_name in tensor_names:
        if tensor_name.startswith("blocks.") and tensor_name.endswith("conv.weight"):
            _, stage, block, layer_type, *_ = tensor_name.split(".")
            prefix = tensor_name.removesuffix(".conv.weight")
            norm_name = f"{prefix}.bn1" if layer_type == "conv" else f"{prefix}.bn"
            position = (stage, block, _LAYER_ORDER.index(layer_type))
            layers.append((position, f"{prefix}.conv", norm_name))
    return [("conv_stem", "bn1")] + [(conv_name, norm_name) for _, conv_name, norm_name in sorted(layers)]
