"""The contraction of dense payloads, two at a time, with nothing but the array API."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from .._context import Context
from .._operand_checks import dims
from .._primitives import widened
from .._typing import Array
from .expansion import along_axis
from .subscripts import Network


class Factor(NamedTuple):
    """An array, and the distinct index on each of its axes."""

    array: Array
    indices: tuple[int, ...]


class Step(NamedTuple):
    """Take two factors out of the list, in this order, and append their product over all but the `kept` indices."""

    positions: tuple[int, int]
    kept: frozenset[int]


def _steps(terms: list[frozenset[int]], network: Network) -> Iterator[Step]:
    import opt_einsum

    sizes = {index: max(1, size) for index, size in network.sizes.items()}
    path = opt_einsum.paths.auto(terms, frozenset(network.output), sizes) if len(terms) > 2 else [range(len(terms))]
    terms, uses = list(terms), Counter([*network.output, *(index for term in terms for index in term)])
    for group in path:
        later, *rest = sorted(group, reverse=True)
        for position in rest:
            pair = terms.pop(later), terms.pop(position)
            uses.subtract([*pair[0], *pair[1]])
            kept = frozenset(index for index in pair[0] | pair[1] if uses[index])
            uses.update(kept)
            terms.append(kept)
            yield Step((later, position), kept)
            later = len(terms) - 1
        if not rest:
            terms.append(terms.pop(later))
            yield Step((later, later), terms[-1])


class Contraction:
    def __init__(self, context: Context, network: Network) -> None:
        self._context, self._xp, self._network = context, context.xp, network

    def _shape(self, indices: Iterable[int]) -> tuple[int, ...]:
        return tuple(self._network.sizes[index] for index in indices)

    def _reduced(self, payload: Array, indices: tuple[int, ...], kept: Collection[int]) -> Factor:
        """Take the diagonal along each index that repeats, and sum over those that nothing else has."""
        distinct = tuple(dict.fromkeys(indices))
        if distinct != indices:
            shape = self._shape(distinct)
            payload = payload[tuple(along_axis(self._context, payload, shape, distinct.index(i)) for i in indices)]
        payload = widened(self._context, payload)
        if summed := tuple(axis for axis, index in enumerate(distinct) if index not in kept):
            payload = self._xp.sum(payload, axis=summed, dtype=payload.dtype)
        return Factor(payload, tuple(index for index in distinct if index in kept))

    def _grouped(self, factor: Factor, *groups: Collection[int]) -> Array:
        """Return the array with one axis for each group of indices."""
        order = tuple(factor.indices.index(index) for group in groups for index in group)
        shape = tuple(math.prod(self._shape(group)) for group in groups)
        return self._xp.reshape(self._xp.permute_dims(factor.array, order), shape)

    def _product(self, left: Factor, right: Factor, kept: frozenset[int]) -> Factor:
        xp, shared = self._xp, [index for index in left.indices if index in right.indices]
        batch, summed = [index for index in shared if index in kept], [index for index in shared if index not in kept]
        rows, columns = ([index for index in side.indices if index not in shared] for side in (left, right))
        first, second = self._grouped(left, batch, rows, summed), self._grouped(right, batch, summed, columns)
        # A matrix product over one term is slow in every library.
        product = xp.matmul(first, second) if summed else xp.multiply(first, second)
        indices = (*batch, *rows, *columns)
        return Factor(xp.reshape(product, self._shape(indices)), indices)

    def run(self, payloads: list[Array]) -> Array:
        context, network, like = self._context, self._network, payloads[0]
        uses = Counter([*network.output, *(index for indices in network.inputs for index in set(indices))])
        terms = [frozenset(index for index in indices if uses[index] > 1) for indices in network.inputs]
        steps = list(_steps(terms, network))
        shape = max((self._shape(sorted(step.kept)) for step in steps), key=math.prod)
        needed = math.prod(shape) * max(4, context.item_size(like))
        context.require_memory("einsum", f"a {dims(shape)} product of payloads", needed, like.device)

        factors = [self._reduced(*arguments) for arguments in zip(payloads, network.inputs, terms, strict=True)]
        for (later, earlier), kept in steps:
            right = factors.pop(later)
            factors.append(right if later == earlier else self._product(factors.pop(earlier), right, kept))
        result = self._grouped(factors[0], *([index] for index in network.output))
        # Indexing makes an array of the scalar that NumPy gives for rank 0.
        return self._xp.astype(result[...], like.dtype, copy=False)
