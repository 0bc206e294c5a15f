"""Linear systems, log-determinants, eigenpairs and PCA. Their results are checked, and have gradients."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from .._contract.public_names import adopt as _adopt
from .._csr import hints as _hints
from ._bicgstab import BiCGStab
from ._cg import CG
from ._direct import LU, Triangular
from ._solve import Factorization, factorize, logdet, solve
from ._solver import Solver
from ._spectra.functions import eigsh, truncated_svd

__all__ = [
    "CG",
    "LU",
    "BiCGStab",
    "Factorization",
    "Solver",
    "Triangular",
    "eigsh",
    "factorize",
    "logdet",
    "solve",
    "truncated_svd",
]

_adopt(__name__, [eigsh, factorize, logdet, solve, truncated_svd], [CG, LU, BiCGStab, Factorization, Triangular])

if not _TYPE_CHECKING:
    # A type checker would take every misspelt name for an attribute.
    def __getattr__(name: str) -> object:
        raise _hints.missing_function(__name__, name)
