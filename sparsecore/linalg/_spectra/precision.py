"""A second attempt, in double precision, at what single precision has got wrong."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._contract.aliases import Array
from ..._contract.errors import SolveError
from ..._dispatch.context import context_of
from ..._pattern.pattern import from_indices
from ..._pattern.plans import index_arrays
from .._operator import Operator

DOUBLE = float(np.finfo(np.float64).eps)


class InaccurateError(Exception):
    """The true residuals are too large. The message is for the user, should nothing else help."""


def _in_double(matrix: Operator) -> Operator:
    """On the host, as not every library or device has that precision."""
    to_host = matrix.context.backend.to_host
    indptr, indices, values = (
        np.asarray(to_host(array)) for array in (*matrix.pattern.cached(index_arrays), matrix.values)
    )
    pattern = from_indices(context_of("numpy"), indptr, indices, matrix.pattern.shape)
    return Operator(pattern, values.astype(np.promote_types(values.dtype, np.float64)))


# A failure is raised, and not warned of.
@np.errstate(all="ignore")
def accurately(kernel: Callable[..., Array], first: Operator, *rest: Any) -> Array:
    """Return `kernel(first, *rest)`, in the dtype of those arguments that are matrices."""
    try:
        return kernel(first, *rest)
    except InaccurateError as error:
        if first.precision == DOUBLE:
            raise SolveError(str(error)) from None
    result = accurately(kernel, *(_in_double(one) if isinstance(one, Operator) else one for one in (first, *rest)))
    return first.context.backend.from_host(result.astype(first.context.names[first.values.dtype]), first.pattern.device)
