"""Which tests a backend gets, and how one is run. Nothing here needs pytest."""

from __future__ import annotations

import random
from collections.abc import Iterator
from typing import NamedTuple

from sparsecore.extensions import capabilities_of
from sparsecore.toolkit import DTYPES, Device

from .._checks import CHECKS, Check
from .._checks.catalogue import Cases
from .._engine.narrow import stands_for
from .._engine.probing import Answers, Probe, Violation
from .._engine.results import Declined
from .._engine.target import Ops
from . import fuzz

# One process often checks several backends.
_ANSWERS: Answers = {}


class Item(NamedTuple):
    """One test: a check in one dtype. Without a check, the Hypothesis mode."""

    operation: str
    aspect: str
    dtype: str
    rules: tuple[int, ...]
    check: Check | None
    one_in: int = 1
    """How many of the check's probes there are for each that is run."""

    @property
    def id(self) -> str:
        return f"{self.operation.replace(' ', '_')}-{self.aspect}-{self.dtype}"


class Failure(NamedTuple):
    case: str
    probe: Probe
    violation: Violation


def _in_running_order(checks: list[Check]) -> list[Check]:
    """Keep each operation's checks together. The tensors come last, as a wrong method makes them fail too."""
    operations = list(dict.fromkeys(check.operation for check in checks))
    return sorted(checks, key=lambda check: ("Tensor" in check.operation, operations.index(check.operation)))


def _one_in(dtype: str, compiles_each_shape: bool, quick: bool) -> int:
    """A library that compiles each shape gets them all in float32, and a sample in the other dtypes."""
    is_sampled = dtype != "float32" and (compiles_each_shape or quick)
    return (4 if is_sampled else 1) * (8 if quick else 1)


def _sample(item: Item, cases: Cases, seed: int) -> Cases:
    """Yield the first case and some others. Each test has its own choice, so the dtypes complement each other."""
    chance = random.Random(f"{item.id} {seed}")
    return (case for at, case in enumerate(cases) if at == 0 or chance.randrange(item.one_in) == 0)


def items_for(backend: Ops, fuzzing: bool, quick: bool = False) -> Iterator[Item]:
    capabilities = capabilities_of(backend)
    declared = [dtype for dtype in DTYPES if dtype in backend.dtypes]
    for check in _in_running_order(CHECKS):
        if check.needs is not None and not capabilities.offers(check.needs):
            continue
        # What a backend declares is itself checked, whatever it declares.
        dtypes = ["float32"] if check.operation == "dtypes" else declared
        for dtype in dtypes:
            if check.dtypes is None or stands_for(dtype, backend).intersection(check.dtypes):
                one_in = _one_in(dtype, capabilities.autodiff.compiles_each_shape, quick)
                yield Item(check.operation, check.aspect, dtype, check.rules, check, one_in)
    if fuzzing:
        for operation, rule in fuzz.OPERATIONS.items():
            for dtype in declared:
                yield Item(operation, "fuzz", dtype, (rule,), None)


def first_failure(item: Item, backend: Ops, device: Device = None, examples: int = 0, seed: int = 0) -> Failure | None:
    """Run the item's probes until one fails. `seed` chooses a sample of them, or the Hypothesis mode's `examples`.

    Raises `Inapplicable` if the check cannot be made, as when a hook declines every probe.
    """
    failures = []
    may_decline = item.check is not None and item.check.needs not in (None, "vjp")

    def run(probe: Probe, case: str = f"generated from seed {seed}") -> bool:
        """Tell whether the backend served the probe."""
        try:
            probe.run(
                backend, device, reference_first=not may_decline, answers=None if item.check is None else _ANSWERS
            )
        except Declined:
            return False
        except Violation as violation:
            failures.append(Failure(case, probe, violation))
            raise
        return True

    try:
        if item.check is None:
            fuzz.fuzz(item.operation, item.dtype, examples, seed, run)
        else:
            served = [run(probe, case) for case, probe in _sample(item, item.check.cases(item.dtype, backend), seed)]
            if not any(served):
                raise Declined
    except Violation:
        # Hypothesis goes on after a failure, and ends with the smallest.
        return failures[-1]
    return None
