import numpy as np
import pytest

from aqua_perception.restoration.yin_yang import minimize_cost


class QuadraticCost:
    """A random cost function with a minimum of 0 in the unit square, which counts its evaluations."""

    def __init__(self, rng):
        self.optimum = rng.random(2)
        self.weights = rng.uniform(0.5, 2, 2)
        self.evaluation_count = 0

    def __call__(self, positions):
        costs = ((positions - self.optimum) ** 2 * self.weights).sum(axis=-1)
        self.evaluation_count += costs.size
        return costs


@pytest.mark.parametrize("seed", range(10))
def test_minimize_cost_approaches_global_minimum(seed):
    cost_function = QuadraticCost(np.random.default_rng(seed))
    assert cost_function(minimize_cost(cost_function)) < 0.001


def test_minimize_cost_outperforms_random_search_with_equal_evaluation_count(rng):
    optimized_costs = []
    random_search_costs = []
    for _ in range(50):
        cost_function = QuadraticCost(rng)
        best_position = minimize_cost(cost_function)
        random_positions = rng.random((cost_function.evaluation_count, 2))
        optimized_costs.append(cost_function(best_position))
        random_search_costs.append(cost_function(random_positions).min())
    assert np.median(optimized_costs) < np.median(random_search_costs) / 5


def test_minimize_cost_returns_initial_position_if_optimal(rng):
    cost_function = QuadraticCost(rng)
    assert np.array_equal(minimize_cost(cost_function, cost_function.optimum), cost_function.optimum)
