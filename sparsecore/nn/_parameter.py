"""`CsrParameter`."""

from __future__ import annotations

from typing import Any

import torch

from .._contract.errors import BackendError, FormatError
from .._csr.tensor import CsrTensor, parts_of
from .._pattern.plans import has_pattern_of

_PATTERN_KEYS = ("indptr", "indices", "shape")


def _pattern_of(a: CsrTensor[Any]) -> CsrTensor[Any]:
    """Return the pattern, on values that take no memory."""
    return a.with_values(torch.zeros((), device=a.device).expand(a.nnz))


class CsrParameter(torch.nn.Module):
    """A matrix with a fixed pattern and learnable values. Calling it returns the current `CsrTensor`.

    The pattern, and its plans, live as long as the module. The `state_dict` holds `values`, `indptr`,
    `indices` and `shape`; loading one validates it, and takes on its pattern if that differs.

    Attributes
    ----------
    values
        A `Parameter` that starts as a copy of `A.values`.

    Examples
    --------
    >>> import torch
    >>> weight = CsrParameter(sc.eye(2, backend="torch"))
    >>> (weight() @ torch.tensor([3.0, 4.0])).sum().backward()
    >>> weight.values.grad
    tensor([3., 4.])
    """

    def __init__(self, A: CsrTensor[Any]) -> None:
        super().__init__()
        values = parts_of("CsrParameter", "A", A)[1]
        if not isinstance(values, torch.Tensor):
            raise BackendError(f"CsrParameter: A is on backend {A.backend.name!r}. Pass A.to_backend('torch').")
        self.values = torch.nn.Parameter(values.detach().clone())
        # Not buffers: torch would overwrite those in place, and cast them along with the values.
        self._pattern = _pattern_of(A)

    def forward(self) -> CsrTensor[Any]:
        if self._pattern.device != self.values.device:
            self._pattern = _pattern_of(self._pattern.to_device(self.values.device))
        return self._pattern.with_values(self.values)

    def extra_repr(self) -> str:
        return f"shape={(*self.values.shape[:-1], *self._pattern.shape)}, nnz={self._pattern.nnz}"

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        arrays = self._pattern.indptr, self._pattern.indices, torch.tensor(self._pattern.shape)
        destination.update({prefix + key: array for key, array in zip(_PATTERN_KEYS, arrays, strict=True)})

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, metadata: Any, strict: bool, missing: list[str], *rest: Any
    ) -> None:
        keys = [prefix + key for key in (*_PATTERN_KEYS, "values")]
        if absent := [key for key in keys if key not in state_dict]:
            # Values mean nothing without their pattern, nor a pattern without its values: load all or none.
            missing.extend(absent)
            return
        self._adopt(prefix, *(state_dict[key] for key in keys))
        others = {key: value for key, value in state_dict.items() if key not in keys[:-1]}
        super()._load_from_state_dict(others, prefix, metadata, strict, missing, *rest)

    def _adopt(self, prefix: str, indptr: Any, indices: Any, shape: Any, values: Any) -> None:
        """Take on a stored pattern, once all of it has been validated, and make room for its values."""
        old = self._pattern
        try:
            new = CsrTensor.from_csr(indptr, indices, values, shape.tolist(), backend=old.backend, device=old.device)
        except FormatError as error:
            raise FormatError(f"load_state_dict: {prefix}*: {error}") from None
        if not has_pattern_of(old._structure, new.handle):
            self._pattern = _pattern_of(new)
        if values.shape != self.values.shape:
            # The same Parameter, so that an optimiser that holds it goes on training it.
            room, self.values.grad = self.values.new_empty(values.shape), None
            # Only a change of dtype makes autograd forget the old shape, which a live graph would keep.
            self.values.data = room.to(torch.float32 if room.dtype == torch.float64 else torch.float64)
            self.values.data = room
