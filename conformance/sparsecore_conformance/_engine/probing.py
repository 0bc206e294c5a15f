"""`Probe`: one call, made on a backend and on `reference`, and judged."""

from __future__ import annotations

import hashlib
import pickle
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import sparsecore as sc
from sparsecore.toolkit import DTYPES, HALF_DTYPES, Device, first_difference, limited_threads, rounding_bound

from .calling import Call, invoke
from .inputs import Dense, Handle, Host, Input, build
from .memory import find_meter
from .narrow import is_narrow, needs_64_bits
from .results import Declined, Inapplicable, Leaf, difference, leaves
from .sharing import find_sharing
from .target import Ops, Target

_INPUTS_ARE_NEVER_WRITTEN = 5
_RESULTS_HAVE_THEIR_OWN_MEMORY = 34
_LARGEST_KEPT_ANSWER = 1 << 20

Answers: TypeAlias = dict[bytes, list[Leaf]]
_Oracle: TypeAlias = Callable[[bool], list[Leaf]]
"""Gives the reference's result: with True, that for the absolute values of the inputs."""


class Violation(AssertionError):
    """A backend broke the contract. `rule` is set if that is not the rule being checked."""

    def __init__(self, problem: str, rule: int | None = None) -> None:
        super().__init__(problem)
        self.rule = rule


