"""Checked by mypy, not run. With --strict, an ignore comment that is not needed is an error."""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import sparsecore as sc
from sparsecore_backends import ArrayApiOps, NumpyBackend, ReferenceBackend


class Foreign:
    """Another library's array."""


def values_follow_the_backend(foreign: sc.CsrTensor[ArrayApiOps[Foreign]], x: Foreign) -> None:
    a = sc.CsrTensor.from_dense([[1.0]], backend=NumpyBackend())
    assert_type(a, sc.CsrTensor[NumpyBackend])
    assert_type(a.values, NDArray[Any])
    assert_type((a @ a.T + a).backend, NumpyBackend)
    assert_type(a.matmul(np.ones(1)), NDArray[Any])
    assert_type(foreign.values, Foreign)
    assert_type(foreign @ x, Foreign)
    assert_type(sc.load("a.mtx", backend=ReferenceBackend()), sc.CsrTensor[ReferenceBackend])
    assert_type(sc.load("a.mtx", backend="numpy").values, Any)


def backends_do_not_mix(a: sc.CsrTensor[NumpyBackend], foreign: sc.CsrTensor[ArrayApiOps[Foreign]], x: Foreign) -> None:
    a.add(foreign)  # type: ignore[arg-type]
    a.matmul(x)  # type: ignore[arg-type]
    foreign.with_values(a.values)  # type: ignore[arg-type]


def the_backend_is_covariant(a: sc.CsrTensor[NumpyBackend]) -> sc.CsrTensor[ArrayApiOps[NDArray[Any]]]:
    return a
