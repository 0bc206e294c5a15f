"""What release 1e0f113 stored still opens. write_fixtures.py says what each file holds."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from support import run_python

import sparsecore as sc
import sparsecore_backends
from sparsecore.nn import CsrParameter

FOLDER = Path(__file__).with_name("format_1")
STORED = ([0, 3, 3, 5], [2, 0, 2, 1, 3], [1, 2, 3, 0, 0.5])
DENSE = [[2, 0, 4, 0], [0, 0, 0, 0], [0, 0, 0, 0.5]]


def opened(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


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
def test_a_tensor(name, backend, dtype):
    a = opened(f"tensor_{name}")
    assert (entries(a), repr(a.backend), a.dtype) == (STORED, backend, dtype)
    assert a.scatter_add().tolist() == DENSE


def test_a_batch():
    assert opened("tensor_batch").scatter_add().tolist() == [DENSE, (1j * np.array(DENSE)).tolist()]


def test_the_other_objects():
    data = opened("data")
    assert (entries(data), data.index_base) == (([1, 4, 4, 6], [3, 1, 3, 2, 4], STORED[2]), 1)
    assembled = opened("assembler").assemble([1.0, 2.0, 4.0])
    assert (assembled.to_dense().tolist(), assembled.dtype) == ([[0, 2], [0, 0], [5, 0]], np.float32)
    structured = opened("structured")
    assert (structured.axis_classes, structured.payload.tolist()) == ((0, 1, 0), [[1, 2, 3], [4, 5, 6]])
    assert opened("structured_torch").to_dense().equal(torch.tensor([[1.0, 0], [0, 2]]))
    assert opened("memory_space") == sc.MemorySpace.gpu(1)
    assert [backend.name for backend in opened("backends")] == ["numpy", "scipy", "reference", "torch"]
    assert (type(opened("error")), type(opened("option_error"))) == (sc.ShapeError, sc.OptionError)


def test_functions_and_classes_that_were_pickled_under_a_private_module():
    assert opened("functions") == [sc.eye, sc.load, sc.einsum, sc.CsrTensor.from_coo]
    assert opened("classes") == [sc.CsrData, sc.Assembler, sc.MemorySpace, sparsecore_backends.NumpyBackend]
    fresh = f"import pickle; print(pickle.load(open({str(FOLDER / 'classes.pickle')!r}, 'rb'))[0].__name__)"
    assert run_python(fresh) == "CsrData"


def test_what_torch_saved():
    model = torch.nn.Sequential(CsrParameter(sc.eye(2, backend="torch")))
    model.load_state_dict(torch.load(FOLDER / "state_dict.pt"))
    whole = torch.load(FOLDER / "model.pt", weights_only=False)
    with torch.serialization.safe_globals([sc.CsrTensor]):
        bare = torch.load(FOLDER / "tensor.pt")
    assert entries(model[0]()) == entries(whole[0]()) == entries(bare) == STORED


@pytest.mark.parametrize("ending", ["npz", "mtx", "mtx.gz", "mtx.bz2"])
def test_a_file(ending):
    summed = ([0, 2, 2, 4], [0, 2, 1, 3], [2, 4, 0, 0.5])
    assert entries(sc.load(FOLDER / f"matrix.{ending}")) == (STORED if ending == "npz" else summed)
