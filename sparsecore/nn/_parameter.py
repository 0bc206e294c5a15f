"""`CsrParameter`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn, Self

import torch

from .._contract.errors import (
    BackendError,
    DTypeError,
    FormatError,
    OptionError,
    ShapeError,
    SparseError,
    UnsupportedError,
)
from .._csr.tensor import CsrTensor, parts_of
from .._pattern.plans import has_pattern_of
from .._validate.arrays import type_name
from . import _replicas, _stale
from ._agreement import require_equal_patterns
from ._fingerprint import Buffers, Fingerprint, hash_of
from ._optimizers import Move, group_of

_PATTERN_KEYS = ("indptr", "indices", "shape")


def _pattern_of(a: CsrTensor[Any]) -> CsrTensor[Any]:
    """Return the pattern, on values that take no memory."""
    return a.with_values(torch.zeros((), device=a.device).expand(a.nnz))


def _is_whole(values: object) -> bool:
    return type(values) in (torch.Tensor, torch.nn.Parameter)


def _require_plain(op: str, key: str, stored: object) -> None:
    """Refuse a tensor whose elements cannot simply be read."""
    if not isinstance(stored, torch.Tensor):
        return
    if stored.is_meta:
        raise FormatError(f"{op}: {key} is on the meta device, so it holds no data.")
    if stored.layout != torch.strided or stored.is_nested or stored.is_quantized:
        raise FormatError(f"{op}: {key} must be an ordinary dense tensor; got a sparse, nested or quantized one.")


class _Parametrizations(torch.nn.ModuleDict):
    """torch keeps a tensor's parametrizations in a `ModuleDict` under its name, and ours is that of a method there."""

    @property
    def values(self) -> Any:
        raise AttributeError  # `Module.__getattr__` then looks among the children.


