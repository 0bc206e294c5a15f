"""Which of cuSPARSE's routines run, by its version, and what runs without it."""

import sys

import numpy as np
import pytest
import torch
from emulated.backends import EmulatedArrays
from emulated.host import HOST, cusparse_of
from emulated.tensors import EmulatedTorch
from gpu_workout import compare

import sparsecore as sc
from sparsecore_backends._kernels.pattern import CsrPattern

# From cusparse.h.
COO_ALG2, CSR_ALG3 = 2, 12


def matrix(dense):
    return sc.CsrTensor.from_dense(np.asarray(dense, float), backend=EmulatedArrays())


def test_the_version_is_read_from_the_library():
    assert cusparse_of("12.9.1").version == (12, 5, 10)


@pytest.mark.parametrize(("toolkit", "algorithm"), [("12.9.1", COO_ALG2), ("13.0.1", COO_ALG2), ("13.1.0", CSR_ALG3)])
def test_spmm_takes_an_algorithm_that_is_repeatable_in_that_version(monkeypatch, toolkit, algorithm):
    monkeypatch.setattr(HOST, "toolkit", toolkit)
    assert (matrix([[1, 2], [0, 3]]) @ np.eye(2)).tolist() == [[1, 2], [0, 3]]
    assert HOST.cusparse_counters()["algorithm"] == algorithm


@pytest.mark.parametrize(("toolkit", "products"), [("12.9.1", 0), ("13.0.0", 0), ("13.0.1", 2)])
def test_an_old_version_gets_no_matrix_of_one_row_or_column(monkeypatch, toolkit, products):
    monkeypatch.setattr(HOST, "toolkit", toolkit)
    before, row = HOST.cusparse_counters()["products"], matrix([[1, 2, 3]])
    assert ((row @ np.ones(3)).tolist(), (row.T @ np.ones(1)).tolist()) == ([6], [1, 2, 3])
    assert HOST.cusparse_counters()["products"] - before == products


@pytest.mark.parametrize(
    ("toolkit", "nnz", "is_taken"),
    [
        ("12.9.1", 2**30, True),
        ("12.9.1", 2**31, False),
        ("13.0.1", 2**31, True),
        ("13.0.1", 2**31 - 1, False),
        ("13.1.0", 2**31 - 1, True),
    ],
)
def test_a_version_gets_no_more_entries_than_it_can_count(monkeypatch, toolkit, nnz, is_taken):
    monkeypatch.setattr(HOST, "toolkit", toolkit)
    kernels, index = matrix([[1]]).handle.kernels, np.zeros((), np.int64 if nnz >= 2**31 else np.int32)
    # Preparing an SpMV reads no entry, so these need no memory.
    pattern = CsrPattern(np.broadcast_to(index, 2**20 + 1), np.broadcast_to(index, nnz), (2**20, 2**20), kernels)
    layout = kernels.layout(pattern, np.ones((2**20, 1)), is_sampled=False)
    assert (kernels.cusparse_product(pattern, layout, (16, 16, 16)) is not None) == is_taken


@pytest.mark.parametrize(("width", "calls"), [(1, 1), (5, 1), (33, 0)], ids=["vectors", "matrices", "declined"])
def test_sddmm_is_cusparses_and_gives_each_duplicate_the_whole_value(width, calls):
    rows, columns = [0, 0, 0, 1], [2, 0, 2, 1]
    a = sc.CsrTensor.from_coo(rows, columns, None, (2, 3), sum_duplicates=False, backend=EmulatedArrays())
    lhs, rhs = np.arange(2.0 * width).reshape(2, width), np.arange(3.0 * width).reshape(width, 3)
    before = HOST.cusparse_counters()["samplings"]
    rows, columns, values = a.sampled_matmul(lhs, rhs).to_coo()
    assert values.tolist() == (lhs @ rhs)[rows, columns].tolist()
    assert HOST.cusparse_counters()["samplings"] - before == calls


def test_without_the_bindings_torch_uses_its_own_operations_and_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    monkeypatch.delitem(sys.modules, "sparsecore_backends._kernels.cuda.bindings", raising=False)
    monkeypatch.setattr("emulated.backends.HOST", None)
    backend = EmulatedTorch()
    with pytest.warns(UserWarning, match='pip install "cuda-bindings') as warned:
        compare(backend, "bfloat16")
    assert len(warned) == 1
    compare(backend, "complex64")


def test_torch_keeps_our_operator_out_of_its_own_cuda_graphs():
    assert torch.Tag.cudagraph_unsafe in torch.ops.sparsecore.run.default.tags
