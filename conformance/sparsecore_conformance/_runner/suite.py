"""`ConformanceSuite`: the checks as pytest tests."""

from __future__ import annotations

import fnmatch
from collections.abc import Mapping
from typing import Any, ClassVar, NoReturn

import pytest

import sparsecore as sc
from sparsecore.extensions import capabilities_of

from .._engine.results import Inapplicable
from .._engine.shrinking import shrink
from .._engine.target import Ops
from .failure import describe
from .items import Failure, Item, first_failure, items_for
from .snippets import snippet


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
    quick, sample
        Run every check, but on a small sample of its cases, which the number `sample` chooses.
        That finds most faults, and proves no conformance.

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
    quick: ClassVar[bool] = False
    sample: ClassVar[int] = 0

    _spec: ClassVar[str | None] = None

    def __init_subclass__(cls) -> None:
        if overridden := {"test_conforms", "pytest_generate_tests"} & vars(cls).keys():
            raise TypeError(f"{cls.__name__} overrides {overridden.pop()}. Declare what fails in known_gaps instead.")

    @classmethod
    def _backend(cls) -> Ops:
        if not hasattr(cls, "backend"):
            raise TypeError(f"{cls.__name__} must set backend, to an instance or a registered name.")
        if isinstance(cls.backend, str):
            return sc.get_backend(cls.backend)
        backend: Ops = cls.backend
        capabilities_of(backend)  # Refuses what is not a backend.
        return backend

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if metafunc.function.__name__ != "test_conforms":
            return
        backend = self._backend()
        items = list(items_for(backend, fuzzing=self.fuzz_examples > 0, quick=self.quick))
        gaps = {**getattr(backend, "known_gaps", {}), **self.known_gaps}
        marks = _gap_marks(gaps, [item.id for item in items])
        metafunc.parametrize("item", [pytest.param(item, id=item.id, marks=marks.get(item.id, ())) for item in items])

    def test_conforms(self, item: Item, request: pytest.FixtureRequest) -> None:
        request.node.user_properties.append(("sparsecore", [item.id, item.operation, item.dtype, item.rules]))
        try:
            seed = self.seed if item.check is None else self.sample
            failure = first_failure(item, self._backend(), self.device, self.fuzz_examples, seed)
        except Inapplicable as reason:
            pytest.skip(str(reason))
        if failure is not None:
            self._fail(item, failure)

    def _fail(self, item: Item, failure: Failure) -> NoReturn:
        backend = self._backend()
        probe, violation = shrink(failure.probe, failure.violation, backend, self.device)
        code = snippet(probe, backend, self._spec, self.device)
        pytest.fail(describe(item.rules, failure.case, probe, violation, code), pytrace=False)


def _gap_marks(gaps: Mapping[str, str], ids: list[str]) -> dict[str, pytest.MarkDecorator]:
    """Return a strict xfail mark for each test id that a known gap matches."""
    marks: dict[str, pytest.MarkDecorator] = {}
    for pattern, reason in gaps.items():
        matched = fnmatch.filter(ids, pattern)
        if not isinstance(reason, str) or not reason.strip():
            raise ValueError(f"The known gap {pattern!r} needs a reason.")
        # The fuzz tests exist only when they are asked for.
        if not matched and "fuzz" not in pattern:
            raise ValueError(f"The known gap {pattern!r} matches no test. An id looks like {ids[0]!r}.")
        marks |= dict.fromkeys(matched, pytest.mark.xfail(reason=reason, strict=True))
    return marks
