"""`Probe`: one expression, run on a backend and on `reference`. Failures print one as their snippet."""

from __future__ import annotations

import functools
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import sparsecore as sc
from sparsecore import _threads
from sparsecore._agreement import first_difference, precision, rounding_bound
from sparsecore._dtypes import HALF_DTYPES
from sparsecore._memory import format_bytes
from sparsecore._registry import AnyBackend
from sparsecore._typing import Device

from ._inputs import Dense, Handle, Host, Input, Target, build
from ._memory import find_meter
from ._results import Inapplicable, Leaf, difference, leaves
from ._scope import scope

__all__ = ["Dense", "Handle", "Host", "Probe"]


class Violation(AssertionError):
    """A backend broke the contract. `rule` is set if that is not the rule being checked."""

    def __init__(self, problem: str, rule: int | None = None) -> None:
        super().__init__(problem)
        self.rule = rule


@functools.cache
def _compiled(expression: str) -> Any:
    return compile(expression, "<probe>", "eval")


@dataclass(frozen=True, eq=False)
class Probe:
    """An expression over `inputs` and `ops`, the backend. By convention `a` holds the values of handle `A`.

    Results must equal the reference's exactly, unless a tolerance is given, and floating arrays must
    have `dtype`. No input may change.

    Attributes
    ----------
    terms
        The most terms in any sum, for inputs that round. The tolerance is derived from it.
    slack
        For expressions that round more than once: a tolerance in ulps of the largest element.
    raises
        Instead of a result, one of these `sparsecore` errors.
    repeatable
        Also compare with further runs, bit for bit.
    may_refuse
        Any error is as good as the right result: the operand is too large for a backend that copies it.
    memory
        Instead of comparing, bound the peak memory, in bytes.
    """

    expression: str
    inputs: dict[str, Input] = field(default_factory=dict)
    dtype: str = "float32"
    terms: int = 0
    slack: int = 0
    raises: tuple[str, ...] = ()
    repeatable: bool = False
    memory: int = 0
    may_refuse: bool = False

    def run(self, backend: AnyBackend, device: Device = None) -> None:
        """Raise an `AssertionError` that says what is wrong, if anything is."""
        target = Target(backend, device)
        # Overflow and NaN are the point of some probes, and a library's warnings are no part of the contract.
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = [] if self.raises or self.memory else self._oracle(absolute=False)
            try:
                self._judge(target, expected)
            except (Violation, Inapplicable, KeyboardInterrupt):
                raise
            # Not only Exception: a backend that calls pytest.skip or sys.exit has failed too.
            except BaseException as error:
                if self.may_refuse and isinstance(error, Exception):
                    return
                wanted = f"should raise {' or '.join(self.raises)}" if self.raises else "should return"
                raise Violation(f"it {wanted}; it raised {type(error).__name__}: {error}") from error

    def _evaluate(self, target: Target, built: dict[str, Any] | None = None) -> Any:
        # The expression is one of the suite's own constants.
        return eval(_compiled(self.expression), {**scope(target), **(built or self._build(target))})

    def _build(self, target: Target) -> dict[str, Any]:
        return {name: build(item, target) for name, item in self.inputs.items()}

    def _oracle(self, absolute: bool) -> list[Leaf]:
        target = Target(sc.get_backend("reference"), oracle=True, absolute=absolute)
        return list(leaves(self._evaluate(target), target))

    def _snapshot(self, target: Target, built: dict[str, Any]) -> list[Leaf]:
        ops = target.ops
        found: list[Leaf] = []
        for name, item in self.inputs.items():
            if isinstance(item, Handle):
                state = (*ops.csr_indices(built[name]), ops.csr_values(built[name]))
                found += leaves(dict(zip(("indptr", "indices", "stored values"), state, strict=True)), target, name)
            elif isinstance(item, Host):
                found.append(Leaf(name, built[name].copy()))
            elif isinstance(item, Dense) and item.layout != "broadcast":
                found += leaves(built[name], target, name)
        return found

    def _judge(self, target: Target, expected: list[Leaf]) -> None:
        built = self._build(target)
        before = self._snapshot(target, built)
        if self.raises:
            self._expect_error(target, built)
        elif self.memory:
            self._expect_frugality(target, built)
        else:
            got = list(leaves(self._evaluate(target, built), target))
            self._expect_agreement(target, got, expected)
            if self.repeatable:
                self._expect_repetition(target, built, got)
        for old, new in zip(before, self._snapshot(target, built), strict=True):
            if old.value.shape != new.value.shape or old.value.tobytes() != new.value.tobytes():
                raise Violation(f"it changed its input {old.label}\n  before: {old.value}\n  after:  {new.value}", 5)

    def _expect_error(self, target: Target, built: dict[str, Any]) -> None:
        try:
            self._evaluate(target, built)
        except tuple(getattr(sc, name) for name in self.raises):
            return
        raise Violation(f"it should raise {' or '.join(self.raises)}; it returned")

    def _expect_frugality(self, target: Target, built: dict[str, Any]) -> None:
        meter = find_meter(target)
        if meter is None:
            raise Inapplicable("no meter can see this backend's memory")
        # Once on other handles, so that compilation is not counted and plans are.
        self._evaluate(target)
        peak = meter(lambda: self._evaluate(target, built))
        if peak > self.memory:
            raise Violation(f"it should need under {format_bytes(self.memory)}; it took {format_bytes(peak)}")

    def _expect_agreement(self, target: Target, got: list[Leaf], expected: list[Leaf]) -> None:
        if [leaf.label for leaf in got] != [leaf.label for leaf in expected]:
            raise Violation(f"it should return {[x.label for x in expected]}; it returned {[x.label for x in got]}")
        magnitudes = self._oracle(absolute=True) if self.terms else expected
        for mine, theirs, magnitude in zip(got, expected, magnitudes, strict=True):
            bound = self._bound(theirs.value, magnitude.value) if theirs.value.dtype.kind in "fc" else 0.0
            if problem := difference(mine, theirs, self.dtype, target.own_device, bound):
                raise Violation(problem)

    def _bound(self, expected: Any, magnitude: Any) -> Any:
        if self.terms:
            return rounding_bound(self.dtype, expected, self.terms, magnitude)
        epsilon = precision(self.dtype)[0]
        if self.slack:
            return self.slack * epsilon * np.abs(expected[np.isfinite(expected)]).max(initial=1)
        # The sum is exact in float32, and is then rounded.
        return epsilon * np.abs(expected) if self.dtype in HALF_DTYPES else 0.0

    def _expect_repetition(self, target: Target, built: dict[str, Any], first: list[Leaf]) -> None:
        for threads, inputs, how in (
            (None, built, "again"),
            (None, None, "on new handles"),
            (1, built, "on one thread"),
        ):
            with _threads.limited(threads):
                again = list(leaves(self._evaluate(target, inputs), target))
            for old, new in zip(first, again, strict=True):
                if (at := first_difference(new.value, old.value, 0.0)) is not None:
                    raise Violation(f"{old.label}{list(at)} was {old.value[at]!r}; run {how}, it is {new.value[at]!r}")
