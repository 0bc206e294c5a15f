"""The order in which `einsum` multiplies its operands."""

from __future__ import annotations

import heapq
import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from .._dispatch.imports import imported
from .subscripts import Network

# A wider search takes about as long as this many multiplications for each operand.
_SEARCH_COST = 10**8
_RANDOM_TRIALS = 32
_RIVALS = 8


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


def _random_choices(seed: int) -> dict[str, Any]:
    """Return the keywords that make a greedy search stray from the best next step now and then.

    opt_einsum's own random search reseeds Python's global generator, under the feet of other threads.
    """
    generator = random.Random(seed)

    def memory_added(product: int, first: int, second: int, *indices: object) -> float:
        return (product - first - second) * generator.gauss(1, 0.01)

    def choose(queue: list[Any], remaining: Any) -> Any:
        """Draw one of the best candidates of a heap. Each is `((cost, ...), first, second, product)`."""
        rivals: list[Any] = []
        while queue and len(rivals) < _RIVALS:
            candidate = heapq.heappop(queue)
            if candidate[1] in remaining and candidate[2] in remaining:
                rivals.append(candidate)
        if not rivals:
            return None
        least = rivals[0][0][0]
        weights = [math.exp((least - rival[0][0]) / max(1, abs(least))) for rival in rivals]
        (chosen,) = generator.choices(rivals, weights)
        for rival in rivals:
            if rival is not chosen:
                heapq.heappush(queue, rival)
        return chosen

    return {"cost_fn": memory_added, "choose_fn": choose if seed else None}


def contraction_order(terms: list[frozenset[int]], network: Network) -> list[Step]:
    """Return the cheapest of the order as written and those that opt_einsum finds."""
    if len(terms) < 3:
        return list(_steps([range(len(terms))], terms, network))
    opt_einsum = imported("opt_einsum")
    best = list(_steps(_as_written(len(terms)), terms, network))
    problem = terms, frozenset(network.output), network.sizes
    best = min(best, list(_steps(opt_einsum.paths.auto(*problem), terms, network)), key=_cost)
    if _cost(best) > _SEARCH_COST * len(terms):
        for seed in range(_RANDOM_TRIALS):
            path = opt_einsum.paths.greedy(*problem, **_random_choices(seed))
            best = min(best, list(_steps(path, terms, network)), key=_cost)
    return best


def _as_written(count: int) -> list[tuple[int, int]]:
    return [(0, 1), *((0, last) for last in range(count - 2, 0, -1))]
