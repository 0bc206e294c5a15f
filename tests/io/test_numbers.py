"""How the numbers of a Matrix Market file may be spelled."""

import io

import numpy as np
import pytest

import sparsecore as sc
from sparsecore._io import mtx_numbers


def load(field, body, **options):
    text = f"%%MatrixMarket matrix coordinate {field} general\n{body}"
    return sc.load(io.BytesIO(text.encode()), "scipy", format="mtx", **options)


def test_float_is_a_field():
    assert load("float", "1 1 1\n1 1 0.1\n").values.tolist() == [0.1]


@pytest.mark.parametrize(
    ("word", "value"),
    [("1e+05", 100000), ("-2.5E1", -25), ("3.0", 3), ("3.", 3), ("1D2", 100), ("100e-2", 1), ("1e18", 10**18)],
)
def test_an_integer_may_be_spelled_as_a_float(word, value):
    assert load("integer", f"1 2 2\n1 1 -7\n1 2 {word}\n").values.tolist() == [-7, value]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        *((word, "must be an integer") for word in ("1.5", "1e-1", "1.00000000000000000001", "1e-999", "nan", "inf")),
        *((word, "must be an integer") for word in ("1_0", "0x10", "1e", "1e999999999", "\u0663")),
        *((word, "too large to hold exactly") for word in ("1e19", "-1e19", "1e999", str(2**63))),
    ],
)
def test_a_value_that_is_no_int64_is_refused_with_its_line(word, message):
    with pytest.raises(sc.FormatError, match=f"line 4: the value .*{message}"):
        load("integer", f"1 2 2\n1 1 1e+05\n1 2 {word}\n")


@pytest.mark.parametrize("word", ["9007199254740993", "9.007199254740993e15"])
def test_a_float_spelling_rounds_no_integer_on_the_way(word):
    with pytest.raises(sc.DTypeError, match="9007199254740993 would be rounded"):
        load("integer", f"1 2 2\n1 1 1e+05\n1 2 {word}\n")


def test_indices_and_sizes_may_be_spelled_as_r_and_savetxt_write_them():
    a = load("real", "1e+05 2e+05 2.0\n1e+05 2e+05 0.5\n1.000000000000000000e+00 3.000000000000000000e+00 2\n")
    assert a.shape == (100000, 200000)
    assert [array.tolist() for array in a.to_coo()] == [[0, 99999], [2, 199999], [2, 0.5]]


@pytest.mark.parametrize("size", ["1.5 2 0", "1e999 2 0", "2 2 x 0"])
def test_a_size_that_is_no_count_is_refused(size):
    with pytest.raises(sc.FormatError, match="line 2: expected the size"):
        load("real", f"{size}\n")


def test_infinities_are_parsed_with_the_rest_and_not_one_by_one(monkeypatch):
    calls, loadtxt = [], np.loadtxt
    monkeypatch.setattr(mtx_numbers.np, "loadtxt", lambda *args, **kwargs: calls.append(1) or loadtxt(*args, **kwargs))
    words = ["-inf", "Infinity", "+INF", "nan"] * 250
    a = load("real", "1 1000 1000\n" + "".join(f"1 {at} {word} % inf\n" for at, word in enumerate(words, 1)))
    np.testing.assert_array_equal(a.values, [-np.inf, np.inf, np.inf, np.nan] * 250)
    assert len(calls) == 1


@pytest.mark.parametrize("parts", ["1e999 0", "inf -1e999", "1D999 infinity"])
def test_an_overflow_is_found_among_infinities(parts):
    with pytest.raises(sc.FormatError, match=r"line 5: .*999' is too large for float64"):
        load("complex", f"1 1 3\n1 1 inf -inf\n\n1 1 {parts} % inf\n1 1 inf 1\n")
