"""SciPy's SuperLU, with true errors and without its leak.

SciPy lists what SuperLU allocates in a ledger, which it keeps in the state of the current thread. It frees only what
it finds there, and some versions free all of that when the thread ends. But factors pass from thread to thread, and
each callback from XLA counts as a new one. So here each set of factors has a ledger of its own, which goes with it.
"""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

from .._contract.dtypes import INT32_MAX
from .._contract.errors import SizeError
from .._dispatch.imports import imported

# It counts its first guess at the factors, which is 30 times the matrix, in an int32.
MOST_ENTRIES = INT32_MAX // 30

_LEDGER = "scipy.sparse.linalg._dsolve._superlu.__global_object"
_thread_state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_GetDict", ctypes.pythonapi))


class ZeroPivotError(Exception):
    pass


def require_size(name: str, entries: int) -> None:
    if entries > MOST_ENTRIES:
        raise SizeError(
            f"{name}: SuperLU takes at most {MOST_ENTRIES:,} entries, however much memory there is; A has "
            f"{entries:,}. Try CG or BiCGStab, or plug in another library's solver."
        )


class SuperLU:
    """The factors of a CSC matrix. `options` are those of `splu`.

    SciPy's object must end inside its ledger, so nothing that refers to it may get out. Its permutations do.
    """

    _factors: Any = None
    _ledger: Any = None

    def __init__(self, name: str, matrix: Any, options: dict[str, Any]) -> None:
        splu = imported("scipy.sparse.linalg").splu
        self._name = name
        try:
            with self._own_ledger(), self._true_errors():
                self._factors = splu(matrix, **options)
        except SizeError:
            # It may have given up halfway, and SciPy 1.17 corrupts Python's state if it drops a ledger with entries.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._ledger))
            raise

    def __del__(self) -> None:
        with self._own_ledger():
            self._factors = None

    def solve(self, b: Any, transpose: bool) -> Any:
        with self._true_errors():
            return self._factors.solve(b, "T" if transpose else "N")

    @property
    def nnz(self) -> int:
        return int(self._factors.nnz)

    def places(self) -> tuple[Any, Any]:
        """Return where each row, and each column, comes in the order of elimination."""
        return self._factors.perm_r.copy(), self._factors.perm_c.copy()

    def triangles(self) -> tuple[Any, Any]:
        """Return `L`, which has ones on its diagonal, and `U`, by columns. They are copied out on the first call."""
        with self._true_errors():
            return self._factors.L, self._factors.U

    @contextlib.contextmanager
    def _own_ledger(self) -> Iterator[None]:
        """Put it in the place of the thread's. The first time there is none, and SciPy makes one."""
        state = ctypes.cast(_thread_state(), ctypes.py_object).value
        outer = state.get(_LEDGER)
        state[_LEDGER] = self._ledger
        try:
            yield
        finally:
            self._ledger, state[_LEDGER] = state[_LEDGER], outer

    @contextlib.contextmanager
    def _true_errors(self) -> Iterator[None]:
        """A failed allocation is any of these three errors, depending on where it happens and on how large it is."""
        try:
            yield
        except (MemoryError, RuntimeError, SystemError) as error:
            if "singular" in str(error):
                raise ZeroPivotError from None
            raise SizeError(
                f"{self._name}: SuperLU ran out of memory for the factors. Try LU(symmetric=True) if the matrix is "
                "positive definite, or else CG or BiCGStab."
            ) from error
