"""`CheckedBackend`: the kernels, each compared as its primitive's record says."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

from ..._contract.aliases import Array, Device, Namespace, Shape
from ..._contract.pickling import by_public_name
from ..._contract.primitive import PRIMITIVES, Primitive, Rounding, methods
from ..._contract.protocol import AnyBackend, CsrAddition
from ..._contract.shapes import dims
from ..._dispatch.capabilities import KERNELS, declined
from ..._dispatch.context import context_of
from .judge import Pair, widened
from .patterns import own_handle
from .subsets import CheckedSubsets


def _primitive_of(method: str) -> Primitive | None:
    return next((found for found in PRIMITIVES.values() if found.method and found.method.name == method), None)


def _unwrapped(argument: Any) -> Any:
    if isinstance(argument, CsrAddition):
        handles = map(own_handle, (argument.left, argument.right, argument.output))
        return CsrAddition(*handles, argument.left_entries, argument.right_entries)  # type: ignore[call-arg]
    return argument.own if isinstance(argument, Pair) else argument


def _on_own_handle(call: Callable[..., Any], handle: Pair, *args: Any) -> Any:
    """Compare nothing: it is no result, or an iteration's, which the frontend judges by products that are compared."""
    return call(own_handle(handle), *args)


class CheckedBackend(CheckedSubsets):
    """See `checked`. It takes an optional route just where the wrapped backend would."""

    def __init__(self, inner: AnyBackend) -> None:
        super().__init__(inner)
        self.name = f"checked({inner.name})"
        self.xp: Namespace = inner.xp
        offered = self._context.capabilities
        # These compute nothing, and so pass straight through.
        for group in (offered.autodiff, offered.devices, offered.interop):
            vars(self).update(vars(group))
        for name in ("csr_indices", "csr_transpose_with_permutation", *methods(), *KERNELS):
            if offered.offers(name) and name != "bind":
                vars(self)[name] = self._checking(name, offered.kernel(name))
        # In the instance, as the methods are, since a hook that lies behind a method may not go round it.
        self.bind = self._bind

    @property
    def dtypes(self) -> Collection[str]:
        return self.inner.dtypes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CheckedBackend) and other.inner == self.inner

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"checked({self.inner!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return by_public_name("sparsecore:checked", self.inner)

    def _checking(self, name: str, call: Callable[..., Any]) -> Callable[..., Any]:
        """Return `call`, which is the wrapped backend's method of this name, with its results compared."""
        if (primitive := _primitive_of(name)) is not None:
            return partial(self._kernel, name, primitive, call)
        return partial(getattr(self, f"_{name}", _on_own_handle), call)

    def from_host(self, array: NDArray[Any], device: Device, /) -> Array:
        return self.inner.from_host(array, device)

    def to_host(self, array: Array, /) -> NDArray[Any]:
        return self.inner.to_host(array)

    def scatter_reduce(self, values: Array, index: Array, size: int, op: Literal["sum", "max"], /) -> Array:
        label, judge = "scatter_reduce", self._judge
        before, slots = judge.host(values), judge.host(index)
        result = self.inner.scatter_reduce(values, index, size, op)
        judge.unchanged(label, values, before)
        self._require_dtype(label, result, values.dtype)
        got, counts = judge.host(result), np.bincount(slots, minlength=size)
        judge.equal(label, "the number of slots", len(got), size)
        # An empty slot's maximum is unspecified.
        compared = slice(None) if op == "sum" else counts > 0
        dtype = self._context.names.get(values.dtype)
        terms = int(counts.max(initial=0)) if op == "sum" and dtype else 0

        def oracle(host: NDArray[Any]) -> Any:
            return self._reference.scatter_reduce(host, slots, size, op)[compared]

        judge.within_rounding(label, got[compared], dtype or "", oracle, [widened(before)], Rounding(lambda *_: terms))
        return result

    # The routes to a primitive's kernel

    def _bind(self, method: str, /, *args: Any) -> Callable[..., Any]:
        call = self._context.capabilities.bound(method, *map(_unwrapped, args))
        return call if call is declined else self._checking(method, call)

    def _csr_batched(self, call: Callable[..., Any], method: str, *args: Any) -> Array:
        if not self._context.capabilities.may_go_round("csr_batched", method):
            return NotImplemented
        primitive = cast("Primitive", _primitive_of(method))
        return self._kernel(f"csr_batched for {method}", primitive, partial(call, method), *args)

    def _csr_from_coo(self, call: Callable[..., Any], rows: Array, columns: Array, values: Array, shape: Shape) -> Any:
        label, judge = "csr_from_coo", self._judge
        before = judge.host(values)
        if (found := call(rows, columns, values, shape)) is NotImplemented:
            return found
        reference, slots = self._merged(judge.host(rows), judge.host(columns), shape)
        output = judge.paired(label, found[0], reference)
        judge.unchanged(label, values, before)
        self._require_dtype(label, found[1], values.dtype)

        def oracle(host: NDArray[Any]) -> Any:
            return self._reference.scatter_reduce(host, slots, self._reference.csr_nnz(reference), "sum")

        rounding = Rounding(lambda *_: int(np.bincount(slots).max(initial=0)))
        dtype = self._context.names[values.dtype]
        judge.within_rounding(label, judge.host(found[1]), dtype, oracle, [widened(before)], rounding)
        return output, found[1]

    def _csr_plain_add(self, call: Callable[..., Any], *args: Any) -> Any:
        label, (left, left_values, right, right_values, alpha, beta) = "csr_plain_add", args
        operands = [left_values, right_values]
        before = [self._judge.host(operand) for operand in operands]
        found = call(own_handle(left), left_values, own_handle(right), right_values, alpha, beta)
        if found is NotImplemented:
            return found
        plan = self._reference.csr_add_prepare(left.reference, right.reference)
        output = self._judge.paired(label, found[0], plan.output)
        self._compare(label, PRIMITIVES["add"], found[1], operands, [plan, *before, alpha, beta])
        return output, found[1]

    # Comparing

    def _kernel(self, label: str, primitive: Primitive, call: Callable[..., Any], *args: Any) -> Array:
        """Call a primitive's method and compare its result. The operands may have leading axes."""
        if isinstance(args[0], Pair):
            label = f"{label} on a {dims(self._reference.csr_shape(args[0].reference))} pattern"
        # The wrapped backend refuses foreign arrays itself, with a better message than `to_host` would give.
        is_array = [self._context.is_own(arg) for arg in args]
        before = [self._judge.host(arg) if array else arg for arg, array in zip(args, is_array, strict=True)]
        result = call(*map(_unwrapped, args))
        if result is not NotImplemented:
            arrays = [arg for arg, array in zip(args, is_array, strict=True) if array]
            self._compare(label, primitive, result, arrays, [self._on_reference(arg) for arg in before])
        return result

    def _on_reference(self, argument: Any) -> Any:
        if isinstance(argument, CsrAddition):
            return self._reference.csr_add_prepare(argument.left.reference, argument.right.reference)
        return argument.reference if isinstance(argument, Pair) else argument

    def _require_dtype(self, label: str, result: Array, dtype: Any) -> None:
        if result.dtype != dtype:
            raise self._judge.disagreement(label, f"the result has dtype {result.dtype}, not {dtype}")

    def _compare(self, label: str, primitive: Primitive, result: Array, arrays: list[Array], args: list[Any]) -> None:
        """`args` are the method's, for the reference. Among them are copies of `arrays` from before the call."""
        judge, method = self._judge, primitive.method
        assert method is not None
        places = [at for at, arg in enumerate(args) if isinstance(arg, np.ndarray)]
        for array, at in zip(arrays, places, strict=True):
            judge.unchanged(label, array, args[at])

        ranks = dict(zip(places, primitive.ranks, strict=False))
        self._require_dtype(label, result, self.xp.int64 if primitive.integer else arrays[0].dtype)
        dtype = self._context.names[arrays[0].dtype]
        for at in ranks:
            args[at] = widened(args[at])

        batch = np.broadcast_shapes(*(args[at].shape[:-rank] for at, rank in ranks.items()))
        got = judge.host(result)
        judge.equal(label, "the result's leading shape", got.shape[: len(batch)], batch)
        for position in np.ndindex(batch):
            one = list(args)
            for at, rank in ranks.items():
                one[at] = np.broadcast_to(args[at], (*batch, *args[at].shape[-rank:]))[position]
            where = f"{label}, matrix {list(position)}" if batch else label
            judge.within_rounding(where, got[position], dtype, partial(judge.oracle, primitive), one, method.rounding)


def checked(backend: AnyBackend | str, /) -> AnyBackend:
    """Wrap a backend so that its kernels and its work on patterns are repeated on `reference` and compared.

    Use it to check a backend on your own workload. It runs at the reference's speed, that of Python
    loops. The first disagreement raises a `BackendError` that names the method and the element.

    Examples
    --------
    >>> A = sc.CsrTensor.from_dense([[1.0, 2.0]], backend=sc.checked("numpy"))
    >>> A @ np.ones(2)
    array([3.])
    """
    return cast("AnyBackend", CheckedBackend(context_of(backend).backend))
