"""Where a matrix is read from and written to: names, `format=`, open files, and files that are special."""

import bz2
import gzip
import io
import lzma
import os
import stat
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import sparsecore as sc
from sparsecore._cli import main

TEXT = b"%%MatrixMarket matrix coordinate real general\n1 2 1\n1 2 0.5\n"
DENSE = [[0, 0.5]]
FORMATS = ["mtx", "mtx.gz", "mtx.bz2", "npz"]

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files and permissions")


@pytest.fixture
def a():
    return sc.CsrTensor.from_dense(DENSE, backend="scipy")


def loaded(place, **options):
    return sc.load(place, "scipy", **options).to_dense().tolist()


@pytest.mark.parametrize(
    ("name", "unpack"), [("a.mm", bytes), ("A.MM.GZ", gzip.decompress), ("a.mm.bz2", bz2.decompress)]
)
def test_mm_is_an_ending_of_matrix_market(tmp_path, a, name, unpack):
    sc.save(tmp_path / name, a)
    assert (unpack((tmp_path / name).read_bytes()), loaded(tmp_path / name)) == (TEXT, DENSE)


@pytest.mark.parametrize("name", ["download", "a.npz", "a.mtx"])
def test_format_overrides_the_name(tmp_path, a, name):
    sc.save(tmp_path / name, a, format="mtx.gz")
    assert gzip.decompress((tmp_path / name).read_bytes()) == TEXT
    assert loaded(tmp_path / name, format="mtx.gz") == DENSE


@pytest.mark.parametrize("format", ["csv", "", 3, ["mtx"]])
def test_an_unknown_format_lists_the_known_ones_and_writes_nothing(tmp_path, a, format):
    with pytest.raises(sc.OptionError, match=r"format must be one of 'mtx', 'mtx\.gz'"):
        sc.save(tmp_path / "a.mtx", a, format=format)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "opener",
    [
        io.BytesIO,
        tempfile.NamedTemporaryFile,
        tempfile.SpooledTemporaryFile,
        lambda: tempfile.TemporaryFile(buffering=0),  # noqa: SIM115
    ],
)
def test_an_open_file_is_used_from_where_it_stands_and_stays_open(a, opener, format):
    with opener() as file:
        file.write(b"before")
        sc.save(file, a, format=format)
        file.seek(len(b"before"))
        assert loaded(file, format=format) == DENSE
        file.seek(0)
        assert file.read(6) == b"before"


def test_an_open_file_stays_open_when_it_is_refused():
    file = io.BytesIO(TEXT.replace(b"0.5", b"x"))
    with pytest.raises(sc.FormatError, match="the open file: line 3"):
        loaded(file, format="mtx")
    assert not file.closed


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("mode", ["wb", "ab"])
def test_the_name_of_an_open_file_gives_its_format(tmp_path, a, format, mode):
    path = tmp_path / f"a.{format}"
    with open(path, mode) as written:
        sc.save(written, a)
        with open(path, "rb") as read:
            assert loaded(read) == DENSE


def test_a_file_that_compresses_by_itself_is_not_compressed_twice(tmp_path, a):
    with gzip.open(tmp_path / "a.mtx.gz", "wb") as file:
        with pytest.raises(sc.FormatError, match="Pass format="):
            sc.save(file, a)
        sc.save(file, a, format="mtx")
    assert gzip.decompress((tmp_path / "a.mtx.gz").read_bytes()) == TEXT
    with gzip.open(tmp_path / "a.mtx.gz") as file:
        assert loaded(file, format="mtx") == DENSE


@pytest.mark.parametrize("format", FORMATS)
def test_a_matrix_goes_through_a_pipe(a, format):
    source, sink = os.pipe()
    with open(sink, "wb") as file:
        sc.save(file, a, format=format)
    with open(source, "rb") as file:
        assert loaded(file, format=format) == DENSE


