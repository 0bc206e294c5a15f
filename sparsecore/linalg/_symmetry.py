"""What `eigsh` and `logdet` ask of a matrix before they start on it."""

from __future__ import annotations

from .._contract.aliases import Array
from .._contract.errors import SolveError
from .._contract.indices import first_true
from .._csr.tensor import assemble, parts_of
from .._pattern.plans import coordinates
from ._operator import Operator

# The two triangles may differ by this many roundings of their rows' sums, as when they were computed apart.
_ULPS = 100


def require_finite(op: str, name: str, matrix: Operator) -> None:
    if not matrix.xp.all(matrix.xp.isfinite(matrix.values)):
        raise SolveError(f"{op}: {name} holds NaN or infinity. Look at how its values were computed.")


def row_sizes(matrix: Operator) -> Array:
    """Return the sum of each row's magnitudes."""
    magnitudes = Operator(matrix.pattern, matrix.xp.abs(matrix.values))
    ones = matrix.xp.ones((matrix.pattern.shape[1], 1), dtype=magnitudes.values.dtype, device=matrix.pattern.device)
    return magnitudes(ones)[:, 0]


def require_hermitian(op: str, name: str, matrix: Operator) -> None:
    xp, tensor = matrix.xp, assemble(matrix)
    pattern, differences = parts_of(op, name, tensor - tensor.H)
    (rows, columns), roots = coordinates(pattern), xp.sqrt(row_sizes(matrix))
    allowed = _ULPS * matrix.precision * xp.take(roots, rows) * xp.take(roots, columns)
    if xp.any(differs := xp.abs(differences) > allowed):
        at = first_true(xp, differs)
        row, column = int(rows[at]), int(columns[at])
        kind, mirror = ("Hermitian", "H") if matrix.context.is_complex(matrix.values) else ("symmetric", "T")
        raise SolveError(
            f"{op}: {name} is not {kind}: at [{row}, {column}] it differs from {name}.{mirror} by "
            f"{float(xp.abs(differences[at])):.3g}. Both triangles must be stored. For the nearest such matrix, "
            f"pass ({name} + {name}.{mirror}) / 2."
        )
