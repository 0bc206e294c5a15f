"""`Space`: the dense algebra of a Krylov method."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..._contract.aliases import Array
from ..._contract.errors import SolveError
from ..._primitives.casts import conjugate
from ..._primitives.products import matmul
from .._operator import Operator

Small: TypeAlias = NDArray[Any]
"""A matrix of coefficients: NumPy's, in double precision."""
Map: TypeAlias = Callable[[Array], Array]

WIDEST_BLOCK = 8
_MOST_PASSES = 10
# One pass leaves columns orthogonal to within rounding over the least eigenvalue of their normalised Gram matrix.
_INDEPENDENT = 0.1


def times(matrix: Operator, block: Array, transpose: bool = False) -> Array:
    return matmul.run(matrix.context, matrix.values, block, matrix.pattern, transpose)


class Space:
    """Vectors of one length, which are the columns of a backend's arrays, in the dtype of a matrix.

    With `mass`, the inner product is `x.H @ mass @ y`. `dimension` is the rank of that.
    """

    def __init__(self, op: str, like: Operator, length: int, mass: Operator | None = None) -> None:
        self.op, self.length, self.dimension, self.mass = op, length, length, mass
        self.context, self.xp, self.precision = like.context, like.xp, like.precision
        self.dtype, self.device = like.values.dtype, like.pattern.device
        self._host_dtype = np.dtype(self.context.names[self.dtype])
        self._generator = np.random.default_rng(0)

    def to_host(self, array: Array) -> Small:
        small = np.asarray(self.context.backend.to_host(array))
        if not np.isfinite(small).all():
            raise SolveError(f"{self.op}: the products overflow {self.dtype}. Scale the matrix, or use a wider dtype.")
        return small.astype(np.promote_types(small.dtype, np.float64))

    def from_host(self, small: Small) -> Array:
        return self.context.backend.from_host(np.ascontiguousarray(small, self._host_dtype), self.device)

    def empty(self, count: int) -> Array:
        """Return room for vectors, each of which is contiguous."""
        return self.xp.empty((count, self.length), dtype=self.dtype, device=self.device).T

    def put(self, vectors: Array, start: int, block: Array) -> Array:
        """Return `vectors` with `block` from column `start` on: the same array, if its library can write one."""
        stop = start + block.shape[1]
        if not self.context.can_write_like(vectors):
            return self.xp.concat([vectors[:, :start], block, vectors[:, stop:]], axis=1)
        vectors[:, start:stop] = block
        return vectors

    def random(self, count: int) -> Array:
        """Return numbers from -1 to 1. Each run draws the same."""
        return self.from_host(2 * self._generator.random((self.length, count), np.float32) - 1)

    def scale_for(self, product: Array) -> float:
        """Return a power of two by which products like this one, and their squares, stay in range."""
        size = float(self.xp.max(self.xp.abs(product))) or 1.0
        return 1.0 if 1e-3 < size < 1e3 else 2.0 ** -math.frexp(size)[1]

    def mapped(self, function: Map, vectors: Array) -> Array:
        """Return `function(vectors)`, which lies in this space, with temporaries for a few columns only."""
        count = vectors.shape[1]
        result = self.empty(count)
        for start in range(0, count, WIDEST_BLOCK):
            result = self.put(result, start, function(vectors[:, start : min(start + WIDEST_BLOCK, count)]))
        return result

    def combine(self, vectors: Array, coefficients: Small) -> Array:
        return vectors @ self.from_host(coefficients)

    def weighted(self, block: Array) -> Array:
        return block if self.mass is None else times(self.mass, block)

    def inner(self, basis: Array, block: Array) -> Small:
        """Return `basis.H @ mass @ block`. Only the block is conjugated, as that takes a copy."""
        return self.to_host(basis.T @ conjugate(self.context, self.weighted(block))).conj()

    def project(self, basis: Array, block: Array) -> tuple[Array, Small]:
        """Return the block less its parts along an orthonormal basis, and those parts."""
        if not basis.shape[1]:
            return block, np.zeros((0, block.shape[1]))
        parts = self.inner(basis, block)
        return block - self.combine(basis, parts), parts

    def orthonormal(self, basis: Array, block: Array) -> tuple[Array, Small, Small]:
        """Return `Q`, `C` and a triangular `R`, for which `block == basis @ C + Q @ R` and `Q` extends the basis.

        Where the block lacks the rank for that, `Q` goes on in random directions.
        """
        count = block.shape[1]
        along, triangle = np.zeros((basis.shape[1], count)), np.eye(count)
        for _ in range(_MOST_PASSES):
            block, parts = self.project(basis, block)
            along = along + parts @ triangle
            gram = self.inner(block, block)
            sizes = np.sqrt(np.abs(gram.diagonal()))
            # Below this, the squares have underflowed.
            sizes[sizes < math.sqrt(np.finfo(self._host_dtype).tiny / self.precision)] = 0
            scales = np.where(sizes == 0, 1, sizes)
            cosines = gram / scales / scales[:, None]
            least = np.linalg.eigvalsh(cosines)[0]
            is_final = least > _INDEPENDENT and (np.linalg.norm(parts, axis=0) <= sizes).all()
            if least < self.precision**0.5:
                cosines += (count * self.precision + 2 * abs(least)) * np.eye(count)
            factor = np.linalg.cholesky(cosines, upper=True)
            block, triangle = self.combine(block, np.linalg.inv(factor * scales)), factor * sizes @ triangle
            if is_final:
                return block, along, triangle
            if least < self.precision**0.5 or (sizes < self.precision**0.5 * np.linalg.norm(parts, axis=0)).any():
                block = block + self._noise(count)
        raise SolveError(
            f"{self.op}: M is not positive definite, as some vectors have no positive length in it."
            if self.mass is not None
            else f"{self.op}: no orthogonal basis was found. Are dense products set to a reduced precision?"
        )

    def _noise(self, count: int) -> Array:
        """Return what rounding might add to vectors of length one. True rounding can stay within their span."""
        noise = self.random(count)
        return noise * (self.precision / math.sqrt(abs(self.inner(noise, noise)).max()))

    def turned_upright(self, vectors: Array) -> Small:
        """Return the factors of modulus one that make each vector's largest element positive."""
        places = self.context.backend.to_host(self.xp.argmax(self.xp.abs(vectors), axis=0))
        largest = self.to_host(self.xp.stack([vectors[int(row), at] for at, row in enumerate(places)]))
        factors: Small = np.sign(largest).conj()
        return factors