def test_a_file_that_cannot_be_used_says_why(tmp_path, a):
    path = tmp_path / "a.mtx"
    path.write_bytes(TEXT)
    with open(path) as file, pytest.raises(sc.DTypeError, match=r"as text.*'rb'"):
        loaded(file)
    with pytest.raises(sc.DTypeError, match="closed"):
        loaded(file)
    with pytest.raises(sc.DTypeError, match=r"as text.*'wb'"):
        sc.save(io.StringIO(), a, format="mtx")
    with open(path, "ab") as file, pytest.raises(sc.DTypeError, match="not open for reading"):
        loaded(file)
    with open(path, "rb") as file, pytest.raises(sc.DTypeError, match="not open for writing"):
        sc.save(file, a)
    with pytest.raises(sc.FormatError, match="Pass format="):
        loaded(io.BytesIO(TEXT))
    with pytest.raises(sc.DTypeError, match="a path or an open binary file"):
        sc.save(a, path)
    assert path.read_bytes() == TEXT


def zipped(text):
    np.savez(file := io.BytesIO(), text=text)
    return file.getvalue()


@pytest.mark.parametrize(
    ("pack", "message"),
    [
        (gzip.compress, r"compressed with gzip.*\.mtx\.gz"),
        (bz2.compress, r"compressed with bzip2.*\.mtx\.bz2"),
        (lzma.compress, "compressed with xz"),
        (lambda text: bytes.fromhex("28b52ffd") + text, "compressed with zstd"),
        (zipped, r"compressed zip archive.*\.npz"),
    ],
)
def test_a_compressed_file_named_as_text_says_so(tmp_path, pack, message):
    (tmp_path / "a.mtx").write_bytes(pack(TEXT))
    with pytest.raises(sc.FormatError, match=message):
        loaded(tmp_path / "a.mtx")


@pytest.mark.parametrize("name", [*(f"old.{format}" for format in FORMATS), "link.mtx"])
def test_a_read_only_file_is_not_replaced(tmp_path, a, name):
    path = tmp_path / name
    if name == "link.mtx":
        path.symlink_to(tmp_path / "real")
    path.write_bytes(b"precious")
    path.chmod(0o444)
    before = sorted(tmp_path.iterdir())
    with pytest.raises(PermissionError, match=f"read-only.*{name}"):
        sc.save(path, a)
    assert (path.read_bytes(), sorted(tmp_path.iterdir())) == (b"precious", before)


@pytest.mark.parametrize("arguments", ["convert a.mtx old.npz", "info a.mtx --plot old.png"])
def test_no_command_replaces_a_read_only_file(tmp_path, monkeypatch, capsys, arguments):
    monkeypatch.chdir(tmp_path)
    Path("a.mtx").write_bytes(TEXT)
    old = Path(arguments.split()[-1])
    old.write_bytes(b"precious")
    old.chmod(0o444)
    assert main(arguments.split()) == 1
    assert ("read-only" in capsys.readouterr().err, old.read_bytes()) == (True, b"precious")


def test_a_file_that_only_others_may_write_is_not_replaced(tmp_path, a, monkeypatch):
    (tmp_path / "a.mtx").write_bytes(b"precious")
    # No permission stops root, who may be running the tests.
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    with pytest.raises(PermissionError, match="read-only"):
        sc.save(tmp_path / "a.mtx", a)
    assert (tmp_path / "a.mtx").read_bytes() == b"precious"


def test_a_directory_that_cannot_be_written_is_named_as_the_cause(tmp_path, a, monkeypatch):
    def refuse(path, mode):
        raise PermissionError(13, "Permission denied", str(path))

    (tmp_path / "a.mtx").write_bytes(b"precious")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", refuse)
        with pytest.raises(PermissionError, match=r"directory must be writable.*a\.mtx"):
            sc.save(tmp_path / "a.mtx", a)
    assert (tmp_path / "a.mtx").read_bytes() == b"precious"


@posix
def test_a_named_pipe_is_written_and_stays_a_pipe(tmp_path, a):
    os.mkfifo(path := tmp_path / "a.mtx")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        sc.save(path, a)
        assert reader.read() == TEXT
    assert stat.S_ISFIFO(path.stat().st_mode)


@posix
def test_a_save_by_root_keeps_the_owner(tmp_path, a):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    (path := tmp_path / "a.mtx").touch()
    os.chown(path, 1234, 5678)
    sc.save(path, a)
    assert (path.stat().st_uid, path.stat().st_gid, path.read_bytes()) == (1234, 5678, TEXT)
