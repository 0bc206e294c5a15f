"""A run's outcomes: as JSON, as a table, and as a verdict."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from sparsecore.toolkit import DTYPES

_WORST_FIRST = ("failed", "gap", "passed", "skipped")
_SHOWN = {"failed": "FAIL", "gap": "gap", "passed": "ok", "skipped": "skip"}


class Recorder:
    """A pytest plugin that keeps each test's outcome."""

    def __init__(self) -> None:
        self.results: list[dict[str, Any]] = []
        self.selected = 0
        self.deselected = 0

    def pytest_collection_finish(self, session: Any) -> None:
        self.selected = len(session.items)

    def pytest_deselected(self, items: list[Any]) -> None:
        self.deselected += len(items)

    def pytest_runtest_logreport(self, report: Any) -> None:
        identity = dict(report.user_properties).get("sparsecore")
        if report.when != "call" or not identity:
            return
        result = dict(zip(("id", "operation", "dtype", "rules"), identity, strict=True))
        if hasattr(report, "wasxfail"):
            result.update(outcome="gap", detail=report.wasxfail)
        else:
            result.update(outcome=report.outcome, detail=report.longreprtext)
        self.results.append(result)


def _worst(outcomes: Iterable[str]) -> str:
    seen = set(outcomes)
    return next((_SHOWN[outcome] for outcome in _WORST_FIRST if outcome in seen), "-")


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)) for row in rows]
    return "\n".join(line.rstrip() for line in lines)


def operation_table(results: list[dict[str, Any]]) -> str:
    """Return the worst outcome of each operation in each dtype."""
    outcomes: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for result in results:
        outcomes[result["operation"], result["dtype"]].append(result["outcome"])
    operations = dict.fromkeys(result["operation"] for result in results)
    dtypes = [dtype for dtype in DTYPES if any(result["dtype"] == dtype for result in results)]
    rows = [["operation", *dtypes]]
    for operation in operations:
        rows.append([operation, *(_worst(outcomes[operation, dtype]) for dtype in dtypes)])
    return _aligned(rows)


def verdict(name: str, results: list[dict[str, Any]], clean_exit: bool, complete: bool) -> tuple[bool, str]:
    """Return whether the run passed, and a sentence that says so."""
    counts = Counter(result["outcome"] for result in results)
    if counts["failed"]:
        broken = sorted({result["operation"] for result in results if result["outcome"] == "failed"})
        return False, f"{name} does not conform: {counts['failed']} checks failed, in {', '.join(broken)}."
    if not counts["passed"]:
        return False, f"{name} was not shown to conform: no check passed."
    if not clean_exit:
        return False, f"{name} was not shown to conform: the run did not finish."
    notes = f"{counts['passed']} checks passed, {counts['gap']} failed as declared, {counts['skipped']} were skipped"
    if not complete:
        return True, f"{name} passed the selected checks only: {notes}."
    if counts["gap"]:
        return True, f"{name} conforms apart from its known gaps: {notes}."
    return True, f"{name} conforms: {notes}."
