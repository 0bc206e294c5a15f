"""Print docs/support.md from the reports of `sparsecore-conformance --report`."""

import json
import sys
from pathlib import Path
from typing import Any

from sparsecore.extensions import PRIMITIVES


def cell(results: list[dict[str, Any]]) -> str:
    for outcome, shown in (("failed", "**fails**"), ("gap", "known gap")):
        if dtypes := sorted({result["dtype"] for result in results if result["outcome"] == outcome}):
            return f"{shown}: {', '.join(dtypes)}"
    return "passes" if any(result["outcome"] == "passed" for result in results) else "not run"


def title(report: dict[str, Any]) -> str:
    options = "".join(f", `{key}={value}`" for key, value in report["options"].items())
    return f"`{report['backend']}` on {report['device'].strip('<>')}{options}"


def row(first: str, cells: list[str]) -> str:
    return f"| {' | '.join([first, *cells])} |"


def kernel_table(reports: list[dict[str, Any]]) -> str:
    """For each primitive whose method is optional, whether a backend has its own kernel."""
    lines = [row("primitive", [title(report) for report in reports]), row("---", ["---"] * len(reports))]
    for name, primitive in PRIMITIVES.items():
        if primitive.method is not None and primitive.method.is_optional:
            lines.append(row(name, ["own" if name in report["kernels"] else "generic" for report in reports]))
    return "\n".join(lines)


def table(reports: list[dict[str, Any]]) -> str:
    def results(report: dict[str, Any], key: str, value: str) -> list[dict[str, Any]]:
        return [result for result in report["results"] if result[key] == value]

    operations = dict.fromkeys(result["operation"] for report in reports for result in report["results"])
    dtypes = [", ".join(sorted({result["dtype"] for result in report["results"]})) for report in reports]
    lines = [
        row("", [title(report) for report in reports]),
        row("---", ["---"] * len(reports)),
        row("dtypes", dtypes),
        row("checks passed", [f"{len(results(x, 'outcome', 'passed'))} of {len(x['results'])}" for x in reports]),
    ]
    lines += [row(name, [cell(results(report, "operation", name)) for report in reports]) for name in operations]
    gaps = [
        f"- `{x['backend']}`, `{gap['id']}`: {gap['detail']}" for x in reports for gap in results(x, "outcome", "gap")
    ]
    return "\n".join([*lines, "", *(gaps or ["No backend declares a known gap."])])


if __name__ == "__main__":
    print("# Support\n\nResults of the [conformance suite](writing-a-backend.md), written by `make support`.\n")
    found = [json.loads(Path(path).read_text()) for path in sys.argv[1:]]
    print(table(found))
    print("\n## Optional kernels\n\nWhere a backend has no kernel of its own, a generic one runs.\n")
    print(kernel_table(found))
