"""Large files go to SciPy's parser where they are plain, and must give what our own reader gives."""

import io
import itertools

import numpy as np
import pytest
import scipy.io

import sparsecore as sc
from sparsecore._io import mtx_plain, mtx_text


@pytest.fixture
def both(monkeypatch):
    """Return what each reader makes of some lines, and whether SciPy's read them."""
    tables = []
    monkeypatch.setattr(mtx_plain, "_CACHED_BYTES", 8)
    monkeypatch.setattr(
        mtx_text, "parse_plain", lambda *args: tables.append(mtx_plain.parse_plain(*args)) or tables[-1]
    )

    def outcome(text, threshold):
        monkeypatch.setattr(mtx_text, "_MANY_ENTRIES", threshold)
        try:
            A = sc.load(io.BytesIO(text.encode()), format="mtx")
        except sc.SparseError as error:
            return str(error)
        return A.indptr.tolist(), A.indices.tolist(), A.values.tobytes()

    def read(kind, *lines, count=None):
        text = f"%%MatrixMarket matrix coordinate {kind}\n9 9 {count or len(lines)}\n" + "".join(lines)
        tables.clear()
        fast = outcome(text, 0)
        assert fast == outcome(text, 10), lines
        return bool(tables) and tables[0] is not None

    return read


@pytest.mark.parametrize("value", ["1", "-0", "-0.0", "007.50", ".5", "-.5e-3", "1E+5", "4.9e-324", "0." + "3" * 80])
@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_plain_values_are_read_by_scipy(both, value, symmetry, end):
    assert both(f"real {symmetry}", f"2 1 3{end}", f"03 2 {value}{end}")


def test_integers_and_patterns_are_too(both):
    assert both("integer general", "1 1 -3\n", "2 2 9007199254740992\n")
    assert both("pattern symmetric", "1 1\n", "9 2\n")


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"1 2 {value}\n"
            for value in ("1.05D+01", "1,5", "1e999", "-1e999", "1e-999", "nan", "0x10", "1_0", "\u0661", "9" * 30)
        ),
        *(
            "0 1 1\n",
            "10 1 1\n",
            f"{2**64 + 1} 1 1\n",
            f"{2**32 + 1} 1 1\n",
            "1 2 3",
            "1 2\n",
            "1 2 3 4\n",
            "\n",
            "5\n",
            "1\t2 3\n",
        ),
    ],
)
@pytest.mark.parametrize("field", ["real", "integer", "pattern"])
def test_any_other_line_gives_the_same_result_or_error(both, field, line):
    good = "3 3\n" if field == "pattern" else "3 3 1\n"
    for lines, count in itertools.product([(good, line), (line, good), (line,)], [1, 2]):
        both(f"{field} general", *lines, count=count)


@pytest.mark.parametrize("field", ["real", "integer"])
def test_every_short_word_that_is_proved_plain_means_what_python_reads(field):
    words = ["".join(letters) for size in range(6) for letters in itertools.product("1.e-+ ", repeat=size)]
    plain = [word for word in words if mtx_plain._plain_lines(f"1 1 {word}\n".encode(), field)]
    text = f"%%MatrixMarket matrix coordinate {field} general\n1 1 {len(plain)}\n" + "".join(
        f"1 1 {word}\n" for word in plain
    )
    assert "-1111" in plain
    expected = list(map(float if field == "real" else int, plain))
    np.testing.assert_array_equal(scipy.io.mmread(io.BytesIO(text.encode()), spmatrix=False).data, expected)
