"""Inputs and helpers that several test files use."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

import sparsecore as sc

ROOT = Path(__file__).parents[2]
DTYPES = ["float32", "float64", "complex64", "complex128"]


def whole_numbers(rng, shape, dtype="float64"):
    """Small integers: every order of summation gives the same result, so tests can compare exactly."""
    values = rng.integers(-3, 4, shape)
    return (values + 1j * rng.integers(-3, 4, shape) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def random_data(rng, shape, nnz, dtype="float64"):
    """Unsorted rows, with duplicates and stored zeros."""
    nnz = nnz if min(shape) else 0
    rows = np.sort(rng.integers(0, max(shape[0], 1), nnz))
    indices = rng.integers(0, max(shape[1], 1), nnz)
    return sc.CsrData(np.searchsorted(rows, np.arange(shape[0] + 1)), indices, whole_numbers(rng, nnz, dtype), shape)


def random_tensor(seed, shape, nnz, dtype="float64", backend="numpy"):
    return sc.CsrTensor.from_data(random_data(np.random.default_rng(seed), shape, nnz, dtype), backend)


@st.composite
def matrices(draw, shape, dtype):
    columns = st.lists(st.integers(0, shape[1] - 1), max_size=7) if shape[1] else st.just([])
    rows = draw(st.lists(columns, min_size=shape[0], max_size=shape[0]))
    indices = [column for row in rows for column in row]
    values = whole_numbers(np.random.default_rng(draw(st.integers(0, 99))), len(indices), dtype)
    return sc.CsrData(np.cumsum([0, *map(len, rows)]), indices, values, shape)


def summed(tensor):
    """The dense matrix that a tensor stands for, without using any kernel."""
    data = tensor.to_data()
    dense = np.zeros(data.shape, data.values.dtype)
    np.add.at(dense, (np.repeat(np.arange(data.shape[0]), np.diff(data.indptr)), data.indices), data.values)
    return dense


def assert_same(got, expected):
    """Exact equality of arrays, or of tensors entry by entry."""
    if isinstance(expected, sc.CsrTensor):
        got, expected = got.to_data(), expected.to_data()
        assert got.shape == expected.shape
        np.testing.assert_array_equal(got.indptr, expected.indptr)
        np.testing.assert_array_equal(got.indices, expected.indices)
        got, expected = got.values, expected.values
    np.testing.assert_array_equal(got, expected, strict=True)


def run_python(code, cwd=None, **environment):
    """Run a script in a new interpreter and return what it prints."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, **environment},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


# A script's start: `product()` is large enough for a compiled kernel and for the pool.
PRODUCT = """
import numpy as np, sparsecore as sc
def product():
    A = sc.CsrTensor.from_csr(np.arange(0, 200_001, 20), np.arange(200_000) % 10_000, None, (10_000, 10_000))
    return (A @ np.ones((10_000, 8))).sum()
"""

# The cap is set after a first product, so that it counts data and not the compiler or the threads' stacks.
CAPPED = """
import re, resource, numpy as np, sparsecore as sc
from sparsecore_backends import NumpyBackend
# Small inputs must reach the compiled kernels.
NumpyBackend.__init__.__defaults__ = ("compiled",)
T = sc.CsrTensor
sc.eye(100_000) @ np.ones(100_000)
used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1])
resource.setrlimit(resource.RLIMIT_DATA, (used + (512 << 20),) * 2)
def with_little_time(work, size):
    work(5000)  # This compiles.
    resource.setrlimit(resource.RLIMIT_CPU, (int(sum(resource.getrusage(0)[:2])) + 10,) * 2)
    return work(size)
"""


def capped(script):
    return run_python(f"{CAPPED}\nif True:{script}", MALLOC_ARENA_MAX="1")
