"""Print docs/support.md from the reports of `sparsecore-conformance --report`."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from sparsecore.extensions import PRIMITIVES

Report = dict[str, Any]

INTRODUCTION = """\
# Support

How each backend does in the [conformance suite](writing-a-backend.md#checking-it). `make support` writes this page.
Every operation works on every backend. A check is skipped if it does not apply, as when a backend declines an optional
kernel and the generic one runs instead. `cupy` is listed once it has [run on a GPU](gpu.md#what-has-run).
Optional kernels are counted where they are methods, and not where only `bind` gives them, as it does fused attention.
"""
COLUMNS = ("backend", "dtypes", "gradients", "own optional kernels", "passed", "skipped", "failed")


def title(report: Report) -> str:
    options = "".join(f", `{key}={value}`" for key, value in report["options"].items())
    device = "" if "cpu" in report["device"].lower() else f" on {report['device'].strip('<>')}"
    return f"`{report['backend']}`{device}{options}"


def summary(report: Report) -> list[object]:
    results = report["results"]
    outcomes = Counter(result["outcome"] for result in results)
    passed = {result["operation"] for result in results if result["outcome"] == "passed"}
    optional = {name for name, primitive in PRIMITIVES.items() if primitive.method and primitive.method.is_optional}
    return [
        title(report),
        ", ".join(sorted({result["dtype"] for result in results})),
        "yes" if "CsrTensor gradients" in passed else "no",
        f"{len(optional & set(report['kernels']))} of {len(optional)}",
        outcomes["passed"],
        outcomes["skipped"],
        outcomes["failed"] + outcomes["gap"],
    ]


def failures(report: Report) -> list[str]:
    return [
        f"- {title(report)}, `{result['id']}`: "
        + (f"a known gap: {result['detail']}" if result["outcome"] == "gap" else "**fails**")
        for result in report["results"]
        if result["outcome"] in ("failed", "gap")
    ]


def page(reports: list[Report]) -> str:
    rows: list[Any] = [COLUMNS, ["---"] * 3 + ["--:"] * 4, *map(summary, reports)]
    table = [f"| {' | '.join(map(str, row))} |" for row in rows]
    listed = [line for report in reports for line in failures(report)]
    return "\n".join([INTRODUCTION, *table, "", *(listed or ["No backend declares a known gap."])])


if __name__ == "__main__":
    print(page([json.loads(Path(path).read_text()) for path in sys.argv[1:]]))
