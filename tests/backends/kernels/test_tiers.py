"""Which tier runs, and that a result's bits do not tell."""

import os
import pickle

import numpy as np
import pytest
from support import DTYPES, random_data, run_python

import sparsecore as sc
from sparsecore._cli import main
from sparsecore_backends import NumpyBackend
from sparsecore_backends._kernels import tiers

SMALL_SCRIPT = """
    import sys, numpy as np, sparsecore as sc
    rng = np.random.default_rng(0)
    A = sc.CsrTensor.from_coo(*rng.integers(0, 500, (2, 5000)), rng.random(5000), (500, 500))
    x, X = np.ones(500), np.ones((500, 64))
    A + A.T, A * A.T, A @ x, A @ X, X.T @ A, A @ A, A.sum(0), A.sum(1), A[x > 0], A[:, x > 0], A.diagonal()
    A.softmax(), A.sampled_matmul(X, X.T), A.matmul(X, reduce="max"), A.to_dense(), A.tril(), A.to_scipy()
    print("numba" in sys.modules)
"""
EITHER_TIER = {
    "transpose": lambda a, b: a.T,
    "coalesce": lambda a, b: a.coalesce(),
    "sum": lambda a, b: a + b,
    "difference": lambda a, b: a.coalesce() - b.coalesce(),
    "scaled sum": lambda a, b: a.add_scaled(b, 0.3, -1.7),
    "canonical scaled sum": lambda a, b: a.coalesce().add_scaled(b.coalesce(), 0.3, -1.7),
    "planned sum": lambda a, b: (c := a.coalesce()).add_scaled(c, 0.3, 1.1, plan=c.add_prepare(c)),
    "dense and back": lambda a, b: b.gather(a.scatter_add()),
    "product": lambda a, b: a @ b.T,
    "dense product": lambda a, b: a.transpose_matmul(np.asfortranarray(b.to_dense()[:, :8])),
    "rows": lambda a, b: a[np.arange(300) % 7 * 20],
    "columns": lambda a, b: a[:, np.arange(150) % 3 > 0][:, ::-1][:, [4, 9, 4]],
    "cells": lambda a, b: a[b.to_coo()[:2]],
    "canonical cells": lambda a, b: a.coalesce()[b.to_coo()[:2]],
    "filter": lambda a, b: a.filter(a.values.real > 0),
    "intersection": lambda a, b: a * b,
    "row sums": lambda a, b: a.sum(1),
    "column sums": lambda a, b: a.sum(0),
    "scaling": lambda a, b: a * b.sum(0) * b.sum(1)[:, None],
    "from_coo": lambda a, b: a.from_coo(*(part[::-1] for part in a.to_coo()), a.shape),
}


def bits(result):
    if isinstance(result, sc.CsrTensor):
        return [array.tobytes() for array in (result.indptr, result.indices, result.values)]
    return result.tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("entries", [3000, 20_000])
@pytest.mark.parametrize("operation", EITHER_TIER.values(), ids=EITHER_TIER)
def test_the_bits_are_the_same_whatever_has_been_earned(operation, entries, dtype, monkeypatch):
    def run(seconds):
        monkeypatch.setattr(tiers.TieredKernels, "_account", lambda *_: tiers._Account(seconds, cached=False))
        rng, operands = np.random.default_rng(0), []
        for _ in range(2):
            a = sc.CsrTensor.from_data(random_data(rng, (200, 150), entries, dtype))
            # Numbers that round, and zeros of both signs.
            operands.append(a.with_values(a.values * rng.normal(size=a.nnz).astype(dtype)))
        return bits(operation(*operands))

    assert run(seconds=0) == run(seconds=1000)


def test_small_work_never_imports_numba():
    assert run_python(SMALL_SCRIPT) == "False"


def test_a_kernel_is_compiled_when_earned_and_then_used_from_the_first_large_call(tmp_path):
    script = """
        import numpy as np, sparsecore as sc
        from sparsecore_backends._numpy import _TIERED
        {}
        A = sc.eye(20_000)
        A.sum(1)
    """
    earned = "_TIERED._account('line_sum', (np.dtype('float64'), 0)).seconds = 10"
    options = {"NUMBA_CACHE_DIR": os.fspath(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    assert run_python(script.format("import numba"), **options) == ""
    assert "data saved" in run_python(script.format(earned), **options)
    assert run_python(script.format(""), **options) == ""
    assert "data loaded" in run_python(script.format("import numba"), **options)
    assert "data loaded" in run_python(script.format("sc.eye(5_000_000).sum(1)"), **options)


def test_ctrl_c_while_numba_is_imported_stops_only_that_call():
    script = """
        import signal, sys, numpy as np, sparsecore as sc
        pending = {"numba.core.typing", "numba.np.arraymath"}
        def interrupt(event, args):
            if event == "import" and args[0] in pending:
                pending.remove(args[0])
                signal.raise_signal(signal.SIGINT)
        sys.addaudithook(interrupt)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        stopped, product = 0, None
        while product is None:
            try:
                product = sc.eye(20_000) @ np.ones(20_000)
            except KeyboardInterrupt:
                stopped += 1
        print(stopped > 0, product.sum(), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    """
    assert run_python(script) == "True 20000.0 True"


def test_the_tier_is_an_option():
    compiled = NumpyBackend(tier="compiled")
    assert pickle.loads(pickle.dumps(compiled)) == compiled != NumpyBackend()
    with pytest.raises(sc.OptionError, match="tier"):
        NumpyBackend(tier="fast")


def test_after_warm_large_work_compiles_nothing(capsys):
    assert main(["warm", "--dtype", "float64"]) == 0
    assert "A + B ..." in capsys.readouterr().out
    script = SMALL_SCRIPT.replace("5000", "50_000").replace("import sys,", "import sys, numba,")
    output = run_python(script, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in output
    assert "data saved" not in output


def test_the_plain_tier_is_as_silent_as_the_compiled_one():
    with np.errstate(all="raise"):
        assert sc.CsrTensor.from_dense([[1.0, -2000.0]]).softmax().values.tolist() == [1, 0]
        assert np.isnan(sc.CsrTensor.from_dense([[np.inf, 1.0]]).softmax().values).all()
        assert np.isnan(sc.CsrTensor.from_dense([[np.inf, 2.0]]).matmul(np.zeros((2, 2)), reduce="max")).all()
