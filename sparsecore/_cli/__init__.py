"""The `sparsecore` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from .. import __version__
from .._errors import BackendError, SparseError
from .._registry import backend_names, get_backend
from . import bench
from .table import format_table


def backends() -> int:
    rows = []
    for name in backend_names():
        try:
            rows.append([name, "available", ", ".join(get_backend(name).dtypes)])
        except BackendError as error:
            rows.append([name, "unavailable", str(error).partition("is unavailable: ")[2]])
    print(format_table(rows))
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sparsecore", description="Sparse linear algebra across array libraries.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("backends", help="list each backend, and why one is unavailable")
    command.set_defaults(run=backends)

    command = commands.add_parser("bench", help="check and time the main operations beside SciPy")
    command.add_argument("file", nargs="?", help="a matrix file (default: a generated power-law graph)")
    command.add_argument(
        "--backend", action="append", dest="names", metavar="NAME", help="may be repeated (default: all that load)"
    )
    command.set_defaults(run=bench.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(_parser().parse_args(argv))
    try:
        status: int = arguments.pop("run")(**arguments)
    except (SparseError, OSError, MemoryError) as error:
        print(f"sparsecore: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status
