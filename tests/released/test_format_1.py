"""What releases 1e0f113 and ded2529 stored still opens. write_fixtures.py says what each file holds."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from support import run_python

import sparsecore as sc
import sparsecore_backends
from sparsecore.nn import CsrParameter, SparseLinear

FIRST, SECOND = (Path(__file__).with_name(name) for name in ("format_1", "ded2529"))
STORED = ([0, 3, 3, 5], [2, 0, 2, 1, 3], [1, 2, 3, 0, 0.5])
DENSE = [[2, 0, 4, 0], [0, 0, 0, 0], [0, 0, 0, 0.5]]


@pytest.fixture(params=[FIRST, SECOND], ids=lambda folder: folder.name)
def folder(request):
    return request.param


def opened(folder, name):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


def entries(a):
    return a.indptr.tolist(), a.indices.tolist(), a.values.tolist()


@pytest.mark.parametrize(
    ("name", "backend", "dtype"),
    [
        ("numpy", "NumpyBackend()", np.float64),
        ("scipy", "ScipyBackend()", np.float32),
        ("reference", "ReferenceBackend()", np.float64),
        ("torch", "TorchBackend()", torch.bfloat16),
        ("torch_native", "TorchBackend(kernels='native')", torch.float32),
        ("checked", "checked(NumpyBackend())", np.float64),
    ],
)
def test_a_tensor(folder, name, backend, dtype):
    a = opened(folder, f"tensor_{name}")
    assert (entries(a), repr(a.backend), a.dtype) == (STORED, backend, dtype)
    assert a.scatter_add().tolist() == DENSE


def test_a_batch(folder):
    assert opened(folder, "tensor_batch").scatter_add().tolist() == [DENSE, (1j * np.array(DENSE)).tolist()]


def test_the_other_objects(folder):
    data = opened(folder, "data")
    assert (entries(data), data.index_base) == (([1, 4, 4, 6], [3, 1, 3, 2, 4], STORED[2]), 1)
    assembled = opened(folder, "assembler").assemble([1.0, 2.0, 4.0])
    assert (assembled.to_dense().tolist(), assembled.dtype) == ([[0, 2], [0, 0], [5, 0]], np.float32)
    structured = opened(folder, "structured")
    assert (structured.axis_classes, structured.payload.tolist()) == ((0, 1, 0), [[1, 2, 3], [4, 5, 6]])
    assert opened(folder, "structured_torch").to_dense().equal(torch.tensor([[1.0, 0], [0, 2]]))
    assert opened(folder, "memory_space") == sc.MemorySpace.gpu(1)
    assert [backend.name for backend in opened(folder, "backends")] == ["numpy", "scipy", "reference", "torch"]
    assert (type(opened(folder, "error")), type(opened(folder, "option_error"))) == (sc.ShapeError, sc.OptionError)


def test_functions_and_classes_that_were_pickled_under_a_private_module(folder):
    assert opened(folder, "functions") == [sc.eye, sc.load, sc.einsum, sc.CsrTensor.from_coo]
    assert opened(folder, "classes") == [sc.CsrData, sc.Assembler, sc.MemorySpace, sparsecore_backends.NumpyBackend]
    fresh = f"import pickle; print(pickle.load(open({str(folder / 'classes.pickle')!r}, 'rb'))[0].__name__)"
    assert run_python(fresh) == "CsrData"


def test_what_torch_saved(folder):
    model = torch.nn.Sequential(CsrParameter(sc.eye(2, backend="torch")))
    model.load_state_dict(torch.load(folder / "state_dict.pt"))
    whole = torch.load(folder / "model.pt", weights_only=False)
    with torch.serialization.safe_globals([sc.CsrTensor]):
        bare = torch.load(folder / "tensor.pt")
    assert entries(model[0]()) == entries(whole[0]()) == entries(bare) == STORED


@pytest.mark.parametrize("ending", ["npz", "mtx", "mtx.gz", "mtx.bz2"])
def test_a_file(folder, ending):
    summed = ([0, 2, 2, 4], [0, 2, 1, 3], [2, 4, 0, 0.5])
    assert entries(sc.load(folder / f"matrix.{ending}")) == (STORED if ending == "npz" else summed)


def test_what_only_the_second_release_had():
    assert entries(opened(SECOND, "tensor_jax")) == STORED
    comparison = opened(SECOND, "comparison")
    assert (entries(comparison), comparison.dtype) == (([0, 2, 2, 2], [0, 2], [1, 1]), np.float64)
    solvers = [sc.linalg.LU(True, rtol=1e-6), sc.linalg.Triangular(False), sc.linalg.CG(1e-9, maxiter=7)]
    assert opened(SECOND, "solvers") == solvers


def test_a_sparse_layer():
    loaded = SparseLinear(sc.eye(3, 4, backend="torch"), torch.zeros(3))
    loaded.load_state_dict(torch.load(SECOND / "linear_state_dict.pt"))
    for layer in loaded, torch.load(SECOND / "linear.pt", weights_only=False):
        assert layer(torch.ones(4)).tolist() == [7, 2, 3.5]
        assert entries(layer.weight()) == STORED


@pytest.mark.filterwarnings("ignore:The given buffer is not writable")
def test_an_exported_solve():
    sc.get_backend("torch")
    assert torch.export.load(SECOND / "solve.pt2").module()(torch.tensor([4.0, 8.0])).tolist() == [1, 2]
