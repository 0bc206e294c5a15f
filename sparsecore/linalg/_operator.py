"""`Operator`: one matrix inside a solve, and the arithmetic on columns that solvers share."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .._contract.aliases import Array, Namespace
from .._contract.dtypes import DTYPES
from .._contract.errors import DTypeError, ShapeError
from .._dispatch.context import Context
from .._pattern.pattern import Pattern
from .._primitives.casts import real_part
from .._primitives.products import matmul
from .._validate.arrays import is_array, type_name


class Operator(NamedTuple):
    """A matrix. Unlike a tensor's, its products are neither recorded nor cast by autocast."""

    pattern: Pattern
    values: Array

    @property
    def context(self) -> Context:
        return self.pattern.context

    @property
    def xp(self) -> Namespace:
        return self.pattern.context.xp

    @property
    def precision(self) -> float:
        return DTYPES[self.context.names[self.values.dtype]].epsilon

    def __call__(self, x: Array, transpose: bool = False) -> Array:
        return by_columns(matmul.run(self.context, self.values, by_rows(x), self.pattern, transpose))

    def random_column(self, seed: int = 0) -> Array:
        """Return numbers from -1 to 1, the same for one seed, that no structure in a matrix is orthogonal to."""
        column = 2 * np.random.default_rng(seed).random((self.pattern.shape[0], 1), np.float32) - 1
        return self.xp.astype(self.context.backend.from_host(column, self.pattern.device), self.values.dtype)


def by_columns(x: Array) -> Array:
    """NumPy reduces and scales a few columns ten times faster if each is contiguous."""
    return np.asfortranarray(x) if type(x) is np.ndarray else x


def by_rows(x: Array) -> Array:
    return np.ascontiguousarray(x) if type(x) is np.ndarray else x


def dots(context: Context, x: Array, y: Array) -> Array:
    """Return the inner product of each pair of columns. `vecdot` would be a matmul, which autocast rounds."""
    x = context.xp.conj(x) if context.is_complex(x) else x
    return np.einsum("i...,i...->...", x, y) if type(x) is np.ndarray else context.xp.sum(x * y, axis=0)


def real_dots(context: Context, x: Array, y: Array) -> Array:
    return real_part(context, dots(context, x, y))


def largest(context: Context, x: Array) -> Array:
    """Return the largest magnitude in each column."""
    return context.xp.max(context.xp.abs(x), axis=-2)


def norms(context: Context, x: Array) -> Array:
    """Return the norm of each column, whatever the range of its squares."""
    if context.reads_freely(x):
        squares, kind = real_dots(context, x, x), DTYPES[context.names[x.dtype]]
        if context.xp.all((squares > kind.tiny / kind.epsilon**2) & (squares < math.inf)):
            return context.xp.sqrt(squares)
    sizes = context.xp.abs(x)
    scales = in_range(context, context.xp.max(sizes, axis=0))
    sizes = sizes / scales
    return scales * context.xp.sqrt(dots(context, sizes, sizes))


def in_range(context: Context, sizes: Array) -> Array:
    """Return the nearest numbers that are normal, and whose reciprocals are too."""
    xp, tiny = context.xp, DTYPES[context.names[sizes.dtype]].tiny
    least = xp.full((), tiny, dtype=sizes.dtype, device=sizes.device)
    return xp.minimum(xp.maximum(sizes, least), 1 / least)


def power_of_two_near(context: Context, sizes: Array) -> Array:
    """Return scale factors within 2 of these sizes. Scaling by them rounds nothing."""
    xp = context.xp
    return 2.0 ** xp.floor(xp.log2(in_range(context, sizes)))


def returned_like(source: str, context: Context, result: Any, given: Array) -> Array:
    """Return what a user's function made of `given`, as an array like that one."""
    if not is_array(result):
        raise DTypeError(f"{source} must return a dense array; got {type_name(result)}.")
    if isinstance(result, np.ndarray) or not isinstance(result, context.array_type):
        result = context.backend.from_host(np.asarray(result), given.device)
    if result.shape != given.shape:
        raise ShapeError(f"{source} was given shape {tuple(given.shape)}, but returned {tuple(result.shape)}.")
    if context.is_complex(result) and not context.is_complex(given):
        raise DTypeError(f"{source} was given real numbers, but returned {result.dtype}.")
    return context.xp.astype(result, given.dtype, copy=False)
