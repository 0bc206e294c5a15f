"""The `sparsecore-conformance` command."""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sparsecore as sc
from sparsecore.extensions import PRIMITIVES, capabilities_of
from sparsecore.toolkit import resolve_device

from .loading import SETTINGS, load
from .report import Recorder, operation_table, verdict


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sparsecore-conformance",
        description="Check a backend against the contract. Other options, such as -x and -k, go to pytest.",
        epilog="Exit status: 0 if it conforms, 1 if not, 2 if it could not be loaded.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "backend", metavar="BACKEND", help="a registered name, or module:attribute (a class or an instance)"
    )
    parser.add_argument("--device", help="default: the backend's default device")
    parser.add_argument("--report", type=Path, metavar="FILE", help="write every outcome to this JSON file")
    parser.add_argument(
        "--fuzz", type=int, default=0, metavar="N", help="also try N generated inputs for each operation and dtype"
    )
    parser.add_argument("--seed", type=int, default=0, help="the seed for --fuzz, and for the sample of --quick")
    parser.add_argument("--quick", action="store_true", help="run each check on a small sample of its cases")
    parser.add_argument("-k", metavar="EXPRESSION", help="run only the checks whose ids match, as in pytest")
    return parser


def _refuse(problem: object) -> int:
    print(f"sparsecore-conformance: {problem}", file=sys.stderr)
    return 2


def _own_kernels(backend: sc.SparseOps[Any, Any]) -> list[str]:
    """Name the primitives that the backend has a kernel for."""
    offered = capabilities_of(backend)
    return [
        name for name, primitive in PRIMITIVES.items() if primitive.method and offered.offers(primitive.method.name)
    ]


def _run_pytest(args: argparse.Namespace, options: list[str], recorder: Recorder) -> int:
    import pytest

    session = Path(__file__).with_name("_session.py")
    # No configuration of the surrounding project applies, and nothing is written beside the package.
    isolated = ["-c", os.devnull, f"--rootdir={session.parent}", "--noconftest", "-p", "no:cacheprovider"]
    settings = {name: getattr(args, name) for name in ("backend", "device", "fuzz", "seed", "quick")}
    os.environ[SETTINGS] = json.dumps(settings)
    try:
        return pytest.main([str(session), *isolated, "--import-mode=importlib", "-q", "-rN", *options], [recorder])
    finally:
        del os.environ[SETTINGS]


def main(argv: Sequence[str] | None = None) -> int:
    args, pytest_options = _parser().parse_known_args(argv)
    if args.k:
        pytest_options += ["-k", args.k]
    if missing := [name for name in ("pytest", "hypothesis") if importlib.util.find_spec(name) is None]:
        return _refuse(f'needs {" and ".join(missing)}. In the sparsecore clone, run: pip install ".[conformance]"')
    try:
        backend = load(args.backend)
        device = resolve_device("from_host", backend, args.device)
        if args.report:
            # Find out now, not after the run, if it cannot be written.
            args.report.open("a").close()
    except (sc.SparseError, OSError) as error:
        return _refuse(error)

    recorder = Recorder()
    status = _run_pytest(args, pytest_options, recorder)
    # Under xdist the workers deselect, and the recorder does not hear of it.
    selecting = any(option.startswith(("-k", "--deselect")) for option in pytest_options)
    complete = recorder.deselected == 0 and not selecting and not args.quick
    passed, sentence = verdict(args.backend, recorder.results, clean_exit=status == 0, complete=complete)

    if recorder.results:
        print(f"\n{operation_table(recorder.results)}")
    if recorder.selected > len(recorder.results) > 0:
        print(f"The run stopped early: the table covers {len(recorder.results)} of {recorder.selected} checks.")
    print(f"\n{sentence}")
    if args.report:
        report = {
            "backend": backend.name,
            "options": {key: repr(value) for key, value in getattr(backend, "options", {}).items()},
            "device": str(device),
            "version": sc.__version__,
            "conforms": passed and complete,
            "complete": complete,
            "kernels": _own_kernels(backend),
            "results": recorder.results,
        }
        args.report.write_text(json.dumps(report, indent=1) + "\n")
    return 0 if passed else 1
