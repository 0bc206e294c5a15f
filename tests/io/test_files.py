import bz2
import gzip
import io
import os
import pickle
import re
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from support import DTYPES, assert_same, random_tensor, summed

import sparsecore as sc
from sparsecore._io import files, mtx_text

BANNER = "%%MatrixMarket matrix coordinate real general\n"
CLEAN = f"{BANNER}2 3 3\n1 1 1.05e+01\n2 3 -2.5\n1 2 4\n"


@pytest.fixture
def load(tmp_path):
    def load(content, name="m.mtx", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return sc.load(tmp_path / name, **options)

    return load


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("e+01", "D+01"),
        CLEAN.replace("e+01", "d1"),
        CLEAN.upper(),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "\n" + CLEAN.replace("\n", " \n\n  "),
        CLEAN.rstrip(),
        CLEAN.replace("-2.5\n", "-2.5 % a remark\n% 9 9 9\n"),
        CLEAN.replace("2 3 3", "% caf\xe9\n2 3 3").encode("latin-1"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, content):
    assert load(content).to_dense().tolist() == [[10.5, 4, 0], [0, 0, -2.5]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("-2.5", "-2,5"), "line 4: .*'-2,5'.*decimal point"),
        (CLEAN.replace("-2.5", "2.5abc"), "line 4: .*'2.5abc'"),
        (CLEAN.replace("-2.5", "50%"), "line 4: .*'50%'"),
        (CLEAN.replace("-2.5", "1_0"), "line 4: .*'1_0'"),
        (CLEAN.replace("-2.5", "1e999"), "line 4: .*too large"),
        (CLEAN.replace(" -2.5", ""), "line 4: expected 3 columns .* got 2"),
        (CLEAN.replace("-2.5", "-2.5 7"), "line 4: expected 3 columns .* got 4"),
        (CLEAN.replace("real", "pattern"), "line 3: expected 2 columns"),
        (CLEAN.replace("real", "integer"), "line 3: the value must be an integer"),
        (CLEAN.replace("1 2 4", "\n%\n1 0 4"), "line 7: indices count from 1"),
        (CLEAN.replace("1 2 4", "1.5 2 4"), "line 5: the row must be an integer"),
        (CLEAN.replace("1 2 4", "3 2 4"), "line 5: .*outside the 2x3"),
        (CLEAN.replace("1 2 4\n", ""), "promises 3 entries, but the file ends after 2"),
        (CLEAN + "2 2 1\n", "line 6: .*there are more"),
        (CLEAN.replace("2 3 3", "2 3"), "line 2: expected the size"),
        (CLEAN.replace("2 3 3", "2 -3 3"), "line 2: expected the size"),
        (CLEAN.replace("general", "symmetric"), "line 2: .*square"),
        (CLEAN.replace("real", "quaternion"), "line 1: the field"),
        (CLEAN.replace(BANNER, ""), "line 1: expected a banner"),
        (CLEAN.encode("utf-16"), "line 1: .*UTF-8"),
        (BANNER, "ends before"),
        ("", "empty"),
        (BANNER.replace("general", "symmetric") + "2 2 2\n1 2 1\n2 1 1\n", "should say general"),
        (BANNER.replace("general", "skew-symmetric") + "2 2 1\n1 1 1\n", "line 3: .*zero diagonal"),
    ],
)
def test_a_malformed_file_is_named_with_its_line_and_cause(load, content, message):
    with pytest.raises(sc.FormatError, match=f"m.mtx: .*{message}"):
        load(content)


def test_line_numbers_carry_across_blocks(load, monkeypatch):
    monkeypatch.setattr(mtx_text, "_BLOCK_CHARACTERS", 50)
    with pytest.raises(sc.FormatError, match="line 203: "):
        load(BANNER + "9 9 101\n" + "1 1 1.25\n% note\n" * 100 + "1 1 x\n")


@pytest.mark.parametrize("size", ["2 2 99999999999999", "99999999999999 2 0"])
def test_a_header_larger_than_memory_is_refused(load, size):
    with pytest.raises(sc.SizeError, match=r"m\.mtx: .*99999999999999"):
        load(f"{BANNER}{size}\n")


@pytest.mark.parametrize("content", [gzip.compress(CLEAN.encode())[:-12], CLEAN.encode()], ids=["truncated", "plain"])
@pytest.mark.parametrize("name", ["m.mtx.gz", "m.mtx.bz2"])
def test_a_damaged_archive_is_a_format_error(load, content, name):
    with pytest.raises(sc.FormatError, match="damaged"):
        load(content, name)


def test_an_integer_that_would_round_needs_a_dtype(load):
    content = BANNER.replace("real", "integer") + f"1 1 1\n1 1 {2**53 + 1}\n"
    with pytest.raises(sc.DTypeError, match=r"m\.mtx.*rounded"):
        load(content)
    assert load(content, dtype="float64").values.tolist() == [2.0**53]


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.coo_array])
def test_files_written_by_scipy_load(tmp_path, symmetry, layout):
    x = summed(random_tensor(0, (5, 5), 15, "complex128"))
    dense = {"general": x[:4], "symmetric": x + x.T, "skew-symmetric": x - x.T, "hermitian": x + x.conj().T}[symmetry]
    scipy.io.mmwrite(tmp_path / "m.mtx", layout(dense), symmetry=symmetry)
    assert_same(sc.load(tmp_path / "m.mtx").to_dense(), dense)


