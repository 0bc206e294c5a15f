"""The `sparsecore-conformance` command."""

from __future__ import annotations

import argparse
import functools
import importlib.util
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import sparsecore as sc
from sparsecore._context import resolve_device
from sparsecore._registry import AnyBackend, load_backend

from ._report import Recorder, operation_table, verdict

SETTINGS = "SPARSECORE_CONFORMANCE_SETTINGS"


@functools.cache
def load(spec: str) -> AnyBackend:
    if ":" not in spec:
        return sc.get_backend(spec)
    # As `python -m` would, so that a module in the current folder is found.
    sys.path.insert(0, os.getcwd())
    return load_backend(spec, spec)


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
    parser.add_argument("--seed", type=int, default=0, help="the seed for --fuzz")
    parser.add_argument("-k", metavar="EXPRESSION", help="run only the checks whose ids match, as in pytest")
    return parser


def _refuse(problem: object) -> int:
    print(f"sparsecore-conformance: {problem}", file=sys.stderr)
    return 2


def main(argv: Sequence[str] | None = None) -> int:
    args, pytest_options = _parser().parse_known_args(argv)
    pytest_options += ["-k", args.k] if args.k else []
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

    import pytest

    recorder, session = Recorder(), Path(__file__).with_name("_session.py")
    os.environ[SETTINGS] = json.dumps({name: getattr(args, name) for name in ("backend", "device", "fuzz", "seed")})
    # No configuration of the surrounding project applies, and nothing is written beside the package.
    isolated = ["-c", os.devnull, f"--rootdir={session.parent}", "--noconftest", "-p", "no:cacheprovider"]
    try:
        status = pytest.main(
            [str(session), *isolated, "--import-mode=importlib", "-q", "-rN", *pytest_options], [recorder]
        )
    finally:
        del os.environ[SETTINGS]
    complete = recorder.deselected == 0 and not any(
        option.startswith(("-k", "--deselect")) for option in pytest_options
    )
    passed, sentence = verdict(args.backend, recorder.results, status == 0, complete)
    if recorder.results:
        print(f"\n{operation_table(recorder.results)}")
    if recorder.selected > len(recorder.results) > 0:
        print(f"The run stopped early: the table covers {len(recorder.results)} of {recorder.selected} checks.")
    print(f"\n{sentence}")
    if args.report:
        options = {key: repr(value) for key, value in getattr(backend, "options", {}).items()}
        about = {"backend": backend.name, "options": options, "device": str(device), "version": sc.__version__}
        outcome = {"conforms": passed and complete, "complete": complete, "results": recorder.results}
        args.report.write_text(json.dumps(about | outcome, indent=1) + "\n")
    return 0 if passed else 1
