import pytest

import sparsecore as sc
from sparsecore_backends import NumpyBackend, ReferenceBackend


def test_built_in_backends_satisfy_the_protocol():
    assert len([name for name in vars(sc.SparseOps) if name.startswith("csr_")]) == 19
    for name in ("reference", "numpy"):
        assert isinstance(sc.get_backend(name), sc.SparseOps)


def test_backends_of_one_class_are_interchangeable():
    class Derived(NumpyBackend):
        pass

    assert NumpyBackend() == NumpyBackend() != Derived()
    assert len({NumpyBackend(), NumpyBackend(), ReferenceBackend()}) == 2
    a, b = (sc.CsrTensor.from_dense([[2.0]], backend=NumpyBackend()) for _ in range(2))
    assert (a @ b).values.tolist() == [4]


def test_a_broken_backend_says_why_and_spares_the_others():
    sc.register_backend("broken", lambda: 1 / 0)
    sc.register_backend("hollow", object)
    assert not {"broken", "hollow"} & set(sc.available_backends())
    with pytest.raises(sc.BackendError, match="ZeroDivisionError"):
        sc.get_backend("broken")
    with pytest.raises(sc.BackendError, match="lacks csr_add"):
        sc.get_backend("hollow")


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(sc.BackendError, match="built-in"):
        sc.register_backend("numpy", ReferenceBackend)
