"""A run's outcomes: as JSON, as a table, and as a verdict."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sparsecore._cli.table import format_table
from sparsecore._dtypes import ITEM_SIZES

_WORST_FIRST = ("failed", "gap", "passed", "skipped")
_SHOWN = {"failed": "FAIL", "gap": "gap", "passed": "ok", "skipped": "skip"}


class Recorder:
    """A pytest plugin that keeps each test's outcome."""

    def __init__(self) -> None:
        self.results: list[dict[str, Any]] = []
        self.selected = self.deselected = 0

    def pytest_collection_finish(self, session: Any) -> None:
        self.selected = len(session.items)

    def pytest_deselected(self, items: list[Any]) -> None:
        self.deselected += len(items)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" and (identity := dict(report.user_properties).get("sparsecore")):
            outcome = "gap" if hasattr(report, "wasxfail") else report.outcome
            detail = report.wasxfail if outcome == "gap" else report.longreprtext
            fields = dict(zip(("id", "operation", "dtype", "rules"), identity, strict=True))
            self.results.append({**fields, "outcome": outcome, "detail": detail})


def summary(outcomes: Iterable[str]) -> str:
    seen = set(outcomes)
    return next((_SHOWN[outcome] for outcome in _WORST_FIRST if outcome in seen), "-")


def operation_table(results: list[dict[str, Any]]) -> str:
    cells: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        cells[result["operation"]][result["dtype"]].append(result["outcome"])
    dtypes = [dtype for dtype in ITEM_SIZES if any(result["dtype"] == dtype for result in results)]
    rows = [[operation, *(summary(row[dtype]) for dtype in dtypes)] for operation, row in cells.items()]
    return format_table([["operation", *dtypes], *rows])


def verdict(name: str, results: list[dict[str, Any]], clean_exit: bool, complete: bool) -> tuple[bool, str]:
    counts = {outcome: sum(result["outcome"] == outcome for result in results) for outcome in _WORST_FIRST}
    if counts["failed"]:
        broken = sorted({result["operation"] for result in results if result["outcome"] == "failed"})
        return False, f"{name} does not conform: {counts['failed']} checks failed, in {', '.join(broken)}."
    if not counts["passed"] or not clean_exit:
        return (
            False,
            f"{name} was not shown to conform: {'the run did not finish' if counts['passed'] else 'no check passed'}.",
        )
    notes = f"{counts['passed']} checks passed, {counts['gap']} failed as declared, {counts['skipped']} were skipped"
    if not complete:
        return True, f"{name} passed the selected checks only: {notes}."
    return True, f"{name} conforms{' apart from its known gaps' * bool(counts['gap'])}: {notes}."
