"""Contenders that take turns, each in a process of its own."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any


def checkout_environment(checkout: Path | None) -> dict[str, str]:
    """Return what makes a process import the packages of a checkout, and not the installed ones."""
    return {} if checkout is None else {"PYTHONPATH": os.pathsep.join([str(checkout), str(checkout / "backends")])}


class Worker:
    """A contender's process. It is stopped between its turns, as an idle OpenMP pool spins."""

    def __init__(self, contender: str, dtype: str, threads: int, checkout: Path | None = None) -> None:
        limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
        self.process = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.worker", contender, dtype],
            # NumPy's BLAS only checks results here.
            env={**os.environ, **limits, "OPENBLAS_NUM_THREADS": "1", **checkout_environment(checkout)},
            cwd=checkout,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.contender = contender

    def measure(self, path: Path, operation: str) -> dict[str, Any]:
        assert self.process.stdout is not None
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps([str(path), operation]), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            raise SystemExit(
                f"{self.contender} failed on {operation} of {path.stem}; see above, or leave it out of --peers."
            )
        self.process.send_signal(signal.SIGSTOP)
        # Its threads can spin on for milliseconds, into the next contender's turn.
        os.waitpid(self.process.pid, os.WUNTRACED)
        record: dict[str, Any] = json.loads(answer)
        return record


def warm(dtype: str) -> None:
    """Fill the kernel cache. Otherwise some operations would be timed on the plain tier, before they earn a kernel."""
    subprocess.run([sys.executable, "-m", "sparsecore", "warm", "--dtype", dtype], stdout=sys.stderr, check=True)