class CsrParameter(torch.nn.Module):
    """A matrix with learnable values. Calling it returns the current `CsrTensor`.

    The pattern, and its plans, last until `rewire` replaces it. The `state_dict` holds `values`, `indptr`,
    `indices` and `shape`; loading one validates it, and takes on its pattern if that differs.
    `torch.func.functional_call` computes with the pattern of a `state_dict` that it is given.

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

    _was_sharded = _awaits_call = False

    def __new__(cls, *args: Any, **options: Any) -> Self:
        # Copies and pickles come through here too.
        _replicas.living.add(module := super().__new__(cls))
        return module

    def __init__(self, A: CsrTensor[Any]) -> None:
        super().__init__()
        values = parts_of("CsrParameter", "A", A)[1]
        if not isinstance(values, torch.Tensor):
            raise BackendError(f"CsrParameter: A is on backend {A.backend.name!r}. Pass A.to_backend('torch').")
        self.values = torch.nn.Parameter(values.detach().clone())
        self._set_pattern(_pattern_of(A), values.device)

    def __getstate__(self) -> dict[str, Any]:
        """What users store names no private class."""
        buffers = {name: buffer for name, buffer in self._buffers.items() if name != "_fingerprint"}
        return {**super().__getstate__(), "_buffers": buffers}  # type: ignore[no-untyped-call]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._set_pattern(self._pattern, next(self.parameters(), self._pattern).device)

    def _set_pattern(self, pattern: CsrTensor[Any], device: torch.device) -> None:
        # The indices are no buffers: torch would overwrite those in place, cast them, and average them.
        self._pattern = pattern
        # Empty places, which `functional_call` fills for one call if it is given a `state_dict`.
        places = dict.fromkeys(_PATTERN_KEYS)
        self._buffers = Buffers(self._buffers, **places, _fingerprint=Fingerprint.of(hash_of(pattern), device))
        self._non_persistent_buffers_set.add("_fingerprint")

    def forward(self) -> CsrTensor[Any]:
        """Return the matrix, on the current values."""
        values = self.values
        if self._pattern.device != values.device:
            self._pattern = _pattern_of(self._pattern.to_device(values.device))
        if self._awaits_call:
            self._awaits_call = False
        matrix = self._pattern_of_this_call().with_values(values)
        if not torch.compiler.is_compiling():
            _stale.note_returned(matrix)
        return matrix

    def rewire(self, B: CsrTensor[Any], optimizer: torch.optim.Optimizer | None = None) -> None:
        """Take on the pattern and the values of `B`, as in pruning and regrowth. `values` stays the same `Parameter`.

        An optimiser's state for each entry follows its cell, and starts afresh in a new cell. So does the gradient.

        Parameters
        ----------
        B
            A matrix of the same shape, with any number of entries. Its values are copied, in this module's dtype.
        optimizer
            The one that trains `values`. Any other of torch's that holds them is found, and moved too.

        Examples
        --------
        >>> import torch
        >>> weight = CsrParameter(sc.CsrTensor.from_dense(torch.tensor([[1.0, 3.0, 2.0]])))
        >>> weight.rewire(weight().topk(2), torch.optim.Adam(weight.parameters()))
        >>> weight.values.detach()
        tensor([3., 2.])
        """
        values = self._values_to_rewire(B, optimizer)
        with torch.inference_mode(False), torch.no_grad():
            new = _pattern_of(B.to_device(self.device))
            move, grad = Move(self._pattern._pattern.on_device(self.device), new._pattern), self.values.grad
            values = values.to(self.values, copy=True, memory_format=torch.contiguous_format)
            self._retire_pattern()
            self.values.data = values
            self.values.grad = None if grad is None else move(grad)
            self._set_pattern(new, self.device)
            move.apply_to_optimizers(self.values, optimizer)

    def _values_to_rewire(self, B: CsrTensor[Any], optimizer: torch.optim.Optimizer | None) -> torch.Tensor:
        """Return those of `B`, once nothing stands in the way."""
        op, own = "rewire", self._parameters.get("values")
        values = parts_of(op, "B", B)[1]
        if not isinstance(values, torch.Tensor):
            raise BackendError(f"{op}: B is on backend {B.backend.name!r}. Pass B.to_backend('torch').")
        if own is None or not _is_whole(own):
            raise UnsupportedError(f"{op}: these values are pruned, parametrized or sharded. Undo that first.")
        if B.shape != self.shape:
            raise ShapeError(f"{op}: B must have this matrix's shape, {self.shape}; got {B.shape}.")
        if values.is_complex() and not own.is_complex():
            raise DTypeError(f"{op}: {own.dtype} values would drop the imaginary parts of B.")
        if values.shape != own.shape and _replicas.is_replicated(self):
            raise ShapeError(
                f"{op}: DistributedDataParallel exchanges gradients for {own.shape[-1]} entries, so B must have as "
                f"many; got {B.nnz}. Or wrap the model again afterwards."
            )
        if optimizer is not None and (not hasattr(optimizer, "param_groups") or group_of(optimizer, own) is None):
            raise OptionError(
                f"{op}: optimizer must be one that trains these values; this {type_name(optimizer)} does not."
            )
        return values

    def _pattern_of_this_call(self) -> CsrTensor[Any]:
        """`functional_call` may have brought another module's state."""
        indptr, indices, shape = [self._buffers[key] for key in _PATTERN_KEYS]
        if indptr is not None or indices is not None or shape is not None:
            return self._pattern._pattern.context.eagerly(self._lent_pattern, indptr, indices, shape)
        return self._pattern

    def _lent_pattern(self, indptr: Any, indices: Any, shape: Any) -> CsrTensor[Any]:
        if indptr is None or indices is None or shape is None:
            raise FormatError("functional_call: pass all of a CsrParameter's indptr, indices and shape, or none.")
        return self._validated("functional_call", indptr, indices, shape, None)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the matrix."""
        return (*self.values.shape[:-1], *self._pattern.shape)

    @property
    def dtype(self) -> torch.dtype:
        """The dtype of the values."""
        return self.values.dtype

    @property
    def device(self) -> torch.device:
        """The device of the values."""
        return self.values.device

    def __getattr__(self, name: str) -> Any:
        # torch's distributed checkpoints take each key of a `state_dict` for an attribute.
        return self._stored(name) if name in ("indptr", "indices") else super().__getattr__(name)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, torch.Tensor]]:
        """As for any module. With `recurse=False`, copies of the pattern's parts in the `state_dict` are among them."""
        yield from super().named_buffers(prefix, recurse, remove_duplicate)
        if not recurse:
            # That is how torch's distributed checkpoints ask each module which keys to take from rank 0.
            yield from ((f"{prefix}.{key}".lstrip("."), self._stored(key)) for key in _PATTERN_KEYS)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> NoReturn:
        """This also makes torch's fused transformer layer, which reads its sublayers' weights, call the sublayers."""
        raise DTypeError(
            f"{getattr(function, '__name__', function)}: a CsrParameter is a module, and not a dense tensor. "
            "Call it to get its CsrTensor, as in weight() @ x."
        )

    def _stored(self, key: str) -> torch.Tensor:
        array: torch.Tensor = torch.tensor(self._pattern.shape) if key == "shape" else getattr(self._pattern, key)
        return array

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "parametrizations" and type(value) is torch.nn.ModuleDict:
            value = _Parametrizations(dict(value.items()))
        if name == "__class__" and any(base.__name__ == "FSDPModule" for base in value.__mro__):
            # FSDP hooks the backward pass onto the tensors that a module returns, and would find none.
            raise UnsupportedError(
                "fully_shard cannot wrap a CsrParameter by itself: its gradients would never be averaged. "
                "Apply it to the module that multiplies by the matrix, such as a SparseLinear."
            )
        if name == "values" and hasattr(value, "device_mesh") and not self._was_sharded:
            self._require_one_pattern(value.device_mesh)
        super().__setattr__(name, value)

    def _require_one_pattern(self, mesh: Any) -> None:
        for group in mesh.get_all_groups():
            require_equal_patterns(f"fully_shard: in {self}", [self._pattern], mesh.device_type, group)
        self._was_sharded = True

    def extra_repr(self) -> str:
        return f"shape={self.shape}, nnz={self._pattern.nnz}"

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination.update({prefix + key: self._stored(key) for key in _PATTERN_KEYS})

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        metadata: Any,
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        *rest: Any,
    ) -> None:
        # Pruning and parametrizations compute the values from tensors with other names.
        is_plain = "values" in self._parameters
        names = ["values"] if is_plain else [name for name in self.state_dict() if name not in _PATTERN_KEYS]
        keys = {name: prefix + name for name in (*_PATTERN_KEYS, *names)}
        if absent := [key for key in keys.values() if key not in state_dict]:
            # Values mean nothing without their pattern, nor a pattern without its values: load all or none.
            missing.extend(absent)
            unexpected.extend(key for key in state_dict if key.startswith(prefix) and key not in keys.values())
            return
        stored = {name: state_dict[key] for name, key in keys.items()}
        op = f"load_state_dict: {prefix}*"
        for name, key in keys.items():
            _require_plain(op, key, stored[name])
        if is_plain:
            self._check_values(op, stored["values"], metadata.get("assign_to_params_buffers", False))
        self._adopt(op, stored["indptr"], stored["indices"], stored["shape"], stored.get("values"))
        pattern_keys = [keys[name] for name in _PATTERN_KEYS]
        others = {key: value for key, value in state_dict.items() if key not in pattern_keys}
        super()._load_from_state_dict(others, prefix, metadata, strict, missing, unexpected, *rest)
        # Only now, as `assign=True` may have moved the values.
        self._set_pattern(self._pattern, next(self.parameters()).device)

    def _check_values(self, op: str, values: object, assign: bool) -> None:
        """Refuse values that torch would load in part, or refuse only once the pattern had changed."""
        if not isinstance(values, torch.Tensor):
            raise DTypeError(f"{op}: values must be a torch.Tensor; got {type_name(values)}.")
        if assign and not (values.is_floating_point() or values.is_complex()):
            raise DTypeError(f"{op}: with assign=True, values must be real or complex; got {values.dtype}.")
        if not assign and values.is_complex() and not self.values.is_complex():
            raise DTypeError(
                f"{op}: loading {values.dtype} values into {self.values.dtype} would drop the imaginary parts. "
                "Make the module complex, or pass assign=True."
            )

    def _validated(self, op: str, indptr: Any, indices: Any, shape: Any, values: Any) -> CsrTensor[Any]:
        """Return a stored pattern. If it equals our own, return that, with its plans."""
        own = self._pattern
        sizes = shape.tolist() if isinstance(shape, torch.Tensor) else shape
        try:
            new = CsrTensor.from_csr(indptr, indices, values, sizes, backend=own.backend, device=own.device)
        except SparseError as error:
            raise type(error)(f"{op}: {error}") from None
        return own if has_pattern_of(own._pattern, new.handle) else _pattern_of(new)

    def _adopt(self, op: str, indptr: Any, indices: Any, shape: Any, values: Any) -> None:
        """Take on a stored pattern, once all of it has been validated, and make room for any values given."""
        # FSDP's values are shards of a whole, and only its shape can be used.
        is_whole = _is_whole(values)
        old, new = self._pattern, self._validated(op, indptr, indices, shape, values if is_whole else None)
        is_resized = new.nnz != old.nnz or (values is not None and values.shape != self.values.shape)
        if is_resized and not is_whole:
            raise FormatError(
                f"{op}: the stored pattern has {new.nnz} entries, but these values are pruned, parametrized or sharded "
                f"for {old.nnz}. Build the module with the stored pattern."
            )
        if is_resized and _replicas.is_replicated(self):
            raise FormatError(
                f"{op}: the stored values have shape {tuple(values.shape)}, but DistributedDataParallel exchanges "
                f"gradients of shape {tuple(self.values.shape)}. Load the state_dict before you wrap the model."
            )
        if new is not old or is_resized:
            self._retire_pattern()
            self._pattern = new
        if is_resized:
            # The same Parameter, so that an optimiser that holds it goes on training it.
            self.values.data = self.values.new_empty(values.shape)

    def _retire_pattern(self) -> None:
        """Part the values from all that was computed on the present pattern."""
        _stale.disown_matrices(self.values)
        for parameter in self.parameters():
            parameter.grad = None
            if _is_whole(parameter) and not _replicas.is_replicated(self):
                _stale.cut_off_graphs(parameter)
            else:
                self._awaits_call = True
                _stale.refuse_gradient_until_called(parameter, self)
