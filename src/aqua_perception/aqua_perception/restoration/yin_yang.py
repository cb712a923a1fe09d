"""Yin-Yang pair optimisation (Punnathanam and Kotecha, 2016) on the unit square."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_CostFunction = Callable[[np.ndarray], np.ndarray]

_ONE_WAY_DIRECTIONS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
_D_WAY_DIRECTIONS = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]) / np.sqrt(2)
_ONE_WAY_PROBABILITY = 0.5
_CANDIDATES_PER_POINT = 4
_INITIAL_RADIUS = 0.5
_MAX_RADIUS = 0.75
_ARCHIVE_INTERVAL_RANGE = (2, 5)  # in iterations; the upper bound is exclusive
_ITERATION_COUNT = 20


@dataclass(frozen=True)
class _SearchPoint:
    cost: float
    position: np.ndarray


def minimize_cost(compute_costs: _CostFunction, initial_position: np.ndarray | None = None) -> np.ndarray:
    """Search the unit square for the position of lowest cost. The search is seeded, so it is deterministic.

    One point exploits within a shrinking radius while the other explores within a growing one.

    Args:
        compute_costs: Maps positions (N, 2) to costs (N,).
        initial_position: The position (2,) of one of the two initial points. `None` selects a random one.

    Returns:
        The best position (2,) evaluated.
    """
    rng = np.random.default_rng(0)
    initial_positions = rng.random((2, 2))
    if initial_position is not None:
        initial_positions[0] = initial_position
    points = _evaluate_positions(compute_costs, initial_positions)
    radii = [_INITIAL_RADIUS, _INITIAL_RADIUS]
    best_point = min(points, key=_get_cost)
    archive: list[_SearchPoint] = []
    archive_interval = rng.integers(*_ARCHIVE_INTERVAL_RANGE)
    for _ in range(_ITERATION_COUNT):
        if points[1].cost < points[0].cost:
            points.reverse()
            radii.reverse()
        archive += points
        points = _split_points(compute_costs, points, radii, rng)
        best_point = min(best_point, *points, key=_get_cost)
        if len(archive) == len(points) * archive_interval:
            points = _select_from_archive(points, archive)
            radii = [radii[0] * 2 / 3, min(_MAX_RADIUS, radii[1] * 4 / 3)]
            archive = []
            archive_interval = rng.integers(*_ARCHIVE_INTERVAL_RANGE)
    return best_point.position


def _get_cost(point: _SearchPoint) -> float:
    return point.cost


def _evaluate_positions(compute_costs: _CostFunction, positions: np.ndarray) -> list[_SearchPoint]:
    costs = compute_costs(positions).tolist()
    return [_SearchPoint(cost, position) for cost, position in zip(costs, positions, strict=True)]


def _split_points(
    compute_costs: _CostFunction, points: list[_SearchPoint], radii: list[float], rng: np.random.Generator
) -> list[_SearchPoint]:
    """Run the splitting stage: replace each of the two points with the best candidate within its radius."""
    positions = [_sample_candidates(point.position, radius, rng) for point, radius in zip(points, radii, strict=True)]
    candidates = _evaluate_positions(compute_costs, np.concatenate(positions))
    return [
        min(candidates[:_CANDIDATES_PER_POINT], key=_get_cost),
        min(candidates[_CANDIDATES_PER_POINT:], key=_get_cost),
    ]


def _sample_candidates(center: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    """Return positions (4, 2) around `center`. A coordinate outside the unit square is replaced with a random one."""
    directions = _ONE_WAY_DIRECTIONS if rng.random() < _ONE_WAY_PROBABILITY else _D_WAY_DIRECTIONS
    positions = center + directions * rng.random(directions.shape) * radius
    is_out_of_bounds = (positions < 0) | (positions > 1)
    return np.where(is_out_of_bounds, rng.random(directions.shape), positions)


def _select_from_archive(points: list[_SearchPoint], archive: list[_SearchPoint]) -> list[_SearchPoint]:
    """Run the archive stage: exchange each point in turn with the best archived one, if that has a lower cost."""
    selected_points = []
    for point in points:
        archive = sorted([point, *archive], key=_get_cost)
        selected_points.append(archive.pop(0))
    return selected_points
