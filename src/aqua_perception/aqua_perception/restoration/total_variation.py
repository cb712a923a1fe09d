"""Adaptive first- and second-order total variation smoothing, solved by primal-dual iteration."""

import cv2
import numpy as np

_REGULARIZATION_WEIGHT = 0.05
_EDGE_GRADIENT = 0.05  # the luminance gradient at which both orders have equal weight
_MIN_FIRST_ORDER_WEIGHT = 1e-8  # avoids division by zero
_STEP_SIZE = 72**-0.5  # 1 / operator norm: the squared norms of the gradient and the Laplacian are at most 8 and 64
_ITERATION_COUNT = 30


def smooth_map(values: np.ndarray, luminance: np.ndarray) -> np.ndarray:
    """Smooth a map, allowing discontinuities at the image's edges and only low curvature elsewhere.

    Args:
        values: The float32 map (H, W) to smooth.
        luminance: The image's float32 luminance (H, W), from 0 to 1.

    Returns:
        The smoothed map (H, W).
    """
    edge_strength = _compute_edge_strength(luminance)
    first_order_weight = _REGULARIZATION_WEIGHT * edge_strength + _MIN_FIRST_ORDER_WEIGHT
    second_order_weight = _REGULARIZATION_WEIGHT * (1 - edge_strength)
    solution = values
    extrapolated_solution = values
    gradient_dual = np.zeros((2, *values.shape), values.dtype)
    laplacian_dual = np.zeros_like(values)
    for _ in range(_ITERATION_COUNT):
        gradient_step = _STEP_SIZE * _compute_gradient(extrapolated_solution)
        gradient_dual += gradient_step
        gradient_dual /= np.maximum(1, np.sqrt(np.square(gradient_dual).sum(axis=0)) / first_order_weight)
        laplacian_dual += _compute_divergence(gradient_step)
        laplacian_dual = laplacian_dual.clip(-second_order_weight, second_order_weight)
        descent_direction = _compute_divergence(gradient_dual - _compute_gradient(laplacian_dual))
        next_solution = (solution + _STEP_SIZE * (descent_direction + values)) / (1 + _STEP_SIZE)
        extrapolated_solution = 2 * next_solution - solution
        solution = next_solution
    return solution


def _compute_edge_strength(luminance: np.ndarray) -> np.ndarray:
    """Return a map (H, W) that is 0 in uniform regions and approaches 1 at strong edges."""
    squared_gradient = np.square(_compute_gradient(luminance)).sum(axis=0)
    # A discontinuity has a second derivative on both of its sides.
    squared_gradient = cv2.dilate(squared_gradient, np.ones((2, 2), np.uint8))
    return squared_gradient / (squared_gradient + _EDGE_GRADIENT**2)


def _compute_gradient(field: np.ndarray) -> np.ndarray:
    """Return the vertical and horizontal forward differences (2, H, W), which are 0 in the last row and column."""
    gradient = np.zeros((2, *field.shape), field.dtype)
    np.subtract(field[1:], field[:-1], out=gradient[0, :-1])
    np.subtract(field[:, 1:], field[:, :-1], out=gradient[1, :, :-1])
    return gradient


def _compute_divergence(vectors: np.ndarray) -> np.ndarray:
    """Apply the negative adjoint of `_compute_gradient` to `vectors` (2, H, W) with the same zero boundary."""
    divergence = vectors[0] + vectors[1]
    divergence[1:] -= vectors[0, :-1]
    divergence[:, 1:] -= vectors[1, :, :-1]
    return divergence
