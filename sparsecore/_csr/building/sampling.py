"""Random matrices. SciPy draws them, so `rng=` gives the matrix that it gives there."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._contract.aliases import Device, DType, Operation
from ..._contract.dtypes import default_float
from ..._contract.errors import OptionError
from ..._contract.shapes import as_shape
from ..._dispatch.imports import imported
from ..._validate.options import check_format
from ..._validate.sizes import host_memory, require_memory
from ..._validate.values import as_scalar
from ..constants import constant
from ..converting import native
from ..converting.inputs import Inputs
from ..tensor import B, CsrTensor, assemble


def _generator(seed: Any) -> np.random.Generator:
    """NumPy's legacy generator would shuffle a number for every cell, so it only gives the seed."""
    if seed is None:
        seed = np.random.randint(2**63, dtype=np.int64)  # noqa: NPY002
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise OptionError(f"random: rng must be a seed or a NumPy generator; got {seed!r} ({error}).") from None


def random(
    m: int,
    n: int,
    density: float = 0.01,
    format: str | None = None,
    dtype: DType = None,
    rng: Any = None,
    data_rvs: Callable[[int], Any] | None = None,
    *,
    random_state: Any = None,
    backend: B | str | None = None,
    device: Device = None,
    operation: Operation = "none",
) -> CsrTensor[B]:
    """Return an `m` by `n` matrix with entries in a random share of its cells, as `scipy.sparse.random` does.

    Parameters
    ----------
    density
        That share, from 0 to 1.
    rng, random_state
        Either takes a seed or a NumPy generator. By default, NumPy's global state gives the seed. Only `rng` gives
        the same matrix as in SciPy.
    data_rvs
        Returns as many values as it is asked for. By default they are uniform, from 0 to 1.

    Examples
    --------
    >>> sc.random(10, 20, density=0.1, rng=0)
    <CsrTensor 10x20, 20 entries, float64, numpy on cpu>
    """
    op = "random"
    check_format(op, format)
    inputs = Inputs(op, backend, device, dtype, operation)
    shape, share = as_shape(op, constant(op, (m, n))), as_scalar(density)
    if not isinstance(share, float) or not 0 <= share <= 1:
        raise OptionError(f"{op}: density must be from 0 to 1; got {density!r}.")
    if rng is not None and random_state is not None:
        raise OptionError(f"{op}: give rng or random_state, and not both.")
    count = round(share * shape[0] * shape[1])
    require_memory(op, f"a result of {count} entries", 48 * count, host_memory())
    inputs.require_rows(shape[0])
    if inputs.dtype is None and not inputs.asks_for_mask:
        inputs.dtype = default_float(inputs.xp)
    drawn_as = np.complex128 if inputs.context.names.get(inputs.dtype, "").startswith("complex") else np.float64
    generator = _generator(random_state if rng is None else rng)
    matrix = imported("scipy.sparse").random(*shape, share, "coo", drawn_as, generator, data_rvs)
    return assemble(inputs.finish(native.from_scipy(inputs, matrix)))
