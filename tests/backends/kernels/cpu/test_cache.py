"""The kernels' cache on disk."""

import os
import zipfile

import pytest
from support import PRODUCT, ROOT, run_python

from sparsecore_backends._kernels.cpu.runtime import machine

SMALL_PRODUCT = """
import numpy as np, sparsecore as sc, sparsecore_backends
backend = sparsecore_backends.NumpyBackend("compiled")
print(sc.CsrTensor.from_csr([0, 2], [0, 1], [1.0, 2.0], (1, 2), backend=backend) @ np.ones(2))
"""


def test_a_second_process_compiles_nothing(tmp_path):
    options = {"NUMBA_CACHE_DIR": os.fspath(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    script = """
import logging, sys
from sparsecore_backends._kernels.cpu.runtime import compile
compile._LONG_SECONDS = 0
logging.basicConfig(level="INFO", stream=sys.stdout)
product()
"""
    first, second = (run_python(PRODUCT + script, **options) for _ in range(2))
    assert f"to compile or load {'slim' if machine.HAS_AVX512 else 'narrow'}_spmm" in first
    assert "data saved" in first
    assert "data loaded" in second
    assert "data saved" not in second


def test_variants_cached_by_different_processes_stay_apart(tmp_path):
    script = """
        import numpy as np, sparsecore as sc, sparsecore_backends
        backend = sparsecore_backends.NumpyBackend("compiled")
        A = sc.CsrTensor.from_csr([0, 2], [0, 1], [1.0, 2.0], (1, 2), backend=backend)
        print(*(A.matmul(np.ones((2, 65)), reduce=op)[0, 0] for op in {}))
    """
    for ops, expected in ((["sum"], "3.0"), (["max", "sum"], "2.0 3.0"), (["min", "sum", "max"], "1.0 3.0 2.0")):
        assert run_python(script.format(ops), NUMBA_CACHE_DIR=os.fspath(tmp_path)) == expected


def test_kernels_run_with_nowhere_to_cache(tmp_path):
    # Permissions do not stop root, but nobody can make a folder inside a file.
    (file := tmp_path / "file").touch()
    options = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), os.fspath(file))
    assert run_python(SMALL_PRODUCT, NUMBA_DEBUG_CACHE="1", **options) == "[3.]"


def test_a_cache_is_read_by_a_user_who_cannot_write_it(tmp_path):
    # Permissions do not stop root, so the script refuses its own writes.
    read_only = """
import os, sys
def refuse(event, args):
    if event == "os.mkdir" or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)):
        raise PermissionError("read-only file system")
sys.addaudithook(refuse)
"""
    options = {"NUMBA_CACHE_DIR": os.fspath(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    saved = run_python(SMALL_PRODUCT, **options)
    assert f"data saved to {tmp_path}" in saved
    assert run_python(read_only + SMALL_PRODUCT, **options) == saved.replace("saved to", "loaded from")


def test_a_kernel_that_was_cached_from_a_zip_file_does_not_survive_an_upgrade(tmp_path):
    archive, package = tmp_path / "library.zip", ROOT / "backends/sparsecore_backends"
    # A file of helpers, which holds no kernel itself.
    edit = "_kernels/cpu/runtime/parts.py"

    def run(last_line):
        with zipfile.ZipFile(archive, "w") as library:
            for path in package.rglob("*.py"):
                source = path.read_bytes() + (last_line if path == package / edit else b"")
                library.writestr(path.relative_to(package.parent).as_posix(), source)
        options = dict.fromkeys(("XDG_CACHE_HOME", "HOME"), os.fspath(tmp_path))
        script = f"import sys; sys.path.insert(0, {os.fspath(archive)!r}){SMALL_PRODUCT}"
        return run_python(script, NUMBA_CACHE_DIR="", NUMBA_DEBUG_CACHE="1", **options)

    first, again, upgraded = map(run, (b"# 1", b"# 1", b"# 2"))
    assert f"data saved to {tmp_path}" in first
    assert again == first.replace("saved to", "loaded from")
    assert "data saved" in upgraded
    assert "data loaded" not in upgraded


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda data: data[:1024] + bytes(4096) + data[5120:]],
    ids=["truncated", "zeroed block"],
)
def test_a_damaged_cache_file_is_compiled_and_stored_again(tmp_path, damage):
    options = {"NUMBA_CACHE_DIR": os.fspath(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    run_python(PRODUCT + "product()", **options)
    for path in tmp_path.rglob("*.nbc"):
        path.write_bytes(damage(path.read_bytes()))
    mending, mended = (run_python(PRODUCT + "print(product())", **options) for _ in range(2))
    assert mending.endswith("1600000.0")
    assert "data loaded" not in mending
    assert mended.endswith("1600000.0")
    assert "data loaded" in mended
    assert "data saved" not in mended
