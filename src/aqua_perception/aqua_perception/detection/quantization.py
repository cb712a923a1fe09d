"""Post-training int8 quantization of the convolutions in an OpenVINO graph."""

from typing import Any

import numpy as np

from aqua_perception.models.model_file import ActivationRanges

_UINT8_MAX = 255
_INT8_MAX = 127
_MAX_WEIGHT = 126  # in steps; error diffusion can add one more
_MAX_REDUCED_WEIGHT = 63
_MIN_KERNEL_MAGNITUDE = 1e-8
_IMAGE_CHANNELS = 3


def quantize_convolutions(model: Any, ranges: ActivationRanges) -> None:
    """Insert FakeQuantize nodes on the inputs and weights of convolutions. OpenVINO compiles such layers to int8.

    Args:
        model: An `openvino.Model` of an `InferenceNetwork`, which is modified in place.
        ranges: The (minimum, maximum) input of each layer to quantize, keyed by module name.
    """
    for node in model.get_ops():
        if not node.get_type_name().endswith("Convolution"):
            continue
        weight_constant, weight_input = _find_weights(node)
        layer_name = weight_constant.get_friendly_name().removeprefix("network.").removesuffix(".conv.weight")
        if layer_name not in ranges:
            continue
        minimum, maximum = ranges[layer_name]
        step = (maximum - minimum) / _UINT8_MAX
        low = round(minimum / step) * step  # so that zero is exactly representable
        high = low + _UINT8_MAX * step
        node.input(0).replace_source_output(_create_fake_quantize(node.input_value(0), low, high, _UINT8_MAX + 1))

        # AVX2 sums pairs of products in 16 bits. With pixels, or other inputs whose zero point is near 128, weights
        # of full range would overflow that sum.
        weights = weight_constant.data
        is_input_large = low < 0 or weights.shape[1] == _IMAGE_CHANNELS
        is_range_reduced = node.get_type_name() == "Convolution" and is_input_large
        max_weight = _MAX_REDUCED_WEIGHT if is_range_reduced else _MAX_WEIGHT
        weight_input.replace_source_output(_create_quantized_weights(weights, max_weight))


def _find_weights(convolution: Any) -> tuple[Any, Any]:
    """Return the Constant node of a convolution's weights, and the input port that reads it."""
    weight_input = convolution.input(1)
    source_node = weight_input.get_source_output().get_node()
    while source_node.get_type_name() != "Constant":  # a grouped convolution reads its weights through a Reshape
        weight_input = source_node.input(0)
        source_node = weight_input.get_source_output().get_node()
    return source_node, weight_input


def _create_quantized_weights(weights: np.ndarray, max_weight: int) -> Any:
    from openvino import opset13

    rounded_weights, steps = _round_weights(weights, max_weight)
    limits = _INT8_MAX * steps
    return _create_fake_quantize(opset13.constant(rounded_weights), -limits, limits, 2 * _INT8_MAX + 1)


def _create_fake_quantize(source: Any, low: float | np.ndarray, high: float | np.ndarray, level_count: int) -> Any:
    from openvino import opset13

    low = np.asarray(low, np.float32)
    high = np.asarray(high, np.float32)
    return opset13.fake_quantize(source, low, high, low, high, level_count).output(0)


def _round_weights(weights: np.ndarray, max_weight: int) -> tuple[np.ndarray, np.ndarray]:
    """Round each output channel's kernel to multiples of its own step.

    Each rounding error is diffused to the next weight, so that the errors cancel for a constant input.

    Args:
        weights: The kernels (out_channels, in_channels, height, width).
        max_weight: The number of steps to which a kernel's largest magnitude is mapped.

    Returns:
        The rounded float32 weights, and the steps (out_channels, 1, 1, 1).
    """
    magnitudes = np.abs(weights).max(axis=(-3, -2, -1), keepdims=True)
    steps = magnitudes.clip(min=_MIN_KERNEL_MAGNITUDE) / max_weight
    cumulative_sums = (weights / steps).reshape(steps.size, -1).cumsum(axis=1, dtype=float).round()
    integer_weights = np.diff(cumulative_sums, prepend=0).reshape(weights.shape)
    return (integer_weights * steps).astype(np.float32), steps
