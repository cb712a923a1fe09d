"""Random sampling that the compositor's modules share."""

from collections.abc import Sequence
from typing import TypeVar

from numpy.random import Generator

_Item = TypeVar("_Item")


def choose_item(items: Sequence[_Item], rng: Generator) -> _Item:
    """Return a uniformly chosen item. Unlike `Generator.choice`, this accepts arrays of different shapes."""
    return items[int(rng.integers(len(items)))]
