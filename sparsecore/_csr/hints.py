"""What to write in place of the SciPy and torch names that a `CsrTensor`, or the package, does not have."""

from __future__ import annotations

import functools
import inspect
from typing import Any, TypeVar

from .._contract.errors import DTypeError

C = TypeVar("C", bound=type)

_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "correction": "ddof", "unbiased": "ddof", "p": "ord"}

_ADVICE = {
    ("tocsr", "to_sparse_csr", "to_sparse", "asformat"): "It is CSR already. For SciPy's type, use A.to_scipy().",
    ("tocsc", "to_sparse_csc"): "Use A.to_csc() for the arrays, or A.to_scipy().tocsc() for SciPy's type.",
    ("tocoo", "to_sparse_coo"): "Use A.to_coo() for the arrays, or A.to_scipy().tocoo() for SciPy's type.",
    ("tolil", "todok", "todia", "tobsr", "reshape", "resize", "ravel"): "Use A.to_scipy().{name}(...).",
    ("todense", "A", "numpy", "tolist"): "Use A.toarray() for the dense matrix, or A.to_scipy() to stay sparse.",
    ("row", "col", "coords", "coo"): "Use rows, cols, values = A.to_coo().",
    ("crow_indices", "rowptr"): "Use A.indptr.",
    ("col_indices",): "Use A.indices.",
    ("csr",): "Use A.indptr, A.indices and A.values.",
    ("format", "getformat"): "It is always CSR. Where SciPy asks, pass A.to_scipy().",
    ("layout", "is_sparse", "is_sparse_csr"): "It is always CSR.",
    ("setdiag", "set_diag", "fill_diag"): "The pattern is immutable. Use A = A.with_diagonal(v, k).",
    ("remove_diag",): "Use A = A.with_diagonal(0).without_zeros().",
    ("get_diag", "diag"): "Use A.diagonal().",
    ("eliminate_zeros", "prune"): "The pattern is immutable. Use A = A.without_zeros().",
    ("sum_duplicates", "sort_indices", "sorted_indices"): "The pattern is immutable. Use A = A.coalesce().",
    ("has_canonical_format", "has_sorted_indices", "is_coalesced"): "Use A.is_canonical.",
    ("check_format",): "Every constructor has validated it already.",
    ("getnnz", "_nnz"): "Use A.nnz, or A.count_nonzero(axis) for the cells that are not zero.",
    ("size", "numel", "get_shape", "sizes", "sparse_sizes"): "Use A.shape, or A.nnz for the number of entries.",
    ("dim",): "Use A.ndim.",
    ("getrow",): "Use A[i].",
    ("getcol",): "Use A[:, j].",
    ("index_select", "narrow", "select", "take"): "Use A[rows] or A[:, cols].",
    ("t", "permute", "swapaxes"): "Use A.T, or A.mT for a batch.",
    ("getH", "adjoint"): "Use A.H, or A.mH for a batch.",
    ("conjugate",): "Use A.conj().",
    ("mm", "mv", "bmm", "spmm", "spspmm"): "Use A @ x.",
    ("sub", "subtract"): "Use A - B.",
    ("div", "divide"): "Use A / x.",
    ("neg",): "Use -A.",
    ("abs",): "Use abs(A).",
    ("pow", "square"): "Use A ** p.",
    ("amax", "nanmax"): "Use A.max(axis), which propagates NaN.",
    ("amin", "nanmin"): "Use A.min(axis), which propagates NaN.",
    ("clip", "clamp"): "Use A.maximum(low).minimum(high).",
    ("relu",): "Use A.maximum(0).",
    ("sin", "tan", "sinh", "tanh", "arcsin", "arctan", "arcsinh", "arctanh", "expm1"): "Use np.{name}(A), or A.map(f).",
    ("floor", "ceil", "rint", "trunc", "deg2rad", "rad2deg", "isnan"): "Use np.{name}(A), or A.map(f).",
    ("round",): "Use np.rint(A), or A.map(f).",
    ("exp", "log", "cos", "sigmoid"): "It would be dense. For the stored entries, use A.with_values(f(A.values)).",
    ("clone",): "Use A.copy().",
    ("set_value", "fill_value"): "Use A.with_values(values).",
    ("detach", "requires_grad_", "contiguous", "pin_memory"): "Use A.with_values(A.values.{name}()).",
    ("grad", "grad_fn", "requires_grad", "is_leaf", "is_cuda"): "Use A.values.{name}.",
    ("to", "type", "type_as"): "Use A.to_device(device) or A.astype(dtype).",
    ("cpu", "cuda"): 'Use A.to_device("{name}").',
    ("float", "double", "half", "bfloat16", "asfptype"): "Use A.astype(dtype).",
    ("bool",): "Use A.astype(bool), or A != 0.",
    ("int", "long"): "Values are floating or boolean. float64 counts exactly.",
}
_HINTS = {name: advice.format(name=name) for names, advice in _ADVICE.items() for name in names}

