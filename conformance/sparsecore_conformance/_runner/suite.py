"""`ConformanceSuite`: the checks as pytest tests."""

from __future__ import annotations

import fnmatch
import traceback
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, NoReturn

import pytest

from sparsecore._dtypes import ITEM_SIZES
from sparsecore._registry import AnyBackend, get_backend, require_backend

from . import _failure, _fuzz
from ._checks import CHECKS, Check
from ._results import Inapplicable
from .probe import Probe, Violation


class Item(NamedTuple):
    """One test: a check in one dtype. Without a check, the Hypothesis mode."""

    operation: str
    aspect: str
    dtype: str
    rules: tuple[int, ...]
    check: Check | None

    @property
    def id(self) -> str:
        return f"{self.operation.replace(' ', '_')}-{self.aspect}-{self.dtype}"


def items_for(backend: AnyBackend, fuzzing: bool) -> Iterator[Item]:
    declared = [dtype for dtype in ITEM_SIZES if dtype in backend.dtypes]
    operations = list(dict.fromkeys(check.operation for check in CHECKS))
    for check in sorted(CHECKS, key=lambda check: ("Tensor" in check.operation, operations.index(check.operation))):
        if check.needs is None or hasattr(backend, check.needs):
            # What a backend declares is itself checked, whatever it declares.
            for dtype in ("float32",) if check.operation == "dtypes" else declared:
                if check.dtypes is None or dtype in check.dtypes:
                    yield Item(check.operation, check.aspect, dtype, check.rules, check)
    for operation, rule in _fuzz.OPERATIONS.items() if fuzzing else ():
        yield from (Item(operation, "fuzz", dtype, (rule,), None) for dtype in declared)


class ConformanceSuite:
    """Subclass this in your own tests, and set `backend`.

    Attributes
    ----------
    backend
        An instance, or a registered name.
    device
        Where to run; None is the backend's default.
    known_gaps
        Maps a pattern of test ids, such as `"csr_matmul-non_finite-*"`, to the reason why those tests
        fail. Each must match some test, and each test that it matches must fail. The backend may
        also declare them, in an attribute of the same name.
    fuzz_examples, seed
        How many inputs Hypothesis generates for each operation and dtype, and from which seed.

    Examples
    --------
    >>> class TestNumpy(ConformanceSuite):
    ...     backend = sc.get_backend("numpy")
    """

    backend: ClassVar[Any]
    device: ClassVar[Any] = None
    known_gaps: ClassVar[Mapping[str, str]] = {}
    fuzz_examples: ClassVar[int] = 0
    seed: ClassVar[int] = 0

    _spec: ClassVar[str | None] = None

    def __init_subclass__(cls) -> None:
        if overridden := {"test_conforms", "pytest_generate_tests"} & vars(cls).keys():
            raise TypeError(f"{cls.__name__} overrides {overridden.pop()}. Declare what fails in known_gaps instead.")

    @classmethod
    def _backend(cls) -> AnyBackend:
        if not hasattr(cls, "backend"):
            raise TypeError(f"{cls.__name__} must set backend, to an instance or a registered name.")
        return get_backend(cls.backend) if isinstance(cls.backend, str) else require_backend(cls.backend)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if metafunc.function.__name__ != "test_conforms":
            return
        backend = self._backend()
        items = list(items_for(backend, self.fuzz_examples > 0))
        gaps = {**getattr(backend, "known_gaps", {}), **self.known_gaps}
        marks: dict[str, Any] = {}
        for pattern, reason in gaps.items():
            matched = fnmatch.filter([item.id for item in items], pattern)
            if not isinstance(reason, str) or not reason.strip():
                raise ValueError(f"The known gap {pattern!r} needs a reason.")
            if not matched and "fuzz" not in pattern:
                raise ValueError(f"The known gap {pattern!r} matches no test. An id looks like {items[0].id!r}.")
            marks |= dict.fromkeys(matched, pytest.mark.xfail(reason=reason, strict=True))
        metafunc.parametrize("item", [pytest.param(item, id=item.id, marks=marks.get(item.id, ())) for item in items])

    def test_conforms(self, item: Item, request: pytest.FixtureRequest) -> None:
        request.node.user_properties.append(("sparsecore", [item.id, item.operation, item.dtype, item.rules]))
        try:
            failure = first_failure(item, self._backend(), self.device, self.fuzz_examples, self.seed)
        except Inapplicable as reason:
            pytest.skip(str(reason))
        if failure is not None:
            self._fail(item, *failure)

    def _fail(self, item: Item, case: str, probe: Probe, violation: Violation) -> NoReturn:
        backend = self._backend()
        probe, violation = _failure.shrink(probe, violation, backend, self.device)
        code = _failure.snippet(probe, backend, self._spec, self.device)
        message = _failure.describe(item.rules, case, probe, violation, code)
        if (cause := violation.__cause__) is not None:
            message += f"\nIt was raised at\n{''.join(traceback.format_tb(cause.__traceback__)[-2:])}"
        pytest.fail(message, pytrace=False)


def first_failure(
    item: Item, backend: AnyBackend, device: Any = None, examples: int = 0, seed: int = 0
) -> tuple[str, Probe, Violation] | None:
    failures = []

    def run(probe: Probe, case: str = f"generated from seed {seed}") -> None:
        try:
            probe.run(backend, device)
        except Violation as violation:
            failures.append((case, probe, violation))
            raise

    try:
        if item.check is None:
            _fuzz.fuzz(item.operation, item.dtype, examples, seed, run)
        else:
            for case, probe in item.check.cases(item.dtype, backend):
                run(probe, case)
    except Violation:
        return failures[-1]
    return None
