"""The order in which `einsum` multiplies its operands."""

from __future__ import annotations

import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .subscripts import Network

# A wider search takes about as long as this many multiplications for each operand.
_SEARCH_COST = 10**8


class Step(NamedTuple):
    """Take two factors out of the list, in this order, and append their product over all but the `kept` indices."""

    positions: tuple[int, int]
    kept: frozenset[int]
    cost: int


def _steps(path: Iterable[Iterable[int]], terms: list[frozenset[int]], network: Network) -> Iterator[Step]:
    """Split a path of opt_einsum's, whose groups may have any size, into pairs."""
    terms, uses = list(terms), Counter([*network.output, *(index for term in terms for index in term)])
    for group in path:
        later, *rest = sorted(group, reverse=True)
        if not rest:
            terms.append(terms.pop(later))
            yield Step((later, later), terms[-1], 0)
        for position in rest:
            first, second = terms.pop(later), terms.pop(position)
            uses.subtract([*first, *second])
            terms.append(frozenset(index for index in first | second if uses[index]))
            uses.update(terms[-1])
            yield Step((later, position), terms[-1], math.prod(network.sizes[index] for index in first | second))
            later = len(terms) - 1


def _cost(steps: list[Step]) -> int:
    return sum(step.cost for step in steps)


def contraction_order(terms: list[frozenset[int]], network: Network) -> list[Step]:
    """Return the cheapest of the order as written and those that opt_einsum finds."""
    if len(terms) < 3:
        return list(_steps([range(len(terms))], terms, network))
    import opt_einsum

    best = list(_steps(_as_written(len(terms)), terms, network))
    problem = terms, frozenset(network.output), network.sizes
    best = min(best, list(_steps(opt_einsum.paths.auto(*problem), terms, network)), key=_cost)
    if _cost(best) > _SEARCH_COST * len(terms):
        # It seeds Python's global generator.
        state = random.getstate()
        try:
            best = min(best, list(_steps(opt_einsum.RandomGreedy()(*problem), terms, network)), key=_cost)
        finally:
            random.setstate(state)
    return best


def _as_written(count: int) -> list[tuple[int, int]]:
    return [(0, 1), *((0, last) for last in range(count - 2, 0, -1))]
