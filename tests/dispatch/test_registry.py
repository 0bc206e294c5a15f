import array_api_strict
import pytest
from support import ROOT, run_python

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


def test_the_example_plugin_is_short_and_chosen_by_its_arrays():
    assert len((ROOT / "backends/example/sparsecore_example.py").read_text().splitlines()) < 60
    assert sc.CsrTensor.from_dense(array_api_strict.eye(2)).backend.name == "example"


def test_a_broken_plugin_stops_no_other(tmp_path):
    (tmp_path / "broken.py").write_text("raise SystemExit('no driver')")
    info = tmp_path / "broken-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1\n")
    points = "broken = broken:B\nnumpy = broken:B\ngarbled = not a reference!\n"
    (info / "entry_points.txt").write_text(f"[sparsecore.backends]\n{points}")
    listing = run_python("from sparsecore._cli import main; main(['backends'])", cwd=tmp_path)
    states = {line.split()[0]: line.split(None, 1)[1] for line in listing.splitlines()}
    assert states["numpy"].startswith("available")
    assert states["example"].startswith("available")
    assert states["garbled"].startswith("unavailable")
    assert "no driver" in states["broken"]
