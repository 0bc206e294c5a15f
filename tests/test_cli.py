import pytest

import sparsecore as sc
from sparsecore._cli import bench, main
from sparsecore_backends import NumpyBackend


@pytest.fixture
def small(tmp_path, monkeypatch):
    monkeypatch.setattr(bench, "_BUDGET", 0)
    path = tmp_path / "small.mtx"
    path.write_text("%%MatrixMarket matrix coordinate real general\n3 3 4\n1 1 1\n1 3 2\n2 1 0\n3 2 5\n")
    return str(path)


def test_backends_gives_the_reason_for_an_unavailable_one(capsys):
    sc.register_backend("absent", lambda: __import__("no_such_library"))
    assert main(["backends"]) == 0
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines()}
    assert lines["numpy"].split()[1] == "available"
    assert "No module named 'no_such_library'" in lines["absent"]


def test_bench_runs_every_backend_that_loads(small, capsys):
    assert main(["bench", small]) == 0
    output = capsys.readouterr()
    assert ["operation", "SciPy", *sc.available_backends()] in [line.split() for line in output.out.splitlines()]
    assert "A @ A on numpy" in output.err


def test_bench_fails_on_a_wrong_result(small, capsys):
    class Wrong(NumpyBackend):
        def csr_add(self, *arguments):
            return 1.01 * super().csr_add(*arguments)

    sc.register_backend("wrong", Wrong)
    assert main(["bench", small, "--backend", "wrong"]) == 1
    assert [line[:5] for line in capsys.readouterr().out.splitlines() if "WRONG" in line] == ["A + B"]


def test_a_missing_file_is_one_line(capsys):
    assert main(["bench", "absent.mtx"]) == 1
    assert capsys.readouterr().err == "sparsecore: [Errno 2] No such file or directory: 'absent.mtx'\n"