_FUNCTIONS = {
    ("csr_array", "csr_matrix"): "Use CsrTensor.from_csr, from_coo, from_dense or from_scipy.",
    ("coo_array", "coo_matrix", "sparse_coo_tensor"): "Use CsrTensor.from_coo(rows, cols, values, shape).",
    ("lil_array", "lil_matrix", "dok_array", "dok_matrix"): "Collect the entries, and call CsrTensor.from_coo once.",
    ("csc_array", "csc_matrix"): "Use CsrTensor.from_csc.",
    ("eye_array", "identity"): "Use sparsecore.eye.",
    ("diags_array", "spdiags", "dia_array", "dia_matrix"): "Use sparsecore.diags.",
    ("block_array",): "Use sparsecore.bmat.",
    ("random_array", "rand"): "Use sparsecore.random(m, n, density).",
    ("tril", "triu"): "Use A.{name}(k).",
    ("find",): "Use A.without_zeros().to_coo().",
    ("issparse", "isspmatrix"): "Use isinstance(A, CsrTensor).",
    ("solve", "spsolve", "spsolve_triangular", "cg", "bicgstab"): "Use sparsecore.linalg.solve(A, b, solver).",
    ("splu", "factorized"): "Use sparsecore.linalg.factorize(A).",
    ("cholesky", "cho_factor", "ldl"): "Use sparsecore.linalg.factorize(A, LU(symmetric=True)), which has logdet too.",
    ("logdet", "slogdet", "det"): "Use sparsecore.linalg.logdet(A), for a positive definite matrix.",
    ("inv",): "Use sparsecore.linalg.solve(A, b). For the inverse at A's entries, factorize(A).selected_inverse().",
    ("truncated_svd", "svds", "svd", "svd_lowrank"): "Use sparsecore.linalg.truncated_svd(A, k), largest first.",
    ("pca", "PCA", "pca_lowrank"): "Use sparsecore.linalg.truncated_svd(A, k, center=True).",
    ("eigsh", "eigh", "eigvalsh", "lobpcg"): "Use sparsecore.linalg.eigsh(A, k).",
    ("eigs", "eig"): "Use scipy.sparse.linalg.eigs(A.to_scipy()). For a symmetric matrix, sparsecore.linalg.eigsh.",
    ("lstsq",): "Use scipy.sparse.linalg.lsqr or lsmr, which take a CsrTensor.",
    ("gmres", "minres", "lsqr", "lsmr"): "Use scipy.sparse.linalg.{name}, which takes a CsrTensor.",
    ("norm",): "Use A.norm().",
    ("save_npz", "mmwrite"): "Use sparsecore.save.",
    ("load_npz", "mmread"): "Use sparsecore.load.",
}
_FUNCTION_HINTS = {name: advice.format(name=name) for names, advice in _FUNCTIONS.items() for name in names}

ASSIGNMENT = (
    "A[...] = x: the pattern is immutable. Use A.with_values(values) or A.with_diagonal(v), add a CsrTensor to it, "
    "or collect the entries and call from_coo."
)


def missing(name: str) -> AttributeError:
    message = f"'CsrTensor' object has no attribute {name!r}"
    return AttributeError(f"{message}. {_HINTS[name]}" if name in _HINTS else message)


def missing_function(module: str, name: str) -> AttributeError:
    message = f"module {module!r} has no attribute {name!r}"
    return AttributeError(f"{message}. {_FUNCTION_HINTS[name]}" if name in _FUNCTION_HINTS else message)


def with_keyword_hints(kind: C) -> C:
    """Make each method that takes `axis` explain torch's names for its arguments."""
    for name, method in list(vars(kind).items()):
        if inspect.isfunction(method) and "axis" in inspect.signature(method).parameters:
            setattr(kind, name, _refusing_torch_keywords(method))
    return kind


def _refusing_torch_keywords(method: Any) -> Any:
    @functools.wraps(method)
    def refusing(*args: Any, **keywords: Any) -> Any:
        for name in keywords:
            if name in _KEYWORDS:
                raise DTypeError(f"{method.__name__}: write {_KEYWORDS[name]}= in place of {name}=, as in NumPy.")
        return method(*args, **keywords)

    # torch.compile keeps only a few versions of each code object, and so methods must not share one.
    refusing.__code__ = refusing.__code__.replace(co_name=method.__name__)  # type: ignore[attr-defined]
    return refusing


def not_assignable(name: str) -> AttributeError:
    return AttributeError(f"A.{name} cannot be replaced, as other tensors may share it. Use A = A.with_values(v).")
