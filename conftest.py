"""Set-up shared by the tests and the doctests."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import sparsecore as sc
from sparsecore._dispatch import registry as _registry
from sparsecore._dispatch import threads as _threads

# A first call may compile, so no deadline; derandomized, so a failure always repeats.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# These have no doctests, and need CuPy or cuda-bindings to import.
collect_ignore_glob = [f"backends/sparsecore_backends/{folder}/*" for folder in ("_cupy", "_kernels/cuda")]
# It holds all of torch's names, some of which fail when doctest inspects them.
collect_ignore = ["backends/sparsecore_backends/_torch/namespace.py"]


def pytest_addoption(parser):
    parser.addoption(
        "--other-vector-width",
        action="store_true",
        help="shape the CPU kernels for AVX-512 on a CPU without it, and for AVX2 on one with it",
    )


def pytest_configure(config):
    # The suite's sample of cases follows the commit, so that all of them get their turn. Workers inherit it.
    if "SPARSECORE_SEED" not in os.environ:
        commit = subprocess.run("git rev-parse HEAD", shell=True, capture_output=True, text=True, cwd=config.rootpath)
        os.environ["SPARSECORE_SEED"] = str(int(commit.stdout[:7], 16) if commit.returncode == 0 else 0)
    if config.getoption("--other-vector-width"):
        from sparsecore_backends._kernels.cpu.runtime import machine

        # No kernel has read these yet. LLVM splits the vectors that the CPU has no register for.
        machine.HAS_AVX512 = not machine.HAS_AVX512
        machine.VECTOR_BYTES = 64 if machine.HAS_AVX512 else 32


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"To repeat this sample of cases, set SPARSECORE_SEED={os.environ['SPARSECORE_SEED']}.")


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(np=np, sc=sc)


@pytest.fixture(autouse=True)
def _restore_process_state():
    registered, threads = dict(_registry._registered), _threads._chosen
    yield
    for name in _registry._registered.keys() - registered.keys():
        del _registry._registered[name]
        _registry._loaded.pop(name, None)
    _threads._chosen = threads


@pytest.fixture(scope="session")
def data():
    if "SPARSECORE_DATA" not in os.environ:
        pytest.skip("SPARSECORE_DATA does not name the data folder")
    return Path(os.environ["SPARSECORE_DATA"])
