"""The arrays inside torch's sparse tensors."""

from __future__ import annotations

import operator
from typing import Any

import torch
from array_api_compat import torch as namespace

from sparsecore import DTypeError, FormatError, ShapeError
from sparsecore.extensions import NativeArrays
from sparsecore.toolkit import IndexOps, type_name


def _coordinates(matrix: torch.Tensor) -> NativeArrays[torch.Tensor]:
    indices, values = matrix._indices(), matrix._values()
    if matrix.requires_grad and matrix.ndim == 2:
        # Only a coalesced tensor's values carry a gradient, and coalescing trusts the indices.
        for index, size, axis in zip(indices, matrix.shape, ("rows", "columns"), strict=True):
            outside = ((index < 0) | (index >= size)).nonzero()
            if len(outside):
                at = int(outside[0])
                raise FormatError(f"from_native: {axis}[{at}] is {int(index[at])}, outside {size} {axis}.")
        matrix = matrix.coalesce()
        indices, values = matrix.indices(), matrix.values()
    return NativeArrays("coo", indices[0], indices[-1], values, matrix.shape)


def arrays_of(matrix: Any) -> NativeArrays[torch.Tensor]:
    layout = matrix.layout if isinstance(matrix, torch.Tensor) else None
    if layout not in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr):
        got = type_name(matrix) if layout is None else f"layout {layout}"
        raise DTypeError(f"from_native: expected a sparse COO, CSR, CSC or BSR tensor; got {got}.")
    if matrix.dense_dim() or matrix.ndim == 0:
        raise DTypeError("from_native: expected one number for each entry; got a hybrid tensor, with dense axes.")
    if layout == torch.sparse_coo:
        return _coordinates(matrix)
    if layout == torch.sparse_csc:
        name = "csc"
        indptr, indices = matrix.ccol_indices(), matrix.row_indices()
    else:
        name = "csr" if layout == torch.sparse_csr else "bsr"
        indptr, indices = matrix.crow_indices(), matrix.col_indices()
    index = IndexOps(namespace)
    if matrix.grad_fn is not None and matrix.ndim == 2 and not index.is_canonical(index.entry_rows(indptr), indices):
        raise FormatError(
            "from_native: this tensor is unsorted or has duplicates, for which torch gives its values a wrong "
            f"gradient. Pass the arrays to CsrTensor.from_{name} instead."
        )
    return NativeArrays(name, indptr, indices, matrix.values(), matrix.shape)


def require_dense(tensor: torch.Tensor) -> None:
    if tensor.layout != torch.strided:
        raise DTypeError(f"Expected a dense tensor; got layout {tensor.layout}. Convert it with CsrTensor.from_native.")


def has_memory(tensor: torch.Tensor) -> bool:
    """Transforms make tensors that have no memory behind them."""
    return torch._C._has_storage(tensor) and not tensor._is_zerotensor()


def reach(tensor: torch.Tensor) -> int:
    """Return how many elements lie from the tensor's first to its last."""
    if tensor.is_contiguous():
        return tensor.numel()
    return 1 + sum(map(operator.mul, tensor.shape, tensor.stride())) - sum(tensor.stride())


def require_storage(tensor: torch.Tensor) -> None:
    """Raise if the memory has been shrunk under the tensor, as sharding tools do to a parameter between uses."""
    held = tensor.untyped_storage().nbytes()
    if (count := reach(tensor)) and (int(tensor.storage_offset()) + count) * tensor.itemsize > held:
        raise ShapeError(f"A tensor of shape {tuple(tensor.shape)} has had its storage resized to {held} bytes.")
