"""What a check is, and the list of them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple, TypeAlias

from sparsecore.toolkit import HALF_DTYPES

from .._engine.probing import Probe
from .._engine.target import Ops

Cases: TypeAlias = Iterable[tuple[str, Probe]]
Generator: TypeAlias = Callable[[str, Ops], Cases]


class Check(NamedTuple):
    """Named probes of one aspect of one operation. `cases(dtype, backend)` gives the smallest first."""

    operation: str
    aspect: str
    rules: tuple[int, ...]
    cases: Generator
    dtypes: Collection[str] | None
    """The dtypes that it runs in, if the backend declares them; None for all."""
    needs: str | None
    """An optional method without which it does not apply."""


CHECKS: list[Check] = []

# For what does not depend on the dtype, and for what is too slow to repeat in each.
ONCE = ("float32",)
# For logic that is unlikely to differ between dtypes, except between real, complex and half.
SPREAD = ("float32", "complex128", "bfloat16")
# For what needs an order.
REAL = (*HALF_DTYPES, "float32", "float64")


def check(
    operation: str, *rules: int, aspect: str = "", dtypes: Collection[str] | None = None, needs: str | None = None
) -> Callable[[Generator], Generator]:
    """Register a generator of cases, as the tests `operation-aspect-dtype`. The aspect defaults to its name.

    Users' known gaps match on those ids, so a released one must not change.
    """

    def register(cases: Generator) -> Generator:
        CHECKS.append(Check(operation, aspect or cases.__name__, rules, cases, dtypes, needs))
        return cases

    return register
