"""Files that are large, or that unpack to something large: refused quickly, or read in little memory."""

import gzip
import io
import struct
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
from support import run_python

import sparsecore as sc
from sparsecore._cli import bench, main
from sparsecore._validate import sizes

BANNER = "%%MatrixMarket matrix coordinate real general\n"
MEMORY = 24 << 20

linux = pytest.mark.skipif(sys.platform != "linux", reason="limits memory as Linux does")


@pytest.fixture
def small_container(monkeypatch):
    monkeypatch.setattr(sizes.cgroups, "memory_limits", lambda process: [MEMORY])
    sizes.host_memory.cache_clear()
    yield
    sizes.host_memory.cache_clear()


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def load_text(text, backend="scipy"):
    return sc.load(io.BytesIO(text.encode()), backend, format="mtx")


def load_npz(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    file.seek(0)
    return sc.load(file, "scipy", format="npz")


COLUMN = "".join(f"{row} 1 1\n" for row in range(5000, 0, -1))
TALL = {
    "mtx": lambda rows: load_text(f"{BANNER}{rows} {2**40} 5000\n{COLUMN}", "numpy"),
    "from_coo": lambda rows: sc.CsrTensor.from_coo(np.arange(5000), np.zeros(5000, int), None, (rows, 2**40)),
    "from_csc": lambda rows: sc.CsrTensor.from_csc([0, 2], [1, 0], None, (rows, 1), backend="scipy"),
    "from_dense": lambda rows: sc.CsrTensor.from_dense(np.ones((rows, 0)), backend="scipy"),
    "coo.npz": lambda rows: load_npz(format="coo", shape=(rows, 2**40), row=[0], col=[0], data=[1.0]),
    "csc.npz": lambda rows: load_npz(format="csc", shape=(rows, 1), indptr=[0, 2], indices=[1, 0], data=[1.0, 2.0]),
    "dia.npz": lambda rows: load_npz(format="dia", shape=(rows, 1), offsets=[0], data=[[1.0]]),
    "bsr.npz": lambda rows: load_npz(
        format="bsr", shape=(rows, 1), indptr=[0, 0], indices=[], data=np.ones((0, rows, 1))
    ),
}


@linux
@pytest.mark.parametrize("case", TALL)
def test_a_tall_matrix_either_fits_or_is_refused(small_container, case):
    def attempt(rows):
        try:
            outcomes.append(TALL[case](rows).shape[0] == rows)
        except sc.SizeError as error:
            outcomes.append("refused" if f"{rows} rows" in str(error) else error)

    outcomes = []
    attempt(5000)  # This compiles.
    for bytes_per_row in (50, 40, 25, 20, 12, 9, 5):
        assert peak_of(lambda size=bytes_per_row: attempt(MEMORY // size)) <= MEMORY
    assert (outcomes[1], outcomes[-1], set(outcomes)) == (True, "refused", {True, "refused"})


@linux
@pytest.mark.parametrize(
    "header",
    [
        f"{BANNER}{MEMORY // 12} 2 1\n",
        f"{BANNER}9 9 {MEMORY // 40}\n",
        f"{BANNER.replace('general', 'symmetric')}9 9 {MEMORY // 80}\n",
    ],
    ids=["rows", "entries", "mirror images"],
)
def test_a_header_is_refused_before_any_entry_is_read(small_container, header):
    with pytest.raises(sc.SizeError, match="24 MiB"):
        load_text(f"{header}not an entry\n")


@linux
def test_an_array_file_is_measured_by_its_nonzeros(small_container):
    header = f"{BANNER.replace('coordinate', 'array')}1000 1000\n"
    assert load_text(header + "0\n" * (10**6 - 1) + "5\n")[999, 999] == 5
    with pytest.raises(sc.SizeError, match="at least"):
        load_text(header + "1\n" * 10**6)


@linux
def test_an_archive_that_unpacks_beyond_memory_is_refused(small_container):
    zeros = np.zeros(MEMORY // 32, np.int32)
    with pytest.raises(sc.SizeError, match="the archive"):
        load_npz(format="coo", shape=(1, 1), row=zeros, col=zeros, data=zeros.astype(float))
    with pytest.raises(sc.SizeError, match="entries"):
        load_npz(format="bsr", shape=(1000, 1000), indptr=[0, 1], indices=[0], data=np.ones((1, 1000, 1000), bool))


@linux
def test_bench_skips_a_product_that_would_not_fit(small_container, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(bench, "_BUDGET", 0)
    sc.save(tmp_path / "a.npz", sc.CsrTensor.from_dense(np.ones((2000, 1)), backend="scipy"))
    assert main(["bench", str(tmp_path / "a.npz"), "--backend", "scipy"]) == 0
    assert [line[:7] for line in capsys.readouterr().out.splitlines() if line.endswith("skipped")] == ["A @ A.T"]


CAPPED_LOAD = """
    import re, resource, scipy.sparse, sparsecore as sc
    sc.eye(2, backend="scipy")
    used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1])
    resource.setrlimit(resource.RLIMIT_DATA, (used + (48 << 20),) * 2)
    for name in {names}:
        try:
            print(sc.load(name, "scipy").values.tolist())
        except sc.FormatError as error:
            print(str(error).removeprefix(f"load: {{name}}: "))
"""


def assert_capped_loads(folder, expected):
    """Load each file with 48 MiB to spare, and compare the start of its values or of its error."""
    lines = run_python(CAPPED_LOAD.format(names=list(expected)), cwd=folder).splitlines()
    assert {name: line[: len(expected[name])] for name, line in zip(expected, lines, strict=True)} == expected


@linux
def test_no_line_is_held_whole(tmp_path):
    start = f"{BANNER}1 2 2\n1 1 5\n"
    cases = {
        "zeros": (f"{start}1 2", "\0", "", "line 4: it holds zero bytes"),
        "zeros in the header": (f"{BANNER}1 ", "\0", "", "line 2: it holds zero bytes"),
        "only zeros": ("", "\0", "", "line 1: it holds zero bytes"),
        "no line ends": (start, "1 ", "", "line 4: it is too long"),
        "one word": (start, "1", "", "line 4: it is too long"),
        "comment": (f"{start}% ", "x", "\n1 2 6\n", "[5.0, 6.0]"),
        "comment in the header": (f"{BANNER}%", "x", "\n1 1 1\n1 1 5", "[5.0]"),
        "spaces": (f"{start}1 2", " ", "6", "[5.0, 6.0]"),
        "lines after a comment": (f"{start}% ", "x", "\n\n1 2 y\n", "line 6: the value"),
    }
    for name, (before, filler, after, _) in cases.items():
        text = before + filler * ((64 << 20) // len(filler)) + after
        (tmp_path / f"{name}.mtx.gz").write_bytes(gzip.compress(text.encode(), 1))
    assert_capped_loads(tmp_path, {f"{name}.mtx.gz": case[-1] for name, case in cases.items()})


@linux
def test_an_archive_unpacks_only_what_the_matrix_needs(tmp_path):
    arrays = {"format": "csr", "shape": (1, 2), "indptr": [0, 1], "indices": [1], "data": [5.0]}
    large = np.zeros(64 << 20, np.uint8)
    np.savez_compressed(tmp_path / "extra.npz", extra=large, **arrays)
    np.savez_compressed(tmp_path / "shape.npz", **{**arrays, "shape": large})
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("format.npy", large.tobytes())
    understated = file.getvalue().replace(struct.pack("<I", large.size), struct.pack("<I", 100))
    (tmp_path / "understated.npz").write_bytes(understated)
    expected = {
        "extra.npz": "[5.0]",
        "shape.npz": "its array 'shape' is far too large",
        "understated.npz": "it is not a readable sparse .npz file (Bad CRC",
    }
    assert_capped_loads(tmp_path, expected)


def test_a_third_array_of_coordinates_is_not_ignored():
    with pytest.raises(sc.FormatError, match="2 arrays of coordinates; got 3"):
        load_npz(format="coo", shape=(2, 2), coords=[[0], [1], [0]], data=[1.0])


def test_saving_a_tall_matrix_takes_little_more_than_its_offsets():
    a, file = sc.CsrTensor.from_coo([7, 999_999], [0, 1], [1.0, 2.0], (10**6, 2), backend="scipy"), io.BytesIO()
    assert peak_of(lambda: sc.save(file, a, format="mtx")) < 3 * a.indptr.nbytes
    assert file.getvalue().endswith(b"\n8 1 1.0\n1000000 2 2.0\n")


def test_info_refuses_a_value_too_large_for_its_dtype(tmp_path, capsys):
    (tmp_path / "a.mtx").write_text(f"{BANNER}1 1 1\n1 1 1e300\n")
    assert main(["info", str(tmp_path / "a.mtx"), "--dtype", "float32"]) == 1
    assert "too large for float32" in capsys.readouterr().err