@dataclass(frozen=True, eq=False)
class Probe:
    """A function, and the inputs to call it with. By convention `a` holds the values of handle `A`.

    Results must equal the reference's exactly, unless a tolerance is given, and floating arrays must
    have `dtype`. No input may change.

    Attributes
    ----------
    call
        A function, or a combinator of functions. Each parameter takes the input of its name, or else
        something that the suite supplies, such as `ops`, the backend.
    terms
        The most terms in any sum, for inputs that round. The tolerance is derived from it.
    slack
        For calls that round more than once: a tolerance in ulps of the largest element.
    raises
        Instead of a result, one of these `sparsecore` errors.
    repeatable
        Also compare with further runs, bit for bit.
    memory
        Instead of comparing, bound the peak memory, in bytes.
    may_refuse
        Any error is as good as the right result: the operand is too large for a backend that copies it.
    unshared
        Also require that results share no memory with each other, with later results or with the inputs.
    """

    call: Call
    inputs: dict[str, Input] = field(default_factory=dict)
    dtype: str = "float32"
    terms: int = 0
    slack: int = 0
    raises: tuple[str, ...] = ()
    repeatable: bool = False
    memory: int = 0
    may_refuse: bool = False
    unshared: bool = False

    def run(
        self, backend: Ops, device: Device = None, *, reference_first: bool = True, answers: Answers | None = None
    ) -> None:
        """Raise an `AssertionError` that says what is wrong, if anything is.

        The reference goes first, so that it refuses invalid inputs before an unchecked kernel reads them. For inputs
        that are known to be valid, `reference_first=False` saves its work whenever the backend declines.
        `answers` keeps the reference's results for other backends.
        """
        target, oracle = Target(backend, device), cache(partial(self._oracle, answers))
        # Overflow and NaN are the point of some probes, and a library's warnings are no part of the contract.
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compares = not (self.raises or self.memory)
            if compares and reference_first:
                oracle(False)
            try:
                self._judge(target, oracle)
            except (Violation, Inapplicable, KeyboardInterrupt):
                raise
            # Not only Exception: a backend that calls pytest.skip or sys.exit has failed too.
            except BaseException as error:
                if self._is_fair_refusal(error, backend):
                    return
                wanted = f"should raise {' or '.join(self.raises)}" if self.raises else "should return"
                raise Violation(f"it {wanted}; it raised {type(error).__name__}: {error}") from error

    def _is_fair_refusal(self, error: BaseException, backend: Ops) -> bool:
        if self.may_refuse:
            return isinstance(error, Exception)
        return isinstance(error, sc.SizeError) and is_narrow(backend) and any(map(needs_64_bits, self.inputs.values()))

    def _build(self, target: Target) -> dict[str, Any]:
        return {name: build(item, target) for name, item in self.inputs.items()}

    def _result(self, target: Target, built: dict[str, Any], label: str = "result") -> list[Leaf]:
        return list(leaves(invoke(self.call, target, built), target, label))

    def _oracle(self, answers: Answers | None, absolute: bool) -> list[Leaf]:
        key = b"" if answers is None else hashlib.sha256(pickle.dumps((self.call, self.inputs, absolute))).digest()
        if answers is not None and key in answers:
            return answers[key]
        target = Target(sc.get_backend("reference"), oracle=True, absolute=absolute)
        found = self._result(target, self._build(target))
        if answers is not None and sum(leaf.value.nbytes for leaf in found) <= _LARGEST_KEPT_ANSWER:
            answers[key] = found
        return found

    def _judge(self, target: Target, oracle: _Oracle) -> None:
        built = self._build(target)
        before = self._snapshot(target, built)
        try:
            got = self._judge_outcome(target, built, oracle)
        except Declined:
            # The frontend goes on to use the same inputs.
            self._expect_unchanged(before, self._snapshot(target, built))
            raise
        self._expect_unchanged(before, self._snapshot(target, built))
        if self.unshared:
            self._expect_no_sharing(target, built, got)

    def _judge_outcome(self, target: Target, built: dict[str, Any], oracle: _Oracle) -> list[Leaf]:
        """Return the result, if the probe is of a kind that has one."""
        if self.raises:
            self._expect_error(target, built)
            return []
        if self.memory:
            self._expect_frugality(target, built)
            return []
        got = self._result(target, built)
        self._expect_agreement(target, got, oracle)
        if self.repeatable:
            self._expect_repetition(target, built, got)
        return got

    def _snapshot(self, target: Target, built: dict[str, Any]) -> list[Leaf]:
        """Return a copy of everything in the inputs that a call could write."""
        found: list[Leaf] = []
        for name, item in self.inputs.items():
            if isinstance(item, Handle):
                indptr, indices = target.ops.csr_indices(built[name])
                state = {"indptr": indptr, "indices": indices, "stored values": target.ops.csr_values(built[name])}
                found += leaves(state, target, name)
            elif isinstance(item, Host):
                found.append(Leaf(name, built[name].copy()))
            # A broadcast may be far too large to copy.
            elif isinstance(item, Dense) and item.layout != "broadcast":
                found += leaves(built[name], target, name)
        return found

    def _expect_unchanged(self, before: list[Leaf], after: list[Leaf]) -> None:
        for old, new in zip(before, after, strict=True):
            if old.value.shape != new.value.shape or old.value.tobytes() != new.value.tobytes():
                problem = f"it changed its input {old.label}\n  before: {old.value}\n  after:  {new.value}"
                raise Violation(problem, rule=_INPUTS_ARE_NEVER_WRITTEN)

    def _expect_no_sharing(self, target: Target, built: dict[str, Any], first: list[Leaf]) -> None:
        call = partial(self._result, target, built)
        if problem := find_sharing(target, first, call, partial(self._snapshot, target, built)):
            raise Violation(problem, rule=_RESULTS_HAVE_THEIR_OWN_MEMORY)

    def _expect_error(self, target: Target, built: dict[str, Any]) -> None:
        errors = tuple(getattr(sc, name) for name in self.raises)
        try:
            invoke(self.call, target, built)
        except errors:
            return
        raise Violation(f"it should raise {' or '.join(self.raises)}; it returned")

    def _expect_frugality(self, target: Target, built: dict[str, Any]) -> None:
        meter = find_meter(target)
        if meter is None:
            raise Inapplicable("no meter can see this backend's memory")
        # Once on other handles, so that compilation is not counted and plans are.
        invoke(self.call, target, self._build(target))
        peak = meter(lambda: invoke(self.call, target, built))
        if peak > self.memory:
            raise Violation(f"it should need under {self.memory / 2**20:.4g} MiB; it took {peak / 2**20:.4g} MiB")

    def _expect_agreement(self, target: Target, got: list[Leaf], oracle: _Oracle) -> None:
        expected = oracle(False)
        got_labels = [leaf.label for leaf in got]
        expected_labels = [leaf.label for leaf in expected]
        if got_labels != expected_labels:
            raise Violation(f"it should return {expected_labels}; it returned {got_labels}")
        magnitudes = oracle(True) if self.terms else expected
        for got_leaf, expected_leaf, magnitude in zip(got, expected, magnitudes, strict=True):
            bound = self._bound(expected_leaf.value, magnitude.value)
            if problem := difference(got_leaf, expected_leaf, self.dtype, target.own_device, bound):
                raise Violation(problem)

    def _bound(self, expected: NDArray[Any], magnitude: NDArray[Any]) -> NDArray[Any] | float:
        """Return the error that is allowed in each element."""
        if expected.dtype.kind not in "fc":
            return 0.0
        if self.terms:
            return rounding_bound(self.dtype, expected, self.terms, magnitude)
        epsilon = DTYPES[self.dtype].epsilon
        if self.slack:
            largest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
            return self.slack * epsilon * float(largest)
        if self.dtype in HALF_DTYPES:
            # The sum is exact in float32, and is then rounded.
            rounding: NDArray[Any] = epsilon * np.abs(expected)
            return rounding
        return 0.0

    def _expect_repetition(self, target: Target, built: dict[str, Any], first: list[Leaf]) -> None:
        def compare(again: list[Leaf], how: str) -> None:
            for old, new in zip(first, again, strict=True):
                at = first_difference(new.value, old.value, 0.0)
                if at is not None:
                    raise Violation(f"{old.label}{list(at)} was {old.value[at]!r}; run {how}, it is {new.value[at]!r}")

        compare(self._result(target, built), "again")
        compare(self._result(target, self._build(target)), "on new handles")
        with limited_threads(1):
            compare(self._result(target, built), "on one thread")