def test_the_format_samples(data):
    folder = data / "mtx-format"
    refused = {"fmm_vector_coordinate.mtx": "vector", "lagraph_matrix_uint64.mtx": "too large"}
    for path in folder.iterdir():
        if path.name in refused:
            with pytest.raises(sc.FormatError, match=refused[path.name]):
                sc.load(path)
        elif path.name.startswith("derived"):
            assert_same(sc.load(path), sc.load(folder / "fmm_nist_ex1.mtx"))
        else:
            # SciPy's reader refuses comments among the entries.
            text = bz2.decompress(path.read_bytes()) if path.suffix == ".bz2" else path.read_bytes()
            plain = io.BytesIO(re.sub(rb"\n%.*", b"", text))
            expected = scipy.sparse.coo_array(scipy.io.mmread(plain, spmatrix=False)).toarray()
            np.testing.assert_array_equal(sc.load(path).to_dense(), expected, err_msg=path.name)


@pytest.mark.parametrize("name", ["m.mtx", "M.MTX.GZ", "m.mtx.bz2", "m.npz"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_save_round_trips_exactly_and_opens_in_scipy(tmp_path, name, dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    parts = np.array(
        [*rng.standard_normal(12), 0.1, -0.0, 0, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal], info.dtype
    )
    a = sc.diag(parts.view(dtype))[::-1]
    sc.save(tmp_path / name, a)
    assert sc.load(tmp_path / name, dtype=dtype).values.tobytes() == a.values.tobytes()
    np.testing.assert_array_equal(sc.load(tmp_path / name).values, a.values)
    path = (tmp_path / name).rename(tmp_path / name.lower())
    theirs = scipy.sparse.load_npz(path) if name.endswith("npz") else scipy.io.mmread(path, spmatrix=False)
    np.testing.assert_array_equal(theirs.tocsr().data, a.values)


@pytest.mark.parametrize("name", ["m.mtx", "m.npz"])
@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (2, 2**40)])
def test_an_empty_complex_matrix_round_trips(tmp_path, name, shape):
    a = sc.CsrTensor.from_coo([], [], [], shape, dtype="complex128")
    sc.save(tmp_path / name, a)
    assert_same(sc.load(tmp_path / name), a)


def test_npz_keeps_csr_entries_as_stored(tmp_path):
    a = random_tensor(0, (4, 5), 30, "float32")
    sc.save(tmp_path / "m.npz", a)
    assert_same(sc.load(tmp_path / "m.npz"), a)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_every_npz_format_of_scipy_loads(tmp_path, layout):
    dense = summed(random_tensor(0, (4, 6), 9))
    scipy.sparse.save_npz(tmp_path / "m.npz", scipy.sparse.csr_array(dense).asformat(layout))
    assert_same(sc.load(tmp_path / "m.npz").to_dense(), dense)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


def npz(**change):
    arrays = {"format": "csr", "shape": (1, 2), "indptr": [0, 1], "indices": [1], "data": [1.0], **change}
    np.savez(file := io.BytesIO(), **{name: array for name, array in arrays.items() if array is not None})
    return file.getvalue()


def boastful_npz():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive, archive.open("data.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (10**14,)})
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        npz(indices=[2]),
        npz(indptr=None),
        npz(format="lil"),
        npz(data=[[1.0]]),
        npz(data=np.array([Trap()])),
        npz()[:-30],
        pickle.dumps(Trap()),
        boastful_npz(),
        npz(data=np.ones(5000), indices=np.zeros(5000, int), indptr=[0, 5000]).replace(b"<f8", b"<f4"),
        npz(format="dia", data=[[1.0, 1.0]], offsets=[2**32]),
    ],
    ids=range(10),
)
def test_a_bad_npz_is_a_format_error(load, content):
    with pytest.raises(sc.FormatError, match=r"m\.npz"):
        load(content, "m.npz")


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def fill_the_disk(stream, *args, **kwargs):
        stream.write(b"%%Matrix")
        raise OSError(28, "No space left on device")

    (tmp_path / "m.mtx").write_text(CLEAN)
    monkeypatch.setattr(files, "write_mtx", fill_the_disk)
    with pytest.raises(OSError, match=r"No space.*m\.mtx"):
        sc.save(tmp_path / "m.mtx", sc.eye(2))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"m.mtx": CLEAN}


def test_a_save_follows_a_link_and_keeps_the_permissions(tmp_path):
    real, link = tmp_path / "real.mtx", tmp_path / "link.mtx"
    real.touch(0o600)
    link.symlink_to(real)
    sc.save(link, sc.eye(2))
    assert (link.is_symlink(), os.stat(real).st_mode & 0o777, sc.load(real).nnz) == (True, 0o600, 2)
